"""Joining a shader, its includes and its defines into one text that remembers where it came from.

glslang then needs no files, and the text alone is the key to the cache. Conditionals are left to
glslang, so an include that cannot be resolved becomes an #error that counts only if it is reached.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from gcrun.core.errors import GCError
from gcrun.core.resources import SHADERS
from gcrun.glsl import godot
from gcrun.glsl.includes import FILE_NAME, MacroFiles, find
from gcrun.glsl.source import Line, Source, define_rows, macro_value
from gcrun.glsl.text import MAX_SOURCE_BYTES, decode, read_limited, too_large
from gcrun.spirv.entries import choose

MAX_INCLUDE_DEPTH = 64
MAX_INCLUDES = 4096
MAX_LINES = 500_000
LANGUAGES = ("glsl", "hlsl")
DEFAULT_VERSION = "460"

STRING = re.compile(r'"(?:[^"\\\n]|\\[^\n])*"')
_COMMENT = re.compile(rf"//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|{STRING.pattern}", re.S)
_DIRECTIVE = re.compile(r"[ \t]*(?:\*/)?[ \t]*#[ \t]*(include|version|line|pragma|extension)\b(.*)")
_NUMTHREADS = re.compile(r"\[\s*numthreads\s*\(", re.I)
_OURS = re.compile(r"\s*(once|GL_GOOGLE_include_directive|GL_ARB_shading_language_include)\b")


def _blank(match: re.Match[str]) -> str:
    """A comment's stand-in, which has as many lines and still joins those of a macro."""
    comment = match[0]
    breaks = "\n" * comment.count("\n")
    if comment.startswith("//"):
        return breaks
    if not comment.startswith("/*"):
        return comment  # a string, which may hold two slashes
    if not comment[2:].endswith("*/"):
        return "/*" + breaks
    return f"/*{breaks}*/" if breaks else " "


