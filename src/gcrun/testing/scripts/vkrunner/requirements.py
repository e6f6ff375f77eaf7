"""The lines of a script's [require] section."""

from __future__ import annotations

import re

from gcrun.core.errors import GCError
from gcrun.testing.scripts.model import Pipeline, Script
from gcrun.testing.scripts.requirements import Requirement, feature_requirement
from gcrun.testing.scripts.values import integer

_MATRIX_KEYS = ("m", "n", "k", "a", "b", "c", "result", "scope", "saturating_accumulation")


def read_requirement(script: Script, pipeline: Pipeline, line: int, words: list[str]) -> None:
    text = " ".join(words)[:200]
    match words:
        case ["framebuffer" | "depthstencil" | "fbsize" | "fence_timeout", _, *_]:
            pass
        case ["subgroup_size", size]:
            pipeline.subgroup_size = integer(size, "a subgroup size", 1, 1024)
        case ["vulkan", version] if re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){0,2}", version):
            major, minor, *_ = map(int, f"{version}.0".split("."))
            script.requirements.append(Requirement(line, text, vulkan=(major, minor)))
        case ["cooperative_matrix", *settings]:
            script.requirements.append(Requirement(line, text, matrix=dict(map(_pair, settings))))
        case [feature] if re.fullmatch(r"(\w+\.)?\w+", feature):
            script.requirements.append(feature_requirement(line, feature))
        case _:
            raise GCError(f"{text[:80]!r} is not a feature, an extension or a version")


def _pair(setting: str) -> tuple[str, str]:
    key, _, value = setting.partition("=")
    if key not in _MATRIX_KEYS or not value:
        raise GCError(f"cooperative_matrix takes {'=, '.join(_MATRIX_KEYS)}=, not {setting[:40]!r}")
    return key, str(integer(value, key, 1, 2**32 - 1)) if key in ("m", "n", "k") else value
