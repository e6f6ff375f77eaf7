"""The commands of a script's [test] section."""

from __future__ import annotations

import re
from typing import NamedTuple

from gcrun.core.errors import GCError, UnsupportedError, did_you_mean
from gcrun.testing.scripts.values import Layout, Values, integer, parse_values, real

MAX_BUFFER_BYTES = 2**30  # of all buffers together
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "~=")
_KNOWN = ("compute", "probe", "push", "ssbo", "tolerance", "ubo", "uniform")
_GRAPHICS = re.compile(
    r"(draw|clear|relative|patch|probe (all|rect|rgba?)|vertex|fragment|geometry|tessellation)\b"
    r"|topology|primitiveRestart|patchControl|depth|rasterizer|polygonMode|cullMode|front|back\."
    r"|lineWidth|logicOp|blendEnable|(src|dst)\w+Factor|(color|alpha)(Blend|Write)|stencil"
    r"|m(in|ax)DepthBounds"
)


class Buffer(NamedTuple):
    kind: str  # ssbo, ubo or push
    set: int = 0
    binding: int = 0

    def __str__(self) -> str:
        return f"{self.kind} {self.set}:{self.binding}"


class Allowance(NamedTuple):
    """What `~=` lets pass, for each component of a vector."""

    amounts: tuple[float, ...] = (0.01,) * 4
    percent: tuple[bool, ...] = (False,) * 4


class Write(NamedTuple):
    line: int
    buffer: Buffer
    values: Values


class Compute(NamedTuple):
    line: int
    groups: tuple[int, int, int]
    entry_point: str | None


class Probe(NamedTuple):
    line: int
    buffer: Buffer
    values: Values
    comparison: str
    allowance: Allowance


Command = Write | Compute | Probe
PUSH = Buffer("push")


def _buffer(kind: str, word: str) -> Buffer:
    set_, colon, binding = word.rpartition(":")
    number = integer(set_, "a descriptor set", 0, 2**32 - 1) if colon else 0
    return Buffer(kind, number, integer(binding, "a binding", 0, 2**32 - 1))


class CommandReader:
    """Reads commands in order, with the layouts and tolerance that earlier ones have set."""

    def __init__(self, *, amber: bool) -> None:
        self.commands: list[Command] = []
        self.sizes: dict[Buffer, int] = {}
        self._total = 0
        self._layouts = {
            "push": Layout(),
            "ssbo": Layout(),
            "ubo": Layout(std140=True, tight=amber),
        }
        self._allowance = Allowance()
        self._entry_point: str | None = None

    def read(self, line: int, words: list[str]) -> None:
        match words:
            case ["push" | "ssbo" | "ubo" as kind, "layout", *options]:
                self._layouts[kind] = self._layout(kind, options)
            case ["uniform", "ubo", binding, type_name, offset, *numbers]:
                self._write(line, _buffer("ubo", binding), type_name, offset, numbers)
            case ["push" | "uniform", type_name, offset, *numbers]:
                self._write(line, PUSH, type_name, offset, numbers)
            case ["ssbo" | "ubo" as kind, binding, "subdata", type_name, offset, *numbers]:
                self._write(line, _buffer(kind, binding), type_name, offset, numbers)
            case ["ssbo" | "ubo" as kind, binding, size]:
                self._grow(_buffer(kind, binding), integer(size, "a size", 0, 2**64))
            case ["compute", "entrypoint", name]:
                self._entry_point = name
            case ["compute", *sides] if len(sides) == 3:
                x, y, z = (integer(side, "a workgroup count", 0, 2**32 - 1) for side in sides)
                self.commands.append(Compute(line, (x, y, z), self._entry_point))
            case ["tolerance", *amounts]:
                self._allowance = _allowance(amounts)
            case ["probe", "ssbo", type_name, binding, offset, comparison, *numbers]:
                if comparison not in COMPARISONS:
                    raise GCError(f"{comparison[:40]!r} is not one of {' '.join(COMPARISONS)}")
                buffer = _buffer("ssbo", binding)
                values = self._values(buffer, type_name, offset, numbers)
                self.commands.append(Probe(line, buffer, values, comparison, self._allowance))
            case _:
                raise _not_understood(words)

    def _layout(self, kind: str, options: list[str]) -> Layout:
        for option in options:
            if option not in ("std140", "std430", "row_major", "column_major"):
                raise GCError(f"{option[:40]!r} is not std140, std430, row_major or column_major")
        standards = [option for option in options if option.startswith("std")]
        std140 = standards[-1] == "std140" if standards else kind == "ubo"
        return Layout(std140, "row_major" in options)

    def _values(self, buffer: Buffer, type_name: str, offset: str, numbers: list[str]) -> Values:
        start = integer(offset, "an offset", 0, 2**64)
        return parse_values(type_name, start, numbers, self._layouts[buffer.kind])

    def _write(
        self, line: int, buffer: Buffer, type_name: str, offset: str, numbers: list[str]
    ) -> None:
        values = self._values(buffer, type_name, offset, numbers)
        self._grow(buffer, values.end)
        self.commands.append(Write(line, buffer, values))

    def _grow(self, buffer: Buffer, size: int) -> None:
        before = self.sizes.get(buffer, 0)
        self.sizes[buffer] = max(size, before)
        self._total += self.sizes[buffer] - before
        if self._total > MAX_BUFFER_BYTES:
            raise GCError(
                f"a script's buffers may hold {MAX_BUFFER_BYTES} bytes in all, not {self._total}"
            )


def _allowance(words: list[str]) -> Allowance:
    words = " ".join(words).replace(" %", "%").split()
    if len(words) not in (1, 4):
        raise GCError(f"tolerance takes one value or four, not {len(words)}")
    words *= 4 // len(words)
    amounts = tuple(real(word.removesuffix("%"), "a tolerance") for word in words)
    if not all(amount >= 0 for amount in amounts):
        raise GCError("a tolerance must be zero or more")
    return Allowance(amounts, tuple(word.endswith("%") for word in words))


def _not_understood(words: list[str]) -> GCError:
    command = " ".join(words)[:80]
    if _GRAPHICS.match(command):
        return UnsupportedError(f"{command!r} is a graphics command, which is not supported")
    if words[0] in _KNOWN:
        return GCError(f"{command!r} has too few or too many operands for {words[0]}")
    return GCError(f"{words[0][:40]!r} is not a command." + did_you_mean(words[0][:40], _KNOWN))
