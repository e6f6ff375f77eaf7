"""Probes that count barriers, to find one that only part of a workgroup reaches.

The host compares the counts, because a driver may never resume the invocations that wait there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.instrument.records import Records
from gcrun.spirv.opcodes import BuiltIn, MemorySemantics, Op, Scope

_ORDER_BUFFERS_AND_SHARED = (
    MemorySemantics.AcquireRelease | MemorySemantics.UniformMemory | MemorySemantics.WorkgroupMemory
)
_WATCHED_GROUPS = 1024
_LAST_GROUPS = 8
_MOST, _NOT_FEWEST, _LINE, _WORDS = range(4)


def synchronize(records: Records) -> None:
    """A barrier that also orders accesses to the record buffer."""
    editor = records.editor
    scope = editor.constant(Scope.Workgroup)
    editor.do(Op.ControlBarrier, scope, scope, editor.constant(_ORDER_BUFFERS_AND_SHARED))


class Barriers:
    """Private variables: `group` numbers the workgroup, and `passed` counts its barriers."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._table = records.reserve(_WATCHED_GROUPS * _WORDS)
        self._function = 0
        self.group, self.passed = records.private(), records.private()

    def begin(self) -> None:
        """Only the lowest numbers are watched, so the last workgroups, at the edge, get some."""
        editor, math = self._records.editor, self._records.math
        triple = editor.type(Op.TypeVector, editor.uint, 3)
        ids = editor.built_in(BuiltIn.WorkgroupId, triple)
        counts = editor.built_in(BuiltIn.NumWorkgroups, triple)
        group, total = editor.constant(0), editor.constant(1)
        for axis in (2, 1, 0):
            side = math(Op.CompositeExtract, counts, axis)
            group = math(Op.IAdd, math(Op.IMul, group, side), math(Op.CompositeExtract, ids, axis))
            total = math(Op.IMul, total, side)
        moved = math(Op.IAdd, group, editor.constant(_LAST_GROUPS))
        editor.do(Op.Store, self.group, math(Op.UMod, moved, total))

    def arrive(self) -> None:
        """Goes before a barrier of the shader."""
        editor = self._records.editor
        self._function = self._function or editor.new_id()
        editor.emit(
            Op.FunctionCall, editor.void, self._function, editor.constant(self._records.line)
        )

    def define_functions(self) -> None:
        records, editor = self._records, self._records.editor
        if not self._function:
            return
        with editor.function(self._function, editor.uint) as (line,):
            passed = records.math(Op.IAdd, records.math(Op.Load, self.passed), editor.constant(1))
            editor.do(Op.Store, self.passed, passed)

            def enter(row: int) -> None:
                records.atomic(Op.AtomicUMax, row, _MOST, passed)
                records.atomic(Op.AtomicExchange, row, _LINE, line)

            self._if_watched(enter)
            synchronize(records)

    def end(self) -> None:
        records = self._records
        if self._function:
            inverted = records.math(Op.Not, records.math(Op.Load, self.passed))
            self._if_watched(lambda row: records.atomic(Op.AtomicUMax, row, _NOT_FEWEST, inverted))

    def _if_watched(self, body: Callable[[int], object]) -> None:
        records, constant = self._records, self._records.editor.constant
        group = records.math(Op.Load, self.group)
        row = records.math(
            Op.IAdd, constant(self._table), records.math(Op.IMul, group, constant(_WORDS))
        )
        records.editor.when(
            records.test(Op.ULessThan, group, constant(_WATCHED_GROUPS)), lambda: body(row)
        )

    def faults(self, words: Array) -> Iterator[tuple[int, str]]:
        """The line and a message, for the first workgroup whose counts differ."""
        table = words[self._table : self._table + _WATCHED_GROUPS * _WORDS].reshape(-1, _WORDS)
        for row in table[np.flatnonzero(~table[:, _NOT_FEWEST] < table[:, _MOST])[:1]]:
            yield (
                int(row[_LINE]),
                (
                    "not all invocations of a workgroup reach each barrier(): "
                    f"one ends after {~row[_NOT_FEWEST]} and another reaches {row[_MOST]}"
                ),
            )
