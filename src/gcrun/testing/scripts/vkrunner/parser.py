"""Splitting a script into its sections and reading them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gcrun.core.errors import GCError, UnsupportedError, did_you_mean
from gcrun.testing.scripts.model import Pipeline, Script, ScriptShader
from gcrun.testing.scripts.vkrunner.commands import CommandReader
from gcrun.testing.scripts.vkrunner.requirements import read_requirement

GLSL, ASSEMBLY = "compute shader", "compute shader spirv"
WORDS, BYTES = "compute shader binary", "compute shader spirv hex"
_SHADERS = (GLSL, ASSEMBLY, WORDS, BYTES)
_SECTIONS = (*_SHADERS, "require", "test", "comment")
_GRAPHICS = re.compile(
    r"(vertex|fragment|geometry|tessellation \w+|task|mesh) (shader|program).*|vertex data|indices"
)
# Piglit's scripts for OpenGL have the same suffix and sections, and differ in what they require.
_OPENGL = re.compile(r"\s*(GL(SL)?(\s+(ES|CORE|COMPAT))?\s*[<>=!]|!?GL_ARB_|SPIRV\s)")
_CODE = re.compile(r"\s*(probe\s+ssbo|(compute|ssbo|ubo)\s+\d|#\s*version)")
_HEADER = re.compile(r"\s*\[([\w\s]+)\]\s*(#.*)?")


class Section(NamedTuple):
    """`line` is the number of the header's line."""

    title: str
    line: int
    rows: list[str]

    def statements(self, name: str) -> Iterator[tuple[int, list[str]]]:
        """The first line and the words of each statement, less comments and continuations."""
        words: list[str] = []
        start = 0
        for number, row in enumerate(self.rows, self.line + 1):
            start = start if words else number
            code = row.partition("#")[0].rstrip()
            words += code.removesuffix("\\").split()
            if words and not code.endswith("\\"):
                yield start, words
                words = []
        if words:
            raise GCError(f"{name}:{start}: the section ends in the middle of a continued line")


def _sections(text: str) -> list[Section]:
    """The first has no title, and holds what stands above the first header."""
    sections = [Section("", 0, [])]
    for number, row in enumerate(text.rstrip().split("\n"), 1):
        header = _HEADER.fullmatch(row)
        title = " ".join(header[1].lower().split()) if header else ""
        is_free_text = sections[-1].title in (GLSL, "comment")
        if title in _SECTIONS or _GRAPHICS.fullmatch(title) or (title and not is_free_text):
            sections.append(Section(title, number, []))
        else:
            sections[-1].rows.append(row)
    return sections


def _refuse_unsupported(sections: list[Section], name: str) -> None:
    """This comes first, since the rest of such a script need not make sense here."""
    for title, line, rows in sections:
        if _GRAPHICS.fullmatch(title):
            raise UnsupportedError(
                f"{name}:{line}: [{title}] is for graphics, which is not supported"
            )
        for number, row in enumerate(rows, line + 1):
            if title == "require" and _OPENGL.match(row):
                raise UnsupportedError(
                    f"{name}:{number}: {row.strip()[:80]!r} marks a Piglit script for OpenGL; "
                    "gcrun runs scripts in VkRunner's format"
                )


def _check_comment(section: Section, name: str) -> None:
    """A header with a typing error must not turn the section below it into more comment."""
    rows = section.rows
    last_code = max((place for place, row in enumerate(rows) if _CODE.match(row)), default=-1)
    for place, row in enumerate(rows):
        if (text := row.strip()).startswith("["):
            hint = did_you_mean(text[:40].strip("[]"), _SECTIONS)
            if place < last_code or (hint and _HEADER.fullmatch(row)):
                line = section.line + 1 + place
                raise GCError(f"{name}:{line}: {text[:40]} is not a known section.{hint}")


def _shader(sections: list[Section], name: str) -> ScriptShader:
    first = sections[0]
    if len(sections) > 1 and any(section.title != GLSL for section in sections):
        raise GCError(f"{name}:{sections[1].line}: a shader in SPIR-V must be the only one")
    if first.title in (GLSL, ASSEMBLY):
        rows: list[str] = []
        for section in sections:
            rows += [""] * (section.line - len(rows)) + section.rows
        return ScriptShader("glsl" if first.title == GLSL else "assembly", "\n".join(rows) + "\n")
    width = 4 if first.title == WORDS else 1
    data = bytearray()
    for line, words in first.statements(name):
        try:
            data += b"".join(int(word, 16).to_bytes(width, "little") for word in words)
        except (ValueError, OverflowError):
            raise GCError(f"{name}:{line}: expected {8 * width}-bit hexadecimal numbers") from None
    return ScriptShader("binary", bytes(data))


def _statements(sections: list[Section], title: str, name: str) -> Iterator[tuple[int, list[str]]]:
    for section in sections:
        yield from section.statements(name) if section.title == title else ()


def parse(text: str, name: str) -> Script:
    above, *sections = _sections(text)
    _refuse_unsupported([above, *sections], name)
    for number, row in enumerate(above.rows, 1):
        if row.partition("#")[0].strip():
            raise GCError(f"{name}:{number}: a section such as [compute shader] must come first")
    for section in sections:
        if section.title not in _SECTIONS:
            title = section.title[:40]
            hint = did_you_mean(title, _SECTIONS)
            raise GCError(f"{name}:{section.line}: [{title}] is not a known section.{hint}")
        if section.title == "comment":
            _check_comment(section, name)
    script, pipeline = Script(name), Pipeline(0)
    if shaders := [section for section in sections if section.title in _SHADERS]:
        pipeline = Pipeline(shaders[0].line, _shader(shaders, name))
    for line, words in _statements(sections, "require", name):
        with script.at_line(line):
            read_requirement(script, pipeline, line, words)
    reader = CommandReader(script, pipeline)
    for line, words in _statements(sections, "test", name):
        with script.at_line(line):
            reader.read(line, words)
    if not script.commands:
        raise GCError(f"{name} has no [test] section with commands; is the file complete?")
    if pipeline.shader and not script.pipelines:
        script.pipelines.append(pipeline)  # so that it is compiled all the same
    script.check()
    return script
