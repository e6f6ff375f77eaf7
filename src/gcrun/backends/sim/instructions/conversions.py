"""Changes of a number's type, precision or bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.instructions.formulas import formula
from gcrun.backends.sim.kinds import Kind
from gcrun.backends.sim.operation import BUILDERS, Operation, Run, builds
from gcrun.backends.sim.values import (
    ORIGIN_MASK,
    Value,
    as_signed,
    as_unsigned,
    loose_bits,
    partly_marked,
)
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Decoration, Op

_TOWARD_ZERO, _UPWARD, _DOWNWARD = 1, 2, 3  # of FPRoundingMode


def _quantized(array: Array) -> Any:
    half = array.astype(np.float16)
    return np.where(abs(half) < np.finfo(np.float16).tiny, half * 0, half)


BUILDERS[Op.QuantizeToF16] = formula(_quantized)
BUILDERS[Op.ConvertUToF] = formula(np.asarray, reads=as_unsigned)
BUILDERS[Op.ConvertSToF] = formula(np.asarray, reads=as_signed)


@builds(Op.ConvertFToU, Op.ConvertFToS)
def _to_integer(operation: Operation) -> Run:
    letter = "i" if operation.instruction.op == Op.ConvertFToS else "u"
    dtype = np.dtype(f"{letter}{operation.kind.dtype.itemsize}")
    least, end = float(np.iinfo(dtype).min), float(np.iinfo(dtype).max + 1)

    def converted(whole: Array) -> Any:  # most GPUs saturate
        return np.fmin(np.fmax(whole, least), np.nextafter(end, 0)).astype(dtype) * (whole == whole)

    why = f"a float that is NaN or outside the range of {dtype.name}"
    hazards = {why: lambda whole: ~((whole >= least) & (whole < end))}
    build = formula(converted, hazards, reads=lambda array: np.trunc(array.astype(np.float64)))
    return build(operation)


@builds(Op.FConvert)
def _between_floats(operation: Operation) -> Run:
    dtype, decorations = operation.kind.dtype, operation.context.module.decorations
    (mode,) = decorations.get(operation.instruction.result, {}).get(Decoration.FPRoundingMode, (0,))

    def rounded(array: Array) -> Any:
        near = array.astype(dtype)
        if mode == _TOWARD_ZERO:
            is_past, goal = abs(near) > abs(array), 0.0
        else:
            is_past, goal = (near < array, np.inf) if mode == _UPWARD else (near > array, -np.inf)
        return np.where(is_past, np.nextafter(near, dtype.type(goal)), near)

    is_directed = mode in (_TOWARD_ZERO, _UPWARD, _DOWNWARD)
    return formula(rounded if is_directed else lambda array: array)(operation)


def recut(array: Array, dtype: np.dtype[Any]) -> Array:
    """The bits of a scalar or a vector as a vector of another type, lowest bits first."""
    by_lane = np.ascontiguousarray(array.reshape(-1, array.shape[-1]).T)
    return by_lane.view(dtype).T


def reinterpreted(value: Value, kind: Kind) -> Value:
    """The same bits as a scalar or a vector of another kind. Those that were defined still are."""
    data = recut(value.data, kind.dtype).reshape(*kind.shape, -1)
    if value.undefined is None:
        return Value(data)
    lanes, size = value.undefined.shape[-1], kind.dtype.itemsize
    by_byte = (value.undefined & ORIGIN_MASK).reshape(-1, lanes).repeat(value.data.itemsize, 0)
    origins = by_byte.reshape(-1, size, lanes).max(1)
    marks = partly_marked(origins, recut(loose_bits(value), np.dtype(f"u{size}")))
    return Value(data, marks.reshape(*kind.shape, lanes))


@builds(Op.Bitcast, Op.ConvertPtrToU, Op.ConvertUToPtr)
def _bitcast(operation: Operation) -> Run:
    kind, source = operation.kind, operation.kind_of(operation.inputs[0])
    if operation.instruction.op != Op.Bitcast:
        return formula(lambda array: array, reads=as_unsigned)(operation)
    dtype = kind.dtype
    if dtype.itemsize == source.dtype.itemsize:
        return lambda batch, value: Value(value.data.view(dtype), value.undefined)
    return lambda batch, value: reinterpreted(value, kind)


def in_16_bits(operation: Operation, run: Run) -> Run:
    """For a result with relaxed precision, on a device that takes the permission."""
    dtype = getattr(operation.kind, "dtype", None)
    if dtype is None or dtype.itemsize != 4 or dtype.kind not in "fiu":
        return run
    narrow = np.dtype(f"{dtype.kind}2")

    def run_relaxed(batch: Batch, *operands: Any) -> Value:
        value = run(batch, *operands)
        return Value(value.data.astype(narrow).astype(dtype), value.undefined)

    return run_relaxed
