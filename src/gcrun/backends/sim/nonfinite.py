"""The observer that finds where an infinity or a NaN is first made from finite numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.backends.sim.lanes import Lanes, Mask, Triple
from gcrun.backends.sim.observer import Observer, Site
from gcrun.backends.sim.values import Tree, Value, computed, leaves, widened
from gcrun.core.dtypes import Array, is_float
from gcrun.spirv.opcodes import Op
from gcrun.spirv.types import Scalar

_ACROSS_LANES = (
    *(Op.GroupNonUniformFAdd, Op.GroupNonUniformFMul),
    Op.CooperativeMatrixMulAddKHR,
)
# The others only move numbers or read their bits, which is how code asks for an infinity.
_COMPUTING = frozenset(
    {
        *(Op.FAdd, Op.FSub, Op.FMul, Op.FDiv, Op.FRem, Op.FMod, Op.FmaKHR, Op.ExtInst),
        *(Op.FConvert, Op.ConvertSToF, Op.ConvertUToF, Op.QuantizeToF16),
        *range(Op.VectorTimesScalar, Op.Dot + 1),
        *_ACROSS_LANES,
        Op.AtomicFAddEXT,
    }
)
_PACK_HALF, _UNPACK_HALF = 58, 62  # of GLSL.std.450


class Made(NamedTuple):
    """`what` is a noun phrase: "a float16_t infinity"."""

    site: Site
    invocation: Triple
    what: str


def _floats(tree: Tree) -> list[Value]:
    return [each for each in leaves(tree) if type(each) is Value and is_float(each.data.dtype)]


class NonFinite(Observer):
    """`found` has the first case of each instruction.

    Undefined results, such as the NaN of `sqrt(-1.0)`, count only `with_undefined`.
    """

    def __init__(self, *, with_undefined: bool = False) -> None:
        self._with_undefined = with_undefined
        self.found: list[Made] = []
        self._seen: set[int] = set()

    def undefined(self, batch: Lanes, use: Any) -> None:
        """Taken only so that undefined values are tracked."""

    def executed(
        self, batch: Lanes, site: Site, active: Mask, operands: Sequence[Any], result: Any
    ) -> None:
        each = site.instruction
        if each.op not in _COMPUTING or site.position in self._seen:
            return
        if each.op == Op.ExtInst and each.instruction == _UNPACK_HALF:
            return
        if each.op == Op.ExtInst and each.instruction == _PACK_HALF:
            result = Value(operands[0].data.astype(np.float16), operands[0].undefined)
        if each.op == Op.AtomicFAddEXT:  # its result is what it added to
            operands = (result, operands[1])
            result = computed(result.data + operands[1].data, *(v.undefined for v in operands))
        for value in _floats(result):
            if np.isfinite(value.data).all():
                continue
            is_new = ~np.isfinite(value.data) & self._counts(value) & active.on
            for operand in _floats(tuple(operands)):
                is_new = is_new & ~_inherited(batch, each.op, operand.data, value.data, active)
            if is_new.any():
                place = tuple(np.argwhere(is_new)[0])
                name = Scalar(value.data.dtype)
                what = f"a {name} {_kind(widened(value.data, batch.count)[place])}"
                self._add(Made(site, batch.invocation(place[-1]), what))
                return

    def encoded(self, batch: Lanes, site: Site, lanes: Array, given: Value, kept: Array) -> None:
        is_new = ~np.isfinite(kept) & np.isfinite(given.data) & self._counts(given)
        if site.position not in self._seen and is_new.any():
            place = tuple(np.argwhere(is_new)[0])
            what = f"a texel's {_kind(kept[place])}"
            self._add(Made(site, batch.invocation(lanes[place[-1]]), what))

    def _counts(self, value: Value) -> Any:
        return (value.marks == 0) | self._with_undefined

    def _add(self, made: Made) -> None:
        self._seen.add(made.site.position)
        self.found.append(made)


def _kind(number: float) -> str:
    return "NaN" if np.isnan(number) else "infinity"


def _inherited(batch: Lanes, op: int, operand: Array, result: Array, active: Mask) -> Array:
    """Where the result may have its infinity or NaN from this operand."""
    is_bad = ~np.isfinite(operand)
    in_lane = np.asarray(is_bad.reshape(-1, is_bad.shape[-1]).any(0))
    if op in _ACROSS_LANES:
        return np.isin(batch.subgroup, batch.subgroup[in_lane & active.on])
    is_by_component = op != Op.ExtInst and not Op.VectorTimesMatrix <= op <= Op.Dot
    return is_bad if is_by_component and operand.ndim == result.ndim else in_lane
