"""Splitting a script into its sections and reading them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from gcrun.core.errors import GCError, UnsupportedError, did_you_mean
from gcrun.testing.scripts.commands import Buffer, Command, CommandReader, Compute, Probe

GLSL, ASSEMBLY = "compute shader", "compute shader spirv"
WORDS, BYTES = "compute shader binary", "compute shader spirv hex"
_SHADERS = (GLSL, ASSEMBLY, WORDS, BYTES)
_SECTIONS = (*_SHADERS, "require", "test", "comment")
_GRAPHICS = re.compile(r"(vertex|fragment|geometry|tessellation \w+) shader.*|vertex data|indices")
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


class Script(NamedTuple):
    name: str
    requirements: list[tuple[int, list[str]]]
    shaders: list[Section]
    commands: list[Command]
    sizes: dict[Buffer, int]


@contextlib.contextmanager
def at_line(name: str, line: int) -> Iterator[None]:
    """Put the place before the message of a refusal."""
    try:
        yield
    except GCError as error:
        raise type(error)(f"{name}:{line}: {error}") from error


def _sections(text: str, name: str) -> list[Section]:
    sections: list[Section] = []
    for number, row in enumerate(text.rstrip().split("\n"), 1):
        header = _HEADER.fullmatch(row)
        title = " ".join(header[1].lower().split()) if header else ""
        is_free_text = sections and sections[-1].title in (GLSL, "comment")
        if title in _SECTIONS:
            sections.append(Section(title, number, []))
        elif _GRAPHICS.fullmatch(title):
            raise UnsupportedError(
                f"{name}:{number}: [{title}] is for graphics, which is not supported"
            )
        elif title and not is_free_text:
            hint = did_you_mean(title[:40], _SECTIONS)
            raise GCError(f"{name}:{number}: [{title[:40]}] is not a known section.{hint}")
        elif sections:
            sections[-1].rows.append(row)
        elif row.partition("#")[0].strip():
            raise GCError(f"{name}:{number}: a section such as [compute shader] must come first")
    return sections


def parse(text: str, name: str) -> Script:
    sections = _sections(text, name)
    reader = CommandReader(amber=name.lower().endswith(".vkscript"))
    requirements: list[tuple[int, list[str]]] = []
    for section in sections:
        if section.title == "require":
            requirements += section.statements(name)
        elif section.title == "test":
            for line, words in section.statements(name):
                with at_line(name, line):
                    reader.read(line, words)
    shaders = [section for section in sections if section.title in _SHADERS]
    if len(shaders) > 1 and any(section.title != GLSL for section in shaders):
        raise GCError(f"{name}:{shaders[1].line}: a shader in SPIR-V must be the only one")
    if not reader.commands:
        raise GCError(f"{name} has no [test] section with commands; is the file complete?")
    for command in reader.commands:
        with at_line(name, command.line):
            _check(command, reader.sizes, bool(shaders))
    return Script(name, requirements, shaders, reader.commands, reader.sizes)


def _check(command: Command, sizes: dict[Buffer, int], has_shader: bool) -> None:
    if isinstance(command, Compute) and not has_shader:
        raise GCError("there is no [compute shader] section to run")
    if isinstance(command, Probe):
        if command.buffer not in sizes:
            raise GCError(f"no command gives {command.buffer} a size or data")
        if command.values.end > sizes[command.buffer]:
            raise GCError(
                f"the probe ends at byte {command.values.end}, past the "
                f"{sizes[command.buffer]} bytes of {command.buffer}"
            )
