"""Per-element bounds on the rounding errors of sums, softmax and norms.

Each takes the arguments of its operator, and holds for sums kept in F32, in any order. `depth` is
the most additions that any one term goes through. By default it is that of a plain loop, and a
kernel that sums in a tree can be held to its own. Compare against a float64 reference.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gcrun import reference
from gcrun.core.arguments import as_float32, as_int
from gcrun.core.axes import Axes, as_axes, normalized_axes
from gcrun.core.dtypes import Array, is_float
from gcrun.testing.validation.arrays import numeric
from gcrun.testing.validation.gemm_bound import UNIT_ROUNDOFF
from gcrun.testing.validation.tolerances import AbsoluteTolerance, BoundTolerance, Tolerance

_OWN_DEPTH = 320  # 256 batches in turn, and the trees below and above them
_FLUSHED = 2.0**-126  # a GPU may take anything smaller for zero
# In unit roundoffs, which are half a unit in the last place. Vulkan allows a quotient 2.5 units, a
# reciprocal root 2, and exp(d) 3 + 2|d|, to which forming d adds another |d|.
_QUOTIENT, _ROOT, _EXP, _EXP_SLOPE = 5, 4, 6, 6


@np.errstate(all="ignore")
def sum_tolerance(
    x: object,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    depth: int | None = None,
    out: object = None,
) -> BoundTolerance:
    """How far `ops.sum` can be from the truth. Small whole numbers must add up exactly."""
    values = _reals(x, "x")
    axes = as_axes(axis, values.shape)
    error = _sum_error(values, axes, depth)
    return BoundTolerance(error if keepdims else error.squeeze(axes), ulps=1)


@np.errstate(all="ignore")
def mean_tolerance(
    x: object,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    depth: int | None = None,
    out: object = None,
) -> BoundTolerance:
    """How far `ops.mean` can be from the truth, as a sum that is then divided."""
    values = _reals(x, "x")
    axes = as_axes(axis, values.shape)
    quotient = _QUOTIENT * UNIT_ROUNDOFF * np.abs(values.sum(axes, keepdims=True))
    error = np.asarray((_sum_error(values, axes, depth) + quotient) / _count(values, axes))
    return BoundTolerance(error if keepdims else error.squeeze(axes), ulps=1)


@np.errstate(all="ignore")
def softmax_tolerance(
    x: object, axis: Axes = -1, *, beta: float = 1.0, depth: int | None = None, out: object = None
) -> BoundTolerance:
    """How far `ops.softmax` can be from the truth, as a share of each result."""
    factor = as_float32(beta, "beta")
    values = _reals(x, "x") * factor
    axes = as_axes(axis, values.shape)
    shares = reference.softmax(values, axis=axes)
    gaps = values.max(axes, keepdims=True, initial=-np.inf) - values
    scaling = 0 if abs(math.frexp(factor)[0]) == 0.5 else np.abs(values)
    powers = np.where(shares > 0, _EXP + _EXP_SLOPE * gaps + scaling, 0)
    # Twice, since a sum that began before the largest value was known is scaled afterwards.
    total = _depth(values, axes, depth) + 2 * (shares * powers).sum(axes, keepdims=True)
    return BoundTolerance(shares * (powers + total + _QUOTIENT) * UNIT_ROUNDOFF + _FLUSHED, ulps=1)


@np.errstate(all="ignore")
def layer_norm_tolerance(
    x: object,
    weight: object = None,
    bias: object = None,
    *,
    eps: float = 1e-5,
    depth: int | None = None,
    out: object = None,
) -> BoundTolerance:
    """How far `ops.layer_norm` can be from the truth, if it squares distances from a mean."""
    values, axes, gain = _norm_arguments(x, weight, bias)
    centred = values - reference.mean(values, axis=axes, keepdims=True)
    deviation = _root_mean_square(centred, axes, eps)
    size, additions = np.abs(centred) / deviation, _depth(values, axes, depth)
    magnitude = reference.mean(np.abs(values), axis=axes, keepdims=True)
    shift = (additions + _QUOTIENT) * UNIT_ROUNDOFF * magnitude / deviation  # of the mean
    error = gain * (shift * (1 + size) + size * _scale_error(additions))
    return BoundTolerance(error + _FLUSHED, ulps=1)


@np.errstate(all="ignore")
def rms_norm_tolerance(
    x: object,
    weight: object = None,
    *,
    eps: float = 1e-6,
    depth: int | None = None,
    out: object = None,
) -> BoundTolerance:
    """How far `ops.rms_norm` can be from the truth, as a share of each result."""
    values, axes, gain = _norm_arguments(x, weight)
    size = np.abs(values) / _root_mean_square(values, axes, eps)
    error = gain * size * _scale_error(_depth(values, axes, depth))
    return BoundTolerance(error + _FLUSHED, ulps=1)


def operator_tolerance(op: str, x: object, *others: object, **options: Any) -> Tolerance:
    """What gcrun's own operator of this name is held to. It sums in trees of a bounded depth."""
    bounds: dict[str, Callable[..., Tolerance]] = {
        "sum": sum_tolerance,
        "mean": mean_tolerance,
        "softmax": softmax_tolerance,
        "layer_norm": layer_norm_tolerance,
        "rms_norm": rms_norm_tolerance,
    }
    if op not in bounds or (op == "sum" and not is_float(numeric(x, "x").dtype)):
        return AbsoluteTolerance(0)
    return bounds[op](x, *others, **options, depth=_OWN_DEPTH)


def _reals(value: object, what: str) -> Array:
    return numeric(value, what).astype(np.float64)


def _count(values: Array, axes: tuple[int, ...]) -> int:
    return math.prod(values.shape[axis] for axis in axes)


def _depth(values: Array, axes: tuple[int, ...], depth: int | None) -> int:
    most = max(_count(values, axes) - 1, 0)
    return most if depth is None else min(most, as_int(depth, "depth", 0))


def _sum_error(values: Array, axes: tuple[int, ...], depth: int | None) -> Array:
    """No partial sum is larger than that of all the terms of one sign, but for its own error."""
    sizes = np.abs(values).sum(axes, keepdims=True)
    one_sign = (sizes + np.abs(values.sum(axes, keepdims=True))) / 2
    share = _depth(values, axes, depth) * UNIT_ROUNDOFF
    error = share * sizes
    if depth is None:
        error = share * np.minimum(sizes, one_sign + error)
    is_exact = (values == np.rint(values)).all(axes, keepdims=True) & (one_sign <= 2**24)
    return np.where(is_exact, 0, error + _count(values, axes) * _FLUSHED)


def _norm_arguments(
    x: object, weight: object, bias: object = None
) -> tuple[Array, tuple[int, ...], Array]:
    """The values, the axes of a row, and the size of the weight."""
    values = _reals(x, "x")
    shapes = (numeric(p, "a weight or bias").shape for p in (weight, bias) if p is not None)
    axes = normalized_axes(values.shape, *shapes)
    return values, axes, np.abs(_reals(1 if weight is None else weight, "weight"))


def _root_mean_square(values: Array, axes: tuple[int, ...], eps: float) -> Array:
    squares = reference.mean(values * values, axis=axes, keepdims=True)
    return np.asarray(np.sqrt(squares + as_float32(eps, "eps")))


def _scale_error(additions: int) -> float:
    """A root halves the relative error of its argument. A root and a quotient may follow it."""
    return ((additions + _QUOTIENT + 4) / 2 + _ROOT + 2 * _QUOTIENT + 3) * UNIT_ROUNDOFF
