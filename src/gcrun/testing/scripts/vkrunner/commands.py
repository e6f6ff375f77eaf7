"""The commands of a script's [test] section."""

from __future__ import annotations

import math
import re

from gcrun.core.errors import GCError, UnsupportedError, did_you_mean
from gcrun.testing.scripts.model import (
    PUSH,
    BufferName,
    Compute,
    ProbeTolerance,
    Script,
    ScriptProbe,
    WriteValues,
)
from gcrun.testing.scripts.values import BlockLayout, Values, integer, parse_values, real
from gcrun.testing.scripts.verifier import COMPARISONS

_KNOWN = ("compute", "probe", "push", "ssbo", "tolerance", "ubo", "uniform")
_OPENGL = "{!r} is one of Piglit's commands for OpenGL, which are not supported"
_GRAPHICS = re.compile(
    r"(draw|clear|relative|patch|probe (all|rect|rgba?)|vertex|fragment|geometry|tessellation)\b"
    r"|topology|primitiveRestart|patchControl|depth|rasterizer|polygonMode|cullMode|front|back\."
    r"|lineWidth|logicOp|blendEnable|(src|dst)\w+Factor|(color|alpha)(Blend|Write)|stencil"
    r"|m(in|ax)DepthBounds"
)


def _buffer(kind: str, word: str) -> BufferName:
    set_, colon, binding = word.rpartition(":")
    number = integer(set_, "a descriptor set", 0, 2**32 - 1) if colon else 0
    return BufferName(kind, number, integer(binding, "a binding", 0, 2**32 - 1))


class CommandReader:
    """Reads commands in order, with the layouts and tolerance that earlier ones have set."""

    def __init__(self, script: Script) -> None:
        self._script = script
        amber = script.name.lower().endswith((".vkscript", ".amber"))
        self._layouts = {
            "push": BlockLayout(),
            "ssbo": BlockLayout(),
            "ubo": BlockLayout(std140=True, tight=amber),
        }
        self._tolerance = ProbeTolerance()
        self._entry_point: str | None = None

    def read(self, line: int, words: list[str]) -> None:
        match words:
            case ["push" | "ssbo" | "ubo" as kind, "layout", *options]:
                self._layouts[kind] = self._layout(kind, options)
            case ["uniform", "ubo", binding, type_name, offset, *numbers]:
                self._write(line, _buffer("ubo", binding), type_name, offset, numbers)
            case ["atomic" | "link", *_] | ["probe", "atomic", *_]:
                raise UnsupportedError(_OPENGL.format(" ".join(words)[:80]))
            case ["uniform", _, name, _, *_] if name[0].isalpha():
                raise UnsupportedError(_OPENGL.format(" ".join(words)[:80]))
            case ["push" | "uniform", type_name, offset, *numbers]:
                self._write(line, PUSH, type_name, offset, numbers)
            case ["ssbo" | "ubo" as kind, binding, "subdata", type_name, offset, *numbers]:
                self._write(line, _buffer(kind, binding), type_name, offset, numbers)
            case ["ssbo" | "ubo" as kind, binding, size]:
                self._script.grow(_buffer(kind, binding), integer(size, "a size", 0, 2**64))
            case ["compute", "entrypoint", name]:
                self._entry_point = name
            case ["compute", *sides] if len(sides) == 3:
                x, y, z = (integer(side, "a workgroup count", 0, 2**32 - 1) for side in sides)
                self._script.commands.append(Compute(line, (x, y, z), self._entry_point))
            case ["tolerance", *amounts]:
                self._tolerance = _tolerance(amounts)
            case ["probe", "ssbo", type_name, binding, offset, comparison, *numbers]:
                if comparison not in COMPARISONS:
                    raise GCError(f"{comparison[:40]!r} is not one of {' '.join(COMPARISONS)}")
                buffer = _buffer("ssbo", binding)
                values = self._values(buffer, type_name, offset, numbers)
                probe = ScriptProbe(line, buffer, values, comparison, self._tolerance)
                self._script.commands.append(probe)
            case _:
                raise _not_understood(words)

    def _layout(self, kind: str, options: list[str]) -> BlockLayout:
        for option in options:
            if option not in ("std140", "std430", "row_major", "column_major"):
                raise GCError(f"{option[:40]!r} is not std140, std430, row_major or column_major")
        standards = [option for option in options if option.startswith("std")]
        std140 = standards[-1] == "std140" if standards else kind == "ubo"
        return BlockLayout(std140, "row_major" in options)

    def _values(
        self, buffer: BufferName, type_name: str, offset: str, numbers: list[str]
    ) -> Values:
        start = integer(offset, "an offset", 0, 2**64)
        return parse_values(type_name, start, numbers, self._layouts[buffer.kind])

    def _write(
        self, line: int, buffer: BufferName, type_name: str, offset: str, numbers: list[str]
    ) -> None:
        values = self._values(buffer, type_name, offset, numbers)
        self._script.grow(buffer, values.end)
        self._script.commands.append(WriteValues(line, buffer, values))


def _tolerance(words: list[str]) -> ProbeTolerance:
    words = " ".join(words).replace(" %", "%").split()
    if len(words) not in (1, 4):
        raise GCError(f"tolerance takes one value or four, not {len(words)}")
    words *= 4 // len(words)
    amounts = tuple(real(word.removesuffix("%"), "a tolerance") for word in words)
    if not all(0 <= amount < math.inf for amount in amounts):
        raise GCError("a tolerance must be zero or more, and finite")
    return ProbeTolerance(amounts, tuple(word.endswith("%") for word in words))


def _not_understood(words: list[str]) -> GCError:
    command = " ".join(words)[:80]
    if _GRAPHICS.match(command):
        return UnsupportedError(f"{command!r} is a graphics command, which is not supported")
    if words[0] in _KNOWN:
        return GCError(f"{command!r} has too few or too many operands for {words[0]}")
    return GCError(f"{words[0][:40]!r} is not a command." + did_you_mean(words[0][:40], _KNOWN))
