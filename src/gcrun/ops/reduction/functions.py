"""Reductions, softmax and norms, as functions.

`axis` is a dimension, a tuple of them, or None for all. Floats are summed in F32, whatever their
type, and each result is rounded once.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gcrun.core.arguments import as_float32, as_int
from gcrun.core.axes import Axes
from gcrun.core.errors import GCError
from gcrun.core.variables import derived
from gcrun.ops.operator import Output, TensorLike, call_by_signature
from gcrun.ops.plan import NO_NUMBERS
from gcrun.ops.reduction import operations
from gcrun.runtime.tensor import GCTensor


def sum(
    x: TensorLike, axis: Axes = None, *, keepdims: bool = False, out: Output = None
) -> GCTensor:
    """The sum. Plain integers give S32 or U32 and wrap, and quantized values give F32."""
    return _fold(operations.Sum, x, axis, keepdims, out)


def mean(
    x: TensorLike, axis: Axes = None, *, keepdims: bool = False, out: Output = None
) -> GCTensor:
    """The mean, which is NaN along an empty axis. Plain integers give F32."""
    return _fold(operations.Mean, x, axis, keepdims, out)


def max(
    x: TensorLike, axis: Axes = None, *, keepdims: bool = False, out: Output = None
) -> GCTensor:
    """The largest element, or NaN if there is one."""
    return _fold(operations.Max, x, axis, keepdims, out)


def min(
    x: TensorLike, axis: Axes = None, *, keepdims: bool = False, out: Output = None
) -> GCTensor:
    """The smallest element, or NaN if there is one."""
    return _fold(operations.Min, x, axis, keepdims, out)


def argmax(
    x: TensorLike, axis: Axes = None, *, keepdims: bool = False, out: Output = None
) -> GCTensor:
    """Where the first NaN is, else the first of the largest, in S32. Several axes count as one."""
    return _fold(operations.ArgMax, x, axis, keepdims, out)


def argmin(
    x: TensorLike, axis: Axes = None, *, keepdims: bool = False, out: Output = None
) -> GCTensor:
    """As `argmax`, for the smallest."""
    return _fold(operations.ArgMin, x, axis, keepdims, out)


def softmax(x: TensorLike, axis: Axes = -1, *, beta: float = 1.0, out: Output = None) -> GCTensor:
    """exp(beta * x), divided by its sum along `axis`. An element of -inf gives 0."""
    numbers = NO_NUMBERS if type(beta) is float and beta == 1 else {"beta": checked_beta(beta)}
    return call_by_signature(operations.Softmax, (as_option(axis),), numbers, [x], out)


def layer_norm(
    x: TensorLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    eps: float = 1e-5,
    out: Output = None,
) -> GCTensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias.

    The statistics are over the last dimension, or over as many as the weight and the bias have.
    """
    return _norm(x, weight, bias, eps, out, is_centred=True)


def rms_norm(
    x: TensorLike, weight: TensorLike | None = None, *, eps: float = 1e-6, out: Output = None
) -> GCTensor:
    """x / sqrt(mean(x^2) + eps) * weight, over the last dimension or as many as the weight has."""
    return _norm(x, weight, None, eps, out, is_centred=False)


def as_option(axis: Any) -> int | tuple[int, ...] | None:
    """`axis` in a form that plans can be kept by, under which True is not 1."""
    if axis is None or type(axis) is int:
        return axis
    return tuple(as_int(n, "an axis") for n in (axis if isinstance(axis, tuple | list) else [axis]))


def fold_options(axis: Axes, keepdims: object) -> tuple[int | tuple[int, ...] | None, bool]:
    if not isinstance(keepdims, int | np.bool_):
        raise GCError(f"keepdims must be True or False, not {keepdims!r}")
    return as_option(axis), bool(keepdims)


def checked_beta(beta: Any) -> Any:
    return derived(lambda value: _finite(value, "beta"), beta)


def checked_eps(eps: Any) -> Any:
    return derived(lambda value: _finite(value, "eps", 0), eps)


def _finite(value: object, name: str, least: float = -math.inf) -> float:
    number = as_float32(value, name)
    if not (math.isfinite(number) and number >= least):
        raise GCError(f"{name} must be finite{' and not negative' * (least == 0)}, not {value!r}")
    return number


def _fold(
    kind: type[operations.Fold], x: TensorLike, axis: Axes, keepdims: bool, out: Output
) -> GCTensor:
    return call_by_signature(kind, fold_options(axis, keepdims), NO_NUMBERS, [x], out)


def _norm(x: Any, weight: Any, bias: Any, eps: float, out: Output, is_centred: bool) -> GCTensor:
    inputs = [x, *(each for each in (weight, bias) if each is not None)]
    options = (None, is_centred, weight is not None)
    return call_by_signature(operations.Norm, options, {"eps": checked_eps(eps)}, inputs, out)