class _Joiner:
    """`rows` are the lines of the joined text, the first of which is kept free for the version."""

    def __init__(self, name: str, folders: Sequence[Path], generated: Mapping[str, str]) -> None:
        self.folders = [*folders, SHADERS / "include"]
        self.generated = generated
        self.rows, self.lines = [""], [Line(name, 0, "")]
        self.problems: dict[int, str] = {}
        self._macro_files = MacroFiles()
        self._open: list[str] = []
        self._size = self._files = 0

    def put(self, row: str, line: Line) -> None:
        self.rows.append(row)
        self.lines.append(line)

    def add(self, name: str, text: str, path: Path | None, code: str | None = None) -> None:
        """`path` is the file that the text came from or, if it is generated, that includes it.

        `code` is the text with its comments blank.
        """
        self._size += len(text)
        self._files += 1
        if self._size > MAX_SOURCE_BYTES:
            raise too_large(f"{name}, with all that is included,")
        if self._files > MAX_INCLUDES:
            raise GCError(f"{name}: over the limit of {MAX_INCLUDES} includes")
        if len(self.rows) + text.count("\n") > MAX_LINES:
            raise GCError(f"{name}: over the limit of {MAX_LINES} lines, with all that is included")
        self._open.append(os.path.realpath(path) if path and name not in self.generated else name)
        code = _COMMENT.sub(_blank, text) if code is None else code
        once = re.search(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", code, re.M)
        whole = Line(name, 0, "")
        if once:
            guard = "GC_ONCE_" + hashlib.sha256(code.encode(errors="replace")).hexdigest()[:16]
            self.put(f"#ifndef {guard}", whole)
            self.put(f"#define {guard}", whole)
        pairs = zip(code.split("\n"), text.split("\n"), strict=True)
        for number, (row, original) in enumerate(pairs, 1):
            self._add_row(row, Line(name, number, original), path)
        if once:
            self.put("#endif", whole)
        self._open.pop()

    def _add_row(self, row: str, line: Line, path: Path | None) -> None:
        directive = _DIRECTIVE.match(row) if "#" in row else None
        if directive is None:
            return self.put(row, line)
        word, rest = directive.groups()
        if word in ("pragma", "extension") and not _OURS.match(rest):
            return self.put(row, line)
        if "*/" in row[: row.index("#")]:
            self.put("*/", line)
        if word == "include" and (match := FILE_NAME.match(rest)):
            self._include(match[1] or match[2], line, path)
        elif word == "include":
            self._include_macro(rest.removesuffix("/*").strip(), line, path)
        elif word == "version" and not self.rows[0]:
            self.rows[0] = " ".join(["#version", *rest.strip("/* \t").split()])
            self.lines[0] = line
        return self.put("/*" if rest.endswith("/*") else "", line)

    def _include_macro(self, expression: str, line: Line, path: Path | None) -> None:
        why = '#include needs a file name, as in #include "common.glsl", or a macro that holds one'
        self.put("#if 0", line)
        for number, file in self._macro_files.candidates(expression, self.rows).items():
            self._fail(line, why, f"#elif ({expression}) == {number}")
            self._include(file, line, path)
        self.put("#else", line)
        self._fail(line, why)
        self.put("#endif", line)

    def _include(self, wanted: str, line: Line, path: Path | None) -> None:
        if len(self._open) > MAX_INCLUDE_DEPTH:
            return self._fail(line, f"includes are nested past the limit of {MAX_INCLUDE_DEPTH}")
        folders = [path.parent, *self.folders] if path else self.folders
        found = None
        if wanted not in self.generated and (found := find(wanted, folders)) is None:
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

    def _fail(self, line: Line, why: str, row: str = "#error include") -> None:
        self.put(row, line)
        self.problems[len(self.rows)] = why


def _language(given: str | None, path: Path | None, rows: list[str]) -> str:
    if given is not None:
        if not isinstance(given, str) or given.lower() not in LANGUAGES:
            raise GCError(f"language must be 'glsl' or 'hlsl', not {given!r}")
        return given.lower()
    if rows[0]:
        return "glsl"
    if path and path.suffix.lower() == ".hlsl":
        return "hlsl"
    text = "\n".join(rows)
    return "hlsl" if _NUMTHREADS.search(text) and "local_size_" not in text else "glsl"


def _version(row: str, defines: Mapping[str, object]) -> str:
    """What a version line says. A placeholder, as in {{version}}, needs a define of its name."""
    given = row.removeprefix("#version").strip()
    if not given or given[0].isdigit():
        return given
    name, _, profile = " ".join(re.findall(r"\w+", given)).partition(" ")
    return f"{macro_value(name, defines[name])} {profile}".strip() if name in defines else ""


def join(
    text: str,
    name: str,
    *,
    path: Path | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    includes: Mapping[str, str] | None = None,
    language: str | None = None,
    entry_point: str | None = None,
) -> Source:
    """The shader with its version line first, then the defines, and its includes in place."""
    joiner = _Joiner(name, [Path(folder) for folder in include_dirs], includes or {})
    defines, code = defines or {}, _COMMENT.sub(_blank, text)
    for row, line in define_rows(defines):
        joiner.put(row, line)
    if godot.has_sections(code):
        code, versions = godot.split(code, name)
        if versions:
            for row in godot.version_text(versions, entry_point, name, bool(defines)).split("\n"):
                joiner.put(row, Line(name, 0, row))
            entry_point = None
    joiner.add(name, text, path, code)
    rows = joiner.rows
    is_hlsl = _language(language, path, rows) == "hlsl"
    if not is_hlsl:
        choose(["main"], entry_point, name)
        version = _version(rows[0], defines)
        rows[0] = f"#version {version or DEFAULT_VERSION}"
        joiner.lines[0] = joiner.lines[0] if version else joiner.lines[0]._replace(number=0)
    text = "\n".join(rows) + "\n"
    return Source(name, text, tuple(joiner.lines), joiner.problems, is_hlsl, entry_point)
