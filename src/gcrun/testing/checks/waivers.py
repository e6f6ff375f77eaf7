"""Findings that the user has judged harmless: by `ignore=`, or by a comment in the shader."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from gcrun.core.errors import GCError
from gcrun.shader.compiled import Shader
from gcrun.testing.checks.findings import Finding, check_names

Place: TypeAlias = str | int
Ignore: TypeAlias = Mapping[str, Place | Iterable[Place]]
COMMENT = re.compile(r"(?://|/\*).*?\bgcrun\s*:\s*ignore\s*\[([^\]]*)\]", re.I)


def waivers_of(ignore: Ignore | None) -> dict[str, tuple[str, ...]]:
    """For each check, its places as text."""
    if ignore is None:
        return {}
    if not isinstance(ignore, Mapping):
        raise GCError(
            f'ignore= maps a check to buffers or lines, as in {{"races": "bins"}}, not {ignore!r}; '
            "skip= leaves a whole check out"
        )
    check_names(ignore)
    waivers = {}
    for name, given in ignore.items():
        places = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        for place in places:
            if type(place) is bool or not isinstance(place, str | int) or not str(place).strip():
                raise GCError(f"{name} can be ignored for a buffer or a line, not for {place!r}")
        waivers[name] = tuple(str(place).strip() for place in places)
    return waivers


def parse_waivers(words: Iterable[str]) -> dict[str, list[str]]:
    """From a command line's CHECK=PLACE,PLACE."""
    ignore: dict[str, list[str]] = {}
    for word in words:
        name, equals, places = word.partition("=")
        if not equals:
            raise GCError(
                f"a waiver is CHECK=BUFFER or CHECK=LINE, such as races=bins, not {word!r}"
            )
        ignore.setdefault(name.strip(), []).extend(places.split(","))
    return ignore


def is_waived(finding: Finding, waivers: Mapping[str, tuple[str, ...]], shader: Shader) -> bool:
    for code in filter(None, (finding.code, finding.other_code)):
        for names in COMMENT.findall(code):
            if finding.check in re.split(r"[\s,]+", names.lower()):
                return True
    places = waivers.get(finding.check, ())
    return bool(places) and not set(_places(finding, shader)).isdisjoint(places)


def _places(finding: Finding, shader: Shader) -> Iterator[str]:
    """All that a user may call the finding's buffer and lines."""
    if finding.buffer:
        parts = finding.buffer.split(".")
        yield from (finding.buffer, *parts)
        for block in shader.interface.blocks:
            names = [block.instance] if block.instance else [m.name for m in block.type.members]
            if parts[0] in names:
                yield block.name
    for line in filter(None, (finding.line, finding.other_line)):
        yield line.rpartition(":")[2]
        folders = line.split("/")
        yield from ("/".join(folders[start:]) for start in range(len(folders)))
