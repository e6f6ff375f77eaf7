"""Joining a shader, its includes and its defines into one text that remembers where it came from.

glslang then needs no files, and the text alone is the key to the cache. Conditionals are left to
glslang, so an include that cannot be resolved becomes an #error that counts only if it is reached.
"""

from __future__ import annotations

import hashlib
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gcrun.core.errors import CompileError, GCError
from gcrun.core.resources import SHADERS
from gcrun.glsl.text import MAX_SOURCE_BYTES, decode, read_limited, too_large

MAX_INCLUDE_DEPTH = 64
MAX_INCLUDES = 4096
MAX_LINES = 500_000

_COMMENT = re.compile(
    r'//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|^[ \t]*#[ \t]*include[ \t]*"[^"\n]*"', re.S | re.M
)
_DIRECTIVE = re.compile(r"[ \t]*(?:\*/)?[ \t]*#[ \t]*(include|version|line|pragma|extension)\b(.*)")
_INCLUDED = re.compile(r'\s*(?:"([^"]+)"|<([^>]+)>)')
_OURS = re.compile(r"\s*(once|GL_GOOGLE_include_directive|GL_ARB_shading_language_include)\b")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*(\([\w, ]*\))?", re.ASCII)


class Line(NamedTuple):
    """A line as its author sees it."""

    file: str
    number: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.number}" if self.number else self.file


@dataclass(frozen=True, eq=False)
class Source:
    """Line i of `text`, counted from 1, came from `lines[i - 1]`."""

    name: str
    text: str
    lines: tuple[Line, ...]
    problems: Mapping[int, str]  # why a line of `text` is an #error

    @property
    def is_es(self) -> bool:
        return self.text.partition("\n")[0].endswith(" es")

    def line(self, number: int) -> Line:
        return self.lines[min(max(number, 1), len(self.lines)) - 1]


def _blank(match: re.Match[str]) -> str:
    """A comment's stand-in, which has as many lines and still joins those of a macro."""
    comment = match[0]
    breaks = "\n" * comment.count("\n")
    if comment.startswith("//"):
        return breaks
    if not comment.startswith("/*"):
        return comment  # an include, whose path may hold two slashes
    if not comment[2:].endswith("*/"):
        return "/*" + breaks
    return f"/*{breaks}*/" if breaks else " "


def _macro_value(name: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real) and np.isfinite(float(value)):
        return repr(float(value))
    if isinstance(value, str) and not re.search(r"[\n\r\0]|\\\s*$|/\*", value):
        return value
    raise GCError(f"define {name} must be a finite number or one line of GLSL, not {value!r}")


class _Joiner:
    def __init__(self, folders: Sequence[Path], generated: Mapping[str, str]) -> None:
        self.folders = [*folders, SHADERS / "include"]
        self.generated = generated
        self.version: tuple[str, Line] | None = None
        self.rows: list[tuple[str, Line]] = []
        self.problems: dict[int, str] = {}
        self._open: list[str] = []
        self._size = self._files = 0

    def add(self, name: str, text: str, path: Path | None) -> None:
        """`path` is the file that the text came from or, if it is generated, that includes it."""
        self._size += len(text)
        self._files += 1
        if self._size > MAX_SOURCE_BYTES:
            raise too_large(f"{name}, with all that is included,")
        if self._files > MAX_INCLUDES:
            raise GCError(f"{name}: over the limit of {MAX_INCLUDES} includes")
        if len(self.rows) + text.count("\n") > MAX_LINES:
            raise GCError(f"{name}: over the limit of {MAX_LINES} lines, with all that is included")
        self._open.append(os.path.realpath(path) if path and name not in self.generated else name)
        code = _COMMENT.sub(_blank, text)
        once = re.search(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", code, re.M)
        whole = Line(name, 0, "")
        if once:
            guard = "GC_ONCE_" + hashlib.sha256(code.encode(errors="replace")).hexdigest()[:16]
            self.rows += [(f"#ifndef {guard}", whole), (f"#define {guard}", whole)]
        pairs = zip(code.split("\n"), text.split("\n"), strict=True)
        for number, (row, original) in enumerate(pairs, 1):
            self._add_row(row, Line(name, number, original), path)
        if once:
            self.rows.append(("#endif", whole))
        self._open.pop()

    def _add_row(self, row: str, line: Line, path: Path | None) -> None:
        directive = _DIRECTIVE.match(row) if "#" in row else None
        if directive is None:
            self.rows.append((row, line))
            return
        word, rest = directive.groups()
        if word in ("pragma", "extension") and not _OURS.match(rest):
            self.rows.append((row, line))
            return
        if "*/" in row[: row.index("#")]:
            self.rows.append(("*/", line))
        if word == "include":
            self._include(rest, line, path)
        elif word == "version":
            self.version = self.version or (
                " ".join(["#version", *rest.strip("/* \t").split()]),
                line,
            )
        self.rows.append(("/*" if rest.endswith("/*") else "", line))

    def _include(self, rest: str, line: Line, path: Path | None) -> None:
        match = _INCLUDED.match(rest)
        if match is None:
            return self._fail(line, '#include needs a file name, as in #include "common.glsl"')
        wanted = match[1] or match[2]
        if len(self._open) > MAX_INCLUDE_DEPTH:
            return self._fail(line, f"includes are nested past the limit of {MAX_INCLUDE_DEPTH}")
        folders = [path.parent, *self.folders] if path else self.folders
        found = None
        if wanted not in self.generated:
            candidates = (folder / wanted.replace("\\", "/") for folder in folders)
            found = next((each for each in candidates if os.path.isfile(each)), None)  # noqa: PTH113
            if found is None:
                places = ", ".join(map(str, folders))
                return self._fail(
                    line, f"cannot find {wanted!r} in {places}; add its folder to the include path"
                )
        # An include guard makes the second visit harmless, so only a third is a loop.
        if self._open.count(os.path.realpath(found) if found else wanted) > 1:
            return self._fail(line, f"{wanted!r} includes itself; give it an include guard")
        name = str(found or wanted)
        try:
            text = decode(read_limited(found) if found else self.generated[wanted], name)
        except GCError as error:
            return self._fail(line, str(error))
        return self.add(name, text, found or path)

    def _fail(self, line: Line, why: str) -> None:
        self.rows.append(("#error include", line))
        self.problems[len(self.rows) + 1] = why  # the version line comes before all rows


def join(
    text: str,
    name: str,
    *,
    path: Path | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    includes: Mapping[str, str] | None = None,
) -> Source:
    """The shader with its version line first, then the defines, and its includes in place."""
    joiner = _Joiner([Path(folder) for folder in include_dirs], includes or {})
    for macro, value in (defines or {}).items():
        if not isinstance(macro, str) or not _IDENTIFIER.fullmatch(macro):
            raise GCError(f"{macro!r} cannot be the name of a define")
        row = f"#define {macro} {_macro_value(macro, value)}"
        joiner.rows.append((row, Line("<defines>", 0, row)))
    joiner.add(name, text, path)
    if joiner.version is None:
        if joiner.problems:
            raise CompileError(f"{name}: {next(iter(joiner.problems.values()))}")
        raise CompileError(
            f"{name} has no #version line; start it with '#version 450' or '#version 310 es'"
        )
    rows, lines = zip(joiner.version, *joiner.rows, strict=True)
    return Source(name, "\n".join(rows) + "\n", lines, joiner.problems)
