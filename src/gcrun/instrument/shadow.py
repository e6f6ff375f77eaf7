"""Shadow memory that remembers who last touched each cell of a variable, to find races.

A stamp names an actor and, in shared memory, how many barriers it has passed. Two accesses race
if their stamps differ only in the actor and one of them writes. The verdict does not depend on
which came first, so it holds on a driver that happens to run the invocations in a harmless order.
"""

from __future__ import annotations

from gcrun.instrument.accesses import Manner
from gcrun.instrument.records import Records
from gcrun.spirv.opcodes import Op

# The words of a cell. For readers and atomics, the highest stamp and the lowest are both kept.
_WRITER, _VALUE, _READERS, _ATOMICS, CELL_WORDS = 0, 1, 2, 4, 6
ACTOR_BITS = 12
ACTOR_MASK = (1 << ACTOR_BITS) - 1
# What a hit's detail says of the other access, above the bits of its actor.
OTHERS = ("writes", "reads", "changes atomically")


class Shadow:
    """Functions that enter an access. Each takes:

    probe, blank_probe, base, cells, first, cell, stamp, mask, value
    where the shadow of `cells` cells starts at word `base`, `first + cell` is the one touched,
    `mask` covers the actor's bits, and `value` is a stamp of what is stored, or 0 if unknown.
    """

    def __init__(self, records: Records, *, with_atomics: bool) -> None:
        self._records = records
        self._with_atomics = with_atomics
        self._single: dict[Manner, int] = {}
        self._grid: dict[Manner, int] = {}

    def touch(self, manner: Manner, *operands: int) -> None:
        editor = self._records.editor
        if manner not in self._single:
            self._single[manner] = editor.new_id()
        editor.emit(Op.FunctionCall, editor.void, self._single[manner], *operands)

    def touch_grid(
        self, manner: Manner, runs: int, length: int, stride: int, *operands: int
    ) -> None:
        """Touch `runs` runs of `length` cells, which start `stride` cells apart."""
        editor = self._records.editor
        if manner not in self._grid:
            self._grid[manner] = editor.new_id()
        editor.emit(
            Op.FunctionCall, editor.void, self._grid[manner], runs, length, stride, *operands
        )

    def define_functions(self) -> None:
        editor = self._records.editor
        for manner, function in self._grid.items():
            with editor.function(function, *[editor.uint] * 12) as operands:
                self._define_grid(manner, *operands)
        for manner, function in self._single.items():
            with editor.function(function, *[editor.uint] * 9) as operands:
                self._define_single(manner, *operands)

    def _define_grid(self, manner: Manner, runs: int, length: int, stride: int, *rest: int) -> None:
        *place, corner, stamp, mask, value = rest
        math = self._records.math

        def one(index: int) -> None:
            down = math(Op.IMul, math(Op.UDiv, index, length), stride)
            cell = math(Op.IAdd, corner, math(Op.IAdd, down, math(Op.UMod, index, length)))
            self.touch(manner, *place, cell, stamp, mask, value)

        self._records.editor.repeat(math(Op.IMul, runs, length), one)

    def _define_single(self, manner: Manner, *operands: int) -> None:
        probe, blank_probe, base, cells, first, cell, stamp, mask, value = operands
        records, constant = self._records, self._records.editor.constant
        math, test, zero = records.math, records.test, constant(0)
        index = math(Op.IAdd, first, cell)

        def is_rival(other: int, mine: int) -> int:
            """Whether a stamp is of this interval between barriers, but not `mine`."""
            return records.all(
                test(Op.INotEqual, other, zero),
                test(Op.INotEqual, other, mine),
                test(Op.ULessThanEqual, math(Op.BitwiseXor, other, mine), mask),
            )

        def enter() -> None:
            at = math(Op.IAdd, base, math(Op.IMul, index, constant(CELL_WORDS)))
            mirrored = math(Op.BitwiseXor, stamp, mask)
            crowds = {"read": _READERS, **({"atomic": _ATOMICS} if self._with_atomics else {})}
            if manner == "write":
                old_value = records.atomic(Op.AtomicExchange, at, _VALUE, value)
                writer = records.atomic(Op.AtomicExchange, at, _WRITER, stamp)
                differs = records.any(test(Op.IEqual, value, zero), is_rival(old_value, value))
                rivals = [(records.all(is_rival(writer, stamp), differs), writer, 0)]
            else:
                before = records.atomic(Op.AtomicUMax, at, crowds[manner], stamp)
                records.atomic(Op.AtomicUMax, at, crowds[manner] + 1, mirrored)
                writer = records.atomic(Op.AtomicLoad, at, _WRITER)
                rivals = [(is_rival(writer, stamp), writer, 0)]
                writer = math(Op.BitwiseOr, writer, before) if manner == "atomic" else writer
            for crowd, word in crowds.items():
                if crowd != manner:
                    high, low = (records.atomic(Op.AtomicLoad, at, word + i) for i in (0, 1))
                    rivals.append((is_rival(high, stamp), high, word // 2))
                    rivals.append(
                        (is_rival(low, mirrored), math(Op.BitwiseXor, low, mask), word // 2)
                    )
                    writer = math(Op.BitwiseOr, writer, high) if crowd == "atomic" else writer
            for condition, other, deed in rivals:
                actor = math(Op.BitwiseAnd, other, constant(ACTOR_MASK))
                detail = math(Op.BitwiseOr, actor, constant(deed << ACTOR_BITS))
                records.report("race", condition, probe, cell, detail)
            if manner != "write":
                is_blank = records.all(
                    test(Op.IEqual, writer, zero), test(Op.INotEqual, blank_probe, zero)
                )
                records.report("blank", is_blank, blank_probe, cell, zero)

        records.editor.when(test(Op.ULessThan, index, cells), enter)
