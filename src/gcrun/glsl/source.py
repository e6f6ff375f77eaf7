"""The text of a shader with its includes and defines in place, and where each line came from."""

from __future__ import annotations

import dataclasses
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gcrun.core.errors import GCError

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
    is_hlsl: bool = False
    entry_point: str | None = None

    @property
    def lacks_version(self) -> bool:
        """Whether it is GLSL whose version line is not the author's."""
        return not self.is_hlsl and not self.lines[0].number

    @property
    def is_es(self) -> bool:
        return self.text.partition("\n")[0].endswith(" es")

    def line(self, number: int) -> Line:
        return self.lines[min(max(number, 1), len(self.lines)) - 1]

    def with_version(self, version: str) -> Source:
        return dataclasses.replace(
            self, text=re.sub(".*", f"#version {version}", self.text, count=1)
        )

    def with_defines(self, defines: Mapping[str, object]) -> Source:
        version, _, rest = self.text.partition("\n")
        added = define_rows(defines)
        return dataclasses.replace(
            self,
            text="\n".join([version, *(row for row, _ in added), rest]),
            lines=(self.lines[0], *(line for _, line in added), *self.lines[1:]),
            problems={line + len(added): why for line, why in self.problems.items()},
        )


def macro_value(name: str, value: object) -> str:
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


def define_rows(defines: Mapping[str, object]) -> list[tuple[str, Line]]:
    for macro in defines:
        if not isinstance(macro, str) or not _IDENTIFIER.fullmatch(macro):
            raise GCError(f"{macro!r} cannot be the name of a define")
    rows = (f"#define {macro} {macro_value(macro, value)}" for macro, value in defines.items())
    return [(row, Line("<defines>", 0, row)) for row in rows]
