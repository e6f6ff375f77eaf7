"""Godot's shader files, which hold several stages and may name several sets of defines."""

from __future__ import annotations

import re
import warnings

from gcrun.core.errors import GCError, GCWarning
from gcrun.spirv.entries import choose

_SECTION = re.compile(r"^[ \t]*#\[(\w+)\][ \t]*$", re.M)
_VERSION = re.compile(r'(\w+)\s*=\s*"((?:[^"\\]|\\.)*)"', re.S)
# Where the engine would put defines, or the code of a material.
_PLACEHOLDER = re.compile(
    r"^[ \t]*(?:#?VERSION_DEFINES|#GLOBALS|#MATERIAL_UNIFORMS|#CODE\b.*)[ \t]*$", re.M
)


def has_sections(code: str) -> bool:
    return "#[" in code and _SECTION.search(code) is not None


def split(code: str, name: str) -> tuple[str, dict[str, str]]:
    """The code with all but the compute stage blank, and the text of each version by its name."""
    head, *parts = _SECTION.split(_PLACEHOLDER.sub("", code))
    sections = list(zip(map(str.lower, parts[::2]), parts[1::2], strict=True))
    if "compute" not in dict(sections):
        raise GCError(f"{name} is not a compute shader: it has no #[compute] section")
    kept = [text if title == "compute" else "\n" * text.count("\n") for title, text in sections]
    versions = {
        version: re.sub(r"\\(.)", lambda match: match[1].replace("n", "\n"), text)
        for version, text in _VERSION.findall(dict(sections).get("versions", ""))
    }
    return "\n" * head.count("\n") + "".join(kept), versions


def version_text(versions: dict[str, str], wanted: str | None, name: str, has_defines: bool) -> str:
    """That of the version which is wanted, or of the only one. Defines may stand in for one."""
    if wanted is not None or (len(versions) == 1 and not has_defines):
        return versions[choose(versions, wanted, name)]
    if all(map(str.strip, versions.values())) and not has_defines:
        message = (
            f"{name} is compiled as none of its versions ({', '.join(versions)}); "
            "choose one with entry_point=, or --entry-point on the command line"
        )
        warnings.warn(message, GCWarning, stacklevel=5)
    return ""
