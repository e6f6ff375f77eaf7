"""Which file an #include means."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

FILE_NAME = re.compile(r'\s*(?:"([^"]+)"|<([^>]+)>)')
_BARE_NAME = re.compile(r"\s*([\w./\\-]*\.[A-Za-z]\w+)\s*$")
_DEFINE = re.compile(r"([ \t]*#[ \t]*define[ \t]+(\w+)(?:\([^)]*\))?)(.*)")
_STRINGIFY = re.compile(r"(?<!#)#(?!#)")
_WORD = re.compile(r"[A-Za-z_]\w*")
_FIRST_NUMBER = 1_000_001


def find(wanted: str, folders: Sequence[Path]) -> Path | None:
    """The file in the first folder that has it; failing that, in another letter case."""
    wanted = wanted.replace("\\", "/")
    if wanted.startswith("res://"):  # Godot's name for the project's folder
        above = [each for folder in folders for each in (folder, *folder.absolute().parents)]
        roots = [each for each in above if os.path.isfile(each / "project.godot")]  # noqa: PTH113
        wanted, folders = wanted.removeprefix("res://"), [*roots, *folders]
    for place in (Path.joinpath, _in_any_case):
        for folder in folders:
            # Unlike Path.is_file, this accepts any name.
            if os.path.isfile(found := place(folder, wanted)):  # noqa: PTH113
                return found
    return None


def _in_any_case(folder: Path, wanted: str) -> Path:
    for part in PurePosixPath(wanted).parts:
        alike = []
        with contextlib.suppress(OSError):
            alike = [each for each in folder.iterdir() if each.name.casefold() == part.casefold()]
        folder = alike[0] if len(alike) == 1 else folder / part
    return folder


class MacroFiles:
    """The files that `#include MACRO` may mean.

    Only the preprocessor knows which #define is in force, and it cannot compare names. So each
    file's name in such a macro is replaced by a number, which an #if can test.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._files: dict[str, set[str]] = {}  # by the macro that names them
        self._definitions: dict[str, list[int]] = {}  # rows, by macro
        self._rows_read = 0

    def candidates(self, expression: str, rows: list[str]) -> dict[int, str]:
        """By the number that the expression has if it means them. `rows` precede it, and change."""
        for at in range(self._rows_read, len(rows)):
            if match := _DEFINE.match(rows[at]):
                self._definitions.setdefault(match[2], []).append(at)
        self._rows_read = len(rows)
        macros = set(_WORD.findall(expression))
        waiting = list(macros)
        while waiting:
            for at in self._definitions.get(waiting.pop(), ()):
                rows[at] = self._numbered(rows[at])
                waiting += (new := set(_WORD.findall(rows[at])) - macros)
                macros |= new
        files = {file for macro in macros for file in self._files.get(macro, ())}
        return {number: file for file, number in self._numbers.items() if file in files}

    def _numbered(self, row: str) -> str:
        definition = _DEFINE.match(row)
        assert definition is not None
        head, macro, value = definition.groups()
        name = FILE_NAME.match(value) or _BARE_NAME.match(value)
        if name is None:
            return head + _STRINGIFY.sub("", value)
        file = next(filter(None, name.groups()))
        self._files.setdefault(macro, set()).add(file)
        return f"{head} {self._numbers.setdefault(file, _FIRST_NUMBER + len(self._numbers))}"
