"""The record buffer: the words that the host sets for the passes, and what they report in it.

Each invocation keeps its first hit of each kind in private variables, without a branch, and writes
them to the buffer when it ends.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gcrun.core.dtypes import Array
from gcrun.instrument.editor import Editor
from gcrun.shader.compiled import Shader
from gcrun.spirv.opcodes import BuiltIn, Op, StorageClass

BUFFER_NAME = "gc_records"
_RECORD_WORDS = 6
_ALL = 0xFFFFFFFF


class Hit(NamedTuple):
    """What the invocations that tripped one probe say. `details` are those of one of them."""

    invocations: int
    lowest: int
    highest: int
    value: int
    detail: int
    local_index: int


class Description(NamedTuple):
    message: str
    buffer: str | None = None
    element: int | None = None


class Probe(NamedTuple):
    check: str
    line: int
    describe: Callable[[Hit], Description]
    at: int  # the first word of its record
    variable: int = 0


class Records:
    """Also shortens the writing of uint arithmetic, where operands are ids."""

    def __init__(self, shader: Shader) -> None:
        self.editor = Editor(shader)
        self.buffer = self.editor.word_buffer(BUFFER_NAME)
        self.probes: list[Probe] = []
        self.words = 1  # 0 is no record's place
        self.line = 0
        self._kept: dict[str, tuple[int, int, int]] = {}

    def reserve(self, count: int = 1) -> int:
        """The place of `count` new words."""
        self.words += count
        return self.words - count

    def math(self, op: Op, *operands: int) -> int:
        return self.editor.emit(op, self.editor.uint, *operands)

    def test(self, op: Op, *operands: int) -> int:
        return self.editor.emit(op, self.editor.bool, *operands)

    def all(self, *conditions: int) -> int:
        return functools.reduce(functools.partial(self.test, Op.LogicalAnd), conditions)

    def any(self, *conditions: int) -> int:
        return functools.reduce(functools.partial(self.test, Op.LogicalOr), conditions)

    def setting(self, word: int) -> int:
        """Load a word that the host has set."""
        return self.math(Op.Load, self.editor.word(self.buffer, self.editor.constant(word)))

    def atomic(self, op: Op, base: int, offset: int, *value: int) -> int:
        editor = self.editor
        word = editor.word(self.buffer, self.math(Op.IAdd, base, editor.constant(offset)))
        return self.math(op, word, editor.atomic_scope, editor.constant(0), *value)

    def private(self) -> int:
        return self.editor.variable(self.editor.uint, StorageClass.Private, self.editor.constant(0))

    def probe(self, check: str, describe: Callable[[Hit], Description], variable: int = 0) -> int:
        """A probe on the current line."""
        self.probes.append(Probe(check, self.line, describe, self.reserve(_RECORD_WORDS), variable))
        return self.editor.constant(self.probes[-1].at)

    def report(self, kind: str, condition: int, probe: int, value: int, detail: int) -> None:
        if kind not in self._kept:
            self._kept[kind] = (self.private(), self.private(), self.private())
        kept = [self.math(Op.Load, variable) for variable in self._kept[kind]]
        first = self.all(condition, self.test(Op.IEqual, kept[0], self.editor.constant(0)))
        for variable, old, new in zip(self._kept[kind], kept, (probe, value, detail), strict=True):
            self.editor.do(Op.Store, variable, self.math(Op.Select, first, new, old))

    def flush(self) -> None:
        for variables in self._kept.values():
            at, value, detail = (self.math(Op.Load, variable) for variable in variables)
            tripped = self.test(Op.INotEqual, at, self.editor.constant(0))
            self.editor.when(tripped, functools.partial(self._write, at, value, detail))

    def _write(self, at: int, value: int, detail: int) -> None:
        editor = self.editor
        earlier = self.atomic(Op.AtomicIAdd, at, 0, editor.constant(1))
        self.atomic(Op.AtomicUMax, at, 1, self.math(Op.Not, value))
        self.atomic(Op.AtomicUMax, at, 2, value)

        def write_details() -> None:
            local = editor.built_in(BuiltIn.LocalInvocationIndex, editor.uint)
            for offset, word in enumerate((value, detail, local), 3):
                self.atomic(Op.AtomicExchange, at, offset, word)

        editor.when(self.test(Op.IEqual, earlier, editor.constant(0)), write_details)

    def hits(self, words: Array) -> Iterator[tuple[Probe, Hit]]:
        for probe in self.probes:
            count, not_lowest, *rest = words[probe.at : probe.at + _RECORD_WORDS].tolist()
            if count:
                yield probe, Hit(count, not_lowest ^ _ALL, *rest)


def signed(word: int) -> int:
    return word - (1 << 32) if word >> 31 else word


def invocations(count: int) -> str:
    return f"{count} invocation{'s' * (count > 1)}"
