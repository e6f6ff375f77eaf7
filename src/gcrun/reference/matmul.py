"""Matrix products, in floating point and in 8 bits."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from gcrun.core.arguments import as_float32
from gcrun.core.dtypes import Array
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
) -> Array:
    """activation(alpha * a @ b + beta * c) in float64. With beta = 0, c is not read."""
    left, right = np.asarray(a), np.asarray(b)
    result = as_float32(alpha, "alpha") * _product(
        left.mT if transpose_a else left, right.mT if transpose_b else right
    )
    if c is not None and beta != 0:
        result = result + as_float32(beta, "beta") * np.asarray(c).astype(np.float64)
    if activation is None:
        return result
    chosen, stored = as_activation(activation), np.result_type(left.dtype, np.float16).type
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
) -> Array:
    """(a + a_offset) @ (b + b_offset) + bias in int32, or through the stage in the type of `a`.

    An offset of None is minus a quantized GCTensor's zero point, and otherwise 0.
    """
    left, right = np.asarray(a), np.asarray(b)
    # Products of raw bytes add up exactly in float64, whatever the offsets are.
    sums = _product(left, right).astype(np.int64)
    a_offset, b_offset = _offset(a, a_offset), _offset(b, b_offset)
    sums += b_offset * (left.astype(np.int64) + a_offset).sum(axis=-1, keepdims=True)
    sums += a_offset * right.astype(np.int64).sum(axis=-2, keepdims=True)
    if bias is not None:
        sums += np.asarray(bias).astype(np.int64)
    result = to_integer_type(sums, _S32, ConvertPolicy.WRAP)
    return result if output_stage is None else _fixed_point(result, output_stage, left.dtype)


def _product(left: Array, right: Array) -> Array:
    try:
        return np.asarray(left.astype(np.float64) @ right.astype(np.float64))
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
