"""Reductions, softmax and norms. What is summed in floats comes back in float64."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from gcrun.core.axes import Axes, as_axes, normalized_axes
from gcrun.core.dtypes import Array, QuantizationInfo
from gcrun.reference.values import dequantize, qinfo_of, quantize


@np.errstate(all="ignore")
def sum(
    x: npt.ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    qinfo: QuantizationInfo | None = None,
) -> Array:
    """Plain integers give 32 bits of their own sign, and wrap."""
    values, axes = np.asarray(x), as_axes(axis, np.shape(x))
    if values.dtype.kind in "iu" and qinfo_of(x, qinfo) is None:
        return np.asarray(values.sum(axes, f"{values.dtype.kind}4", keepdims=keepdims))
    return np.asarray(_reals(x, qinfo).sum(axes, keepdims=keepdims))


@np.errstate(all="ignore")
def mean(
    x: npt.ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    qinfo: QuantizationInfo | None = None,
) -> Array:
    """A quantized mean keeps the quantization of `x`."""
    result = _mean(_reals(x, qinfo), as_axes(axis, np.shape(x)), keepdims)
    scale = qinfo_of(x, qinfo)
    return result if scale is None else quantize(result, scale, np.asarray(x).dtype)


@np.errstate(all="ignore")
def max(x: npt.ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return np.asarray(np.asarray(x).max(as_axes(axis, np.shape(x)), keepdims=keepdims))


@np.errstate(all="ignore")
def min(x: npt.ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return np.asarray(np.asarray(x).min(as_axes(axis, np.shape(x)), keepdims=keepdims))


def argmax(x: npt.ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The first of the largest, or the first NaN. Several axes count as one, flattened."""
    values, axes = np.asarray(x).astype(np.float64), as_axes(axis, np.shape(x))
    rank = values.ndim - len(axes)
    moved = np.moveaxis(values, axes, range(rank, values.ndim))
    found = moved.reshape(*moved.shape[:rank], int(np.prod(moved.shape[rank:]))).argmax(-1)
    return np.asarray(np.expand_dims(found, axes) if keepdims else found, np.int32)


def argmin(x: npt.ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return argmax(-np.asarray(x).astype(np.float64), axis=axis, keepdims=keepdims)


@np.errstate(all="ignore")
def softmax(
    x: npt.ArrayLike, axis: Axes = -1, *, beta: float = 1.0, qinfo: QuantizationInfo | None = None
) -> Array:
    """A quantized result counts in steps of 1/256, from the lowest value of its type."""
    values, axes = _reals(x, qinfo) * float(np.float32(beta)), as_axes(axis, np.shape(x))
    powers = np.exp(values - values.max(axes, keepdims=True, initial=-np.inf))
    shares = np.asarray(powers / powers.sum(axes, keepdims=True))
    if qinfo_of(x, qinfo) is None:
        return shares
    dtype = np.asarray(x).dtype
    return quantize(shares, QuantizationInfo(1 / 256, np.iinfo(dtype).min), dtype)


@np.errstate(all="ignore")
def layer_norm(
    x: npt.ArrayLike,
    weight: npt.ArrayLike | None = None,
    bias: npt.ArrayLike | None = None,
    *,
    eps: float = 1e-5,
) -> Array:
    values, axes = _reals(x), _axes_of(x, weight, bias)
    scaled = _scaled(values - _mean(values, axes), axes, weight, eps)
    return scaled if bias is None else np.asarray(scaled + _reals(bias))


@np.errstate(all="ignore")
def rms_norm(x: npt.ArrayLike, weight: npt.ArrayLike | None = None, *, eps: float = 1e-6) -> Array:
    return _scaled(_reals(x), _axes_of(x, weight), weight, eps)


def _reals(x: npt.ArrayLike, given: QuantizationInfo | None = None) -> Array:
    qinfo = qinfo_of(x, given)
    return (np.asarray(x) if qinfo is None else dequantize(x, qinfo)).astype(np.float64)


def _mean(values: Array, axes: tuple[int, ...], keepdims: bool = True) -> Array:
    """NumPy's own warns of an empty axis."""
    count = np.prod([values.shape[axis] for axis in axes])
    return np.asarray(values.sum(axes, keepdims=keepdims) / count)


def _axes_of(x: Any, *parameters: Any) -> tuple[int, ...]:
    return normalized_axes(np.shape(x), *(np.shape(p) for p in parameters if p is not None))


def _scaled(values: Array, axes: tuple[int, ...], weight: Any, eps: float) -> Array:
    scaled = values / np.sqrt(_mean(values * values, axes) + eps)
    return np.asarray(scaled if weight is None else scaled * _reals(weight))
