"""Operations on bits, which can mask or shift the undefined ones out of an integer."""

from __future__ import annotations

from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.instructions.formulas import (
    Function,
    Hazards,
    bits_of,
    forbidden_wraps,
    formula,
)
from gcrun.backends.sim.operation import BUILDERS, Builder, Operation, Run, builds
from gcrun.backends.sim.values import Value, as_signed, as_unsigned, loose_bits, partly_marked
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Op


def _extremes(value: Value) -> tuple[Value, Value]:
    """With its undefined bits cleared, and with them set."""
    if value.undefined is None:
        return value, value
    data, loose = as_unsigned(value.data), loose_bits(value)
    return Value(data & ~loose), Value(data | loose)


def _bitwise(
    function: Function,
    hazards: Hazards | None = None,
    *,
    sources: int = 1,
    reads: Any = as_unsigned,
) -> Builder:
    """For a function that moves, masks or inverts the bits of its first `sources` operands."""

    def build(operation: Operation) -> Run:
        plain = formula(function, hazards, reads=reads)(operation)

        def run(batch: Batch, *operands: Value) -> Any:
            value = plain(batch, *operands)
            if value.undefined is None:
                return value
            low, high = (
                plain(batch, *each, *operands[sources:])
                for each in zip(*map(_extremes, operands[:sources]), strict=True)
            )
            marks = partly_marked(value.undefined, as_unsigned(low.data ^ high.data))
            return Value(value.data, np.where(low.marks != 0, value.undefined, marks))

        return run

    return build


def _shift(function: Function) -> Function:
    return lambda a, by: function(a, (by & bits_of(a) - 1).astype(a.dtype))


def _low_bits(count: Array, like: Array) -> Array:
    """Unsigned. NumPy's shifts by the full width give 0, as is needed here."""
    bits: Array = ~(~np.zeros(1, like.dtype) << count.astype(like.dtype))
    return bits


def _insert(base: Array, part: Array, offset: Array, count: Array) -> Any:
    offset = offset.astype(base.dtype)
    field = _low_bits(count, base) << offset
    return base & ~field | part << offset & field


def _extract(base: Array, offset: Array, count: Array) -> Any:
    return base >> offset.astype(base.dtype) & _low_bits(count, base)


def _extract_signed(base: Array, offset: Array, count: Array) -> Any:
    sign = _low_bits(count, base) ^ _low_bits(count, base) >> 1
    return (_extract(base, offset, count) ^ sign) - sign


def _overhangs(base: Array, *others: Array) -> Any:
    offset, count = (np.minimum(each, 127).astype(np.int32) for each in others[-2:])
    return offset + count > bits_of(base)


_REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


def _reversed_bits(base: Array) -> Any:
    return _REVERSED_BYTES[np.ascontiguousarray(base).view(np.uint8)].view(base.dtype).byteswap()


_SHIFT = {
    "a shift by a negative count, or by the type's width or more": lambda a, by: (
        as_unsigned(by) >= bits_of(a)
    )
}
_FIELD = {"a bit field that does not lie within its integer": _overhangs}

BUILDERS.update(
    {
        Op.ShiftRightLogical: _bitwise(_shift(np.right_shift), _SHIFT),
        Op.ShiftRightArithmetic: _bitwise(_shift(np.right_shift), _SHIFT, reads=as_signed),
        Op.BitwiseOr: _bitwise(np.bitwise_or, sources=2),
        Op.BitwiseAnd: _bitwise(np.bitwise_and, sources=2),
        Op.BitwiseXor: formula(np.bitwise_xor, reads=as_unsigned),
        Op.Not: _bitwise(np.invert),
        Op.BitFieldInsert: _bitwise(_insert, _FIELD, sources=2),
        Op.BitFieldUExtract: _bitwise(_extract, _FIELD),
        Op.BitFieldSExtract: _bitwise(_extract_signed, _FIELD),
        Op.BitReverse: _bitwise(_reversed_bits),
        Op.UConvert: _bitwise(np.asarray),
        Op.SConvert: _bitwise(np.asarray, reads=as_signed),
        Op.BitCount: formula(np.bitwise_count, reads=as_unsigned),
    }
)


@builds(Op.ShiftLeftLogical)
def _shift_left(operation: Operation) -> Run:
    last = 8 * operation.kind.dtype.itemsize - 1
    wraps = forbidden_wraps(operation, lambda a, by: a << (by & last).astype(a.dtype))
    return _bitwise(_shift(np.left_shift), {**_SHIFT, **wraps})(operation)
