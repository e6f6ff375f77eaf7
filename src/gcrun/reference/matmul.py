"""Matrix products, in floating point and in 8 bits."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from gcrun.core.arguments import as_float32
from gcrun.core.dtypes import Array, DataTypeLike, as_data_type, is_float
from gcrun.core.errors import GCError
from gcrun.core.options import (
    Activation,
    ActivationLike,
    ConvertPolicy,
    FixedPointStage,
    as_activation,
)
from gcrun.reference import activations
from gcrun.reference.values import qinfo_of, to_integer_type

_S32 = np.dtype(np.int32)


@np.errstate(all="ignore")
def gemm(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    c: npt.ArrayLike | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: ActivationLike | None = None,
    out_type: DataTypeLike | None = None,
) -> Array:
    """activation(alpha * a @ b + beta * c) in float64. With beta = 0, c is not read."""
    left, right = _matrix(a, transpose_a), _matrix(b, transpose_b)
    result = as_float32(alpha, "alpha") * _product(left, right, np.float64)
    if c is not None and beta != 0:
        result = result + as_float32(beta, "beta") * np.asarray(c).astype(np.float64)
    return activated(
        result, activation, left.dtype if out_type is None else as_data_type(out_type).dtype
    )


def activated(result: Array, activation: ActivationLike | None, dtype: np.dtype[Any]) -> Array:
    """A float64 result after its activation, whose parameters are first rounded to its type."""
    if activation is None:
        return result
    chosen = as_activation(activation)
    stored = (dtype if is_float(dtype) else np.result_type(dtype, np.float16)).type
    rounded = Activation(chosen.function, float(stored(chosen.a)), float(stored(chosen.b)))
    return activations.activation(result, rounded)


def gemmlowp(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    a_offset: int | None = None,
    b_offset: int | None = None,
    bias: npt.ArrayLike | None = None,
    output_stage: FixedPointStage | None = None,
    transpose_b: bool = False,
) -> Array:
    """(a + a_offset) @ (b + b_offset) + bias in int32, or through the stage in the type of `a`.

    An offset of None is minus a quantized GCTensor's zero point, and otherwise 0.
    """
    left, right = np.asarray(a), _matrix(b, transpose_b)
    x = left.astype(np.int64) + _offset(a, a_offset)
    y = right.astype(np.int64) + _offset(b, b_offset)
    # float64 is far faster, and is exact as long as no sum can pass 2^53.
    largest = int(np.abs(x).max(initial=0)) * int(np.abs(y).max(initial=0)) * x.shape[-1]
    sums = _product(x, y, np.float64 if largest < 2**53 else np.int64).astype(np.int64)
    if bias is not None:
        sums = sums + np.asarray(bias).astype(np.int64)
    result = to_integer_type(sums, _S32, ConvertPolicy.WRAP)
    return result if output_stage is None else _fixed_point(result, output_stage, left.dtype)


def _matrix(operand: npt.ArrayLike, transposed: bool) -> Array:
    array = np.asarray(operand)
    return array.mT if transposed and array.ndim > 1 else array


def _product(left: Array, right: Array, working: npt.DTypeLike) -> Array:
    try:
        return np.asarray(left.astype(working) @ right.astype(working))
    except ValueError:
        raise GCError(f"cannot multiply matrices of {left.shape} and {right.shape}") from None


def _offset(operand: object, given: int | None) -> int:
    if given is not None:
        return int(given)
    qinfo = qinfo_of(operand, None)
    return -qinfo.offset if qinfo else 0


def _fixed_point(sums: Array, stage: FixedPointStage, dtype: np.dtype[Any]) -> Array:
    shift = np.asarray(stage.shift, np.int64)
    up, down = np.maximum(-shift, 0), np.maximum(shift, 0)
    raised = to_integer_type(sums.astype(np.int64) << up, _S32).astype(np.int64)
    scaled = (raised * np.asarray(stage.multiplier, np.int64) + 2**30) >> 31
    lowered = np.sign(scaled) * ((np.abs(scaled) + ((1 << down) >> 1)) >> down)
    result = lowered + stage.offset
    if stage.bounds is not None:
        result = np.clip(result, *stage.bounds)
    return to_integer_type(result, dtype)
