"""Convolution, pooling, resizing and batch normalization of NHWC images, in float64.

An integer image gives integers of its type, rounded to the nearest with ties away from zero.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from gcrun.core.arguments import as_float32
from gcrun.core.dtypes import Array, QuantizationInfo, is_float
from gcrun.core.errors import GCError
from gcrun.core.options import ActivationLike
from gcrun.reference.matmul import activated
from gcrun.reference.values import qinfo_of


def _pair(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value, value]


def _margins(padding: Any, size: Any, dilation: Any = 1) -> list[list[int]]:
    """Before and after, for the rows and for the columns."""
    if not isinstance(padding, str):
        return [_pair(each) for each in _pair(padding)]
    totals = (np.array(_pair(size)) - 1) * _pair(dilation) * (padding.lower() == "same")
    return [[total // 2, total - total // 2] for total in totals]


def _padded(image: Array, margins: list[list[int]], value: float = 0) -> Array:
    return np.pad(image, [*[[0, 0]] * (image.ndim - 3), *margins, [0, 0]], constant_values=value)


def _taps(padded: Array, size: Any, stride: Any, dilation: Any = 1) -> Iterator[Array]:
    """For each place in a window, row by row, what every window has there."""
    axes = []
    for extent, length, step, gap in zip(
        padded.shape[-3:-1], *map(_pair, (size, stride, dilation)), strict=True
    ):
        room = extent - (length - 1) * gap
        if room < 1:
            raise GCError(f"a window of {size} does not fit a padded image of {padded.shape}")
        axes.append([slice(tap * gap, tap * gap + room, step) for tap in range(length)])
    return (padded[..., rows, columns, :] for rows, columns in itertools.product(*axes))


def _as_result(exact: Array, dtype: np.dtype[Any], zero: int = 0) -> Array:
    if is_float(dtype):
        return exact
    return np.asarray(np.trunc(exact + np.copysign(0.5, exact)) + zero).astype(dtype)


@np.errstate(all="ignore")
def conv2d(
    x: npt.ArrayLike,
    w: npt.ArrayLike,
    bias: npt.ArrayLike | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    activation: ActivationLike | None = None,
) -> Array:
    """The convolution of an NHWC image with OHWI weights."""
    image, weights = np.asarray(x), np.asarray(w).astype(np.float64)
    if image.ndim < 3 or weights.ndim != 4 or weights.shape[3] * groups != image.shape[-1]:
        raise GCError(f"cannot convolve {image.shape} with {weights.shape} in {groups} groups")
    filters, rows, columns, channels = weights.shape
    size = (rows, columns)
    padded = _padded(image.astype(np.float64), _margins(padding, size, dilation))
    by_tap = weights.reshape(groups, filters // groups, rows * columns, channels)
    sums: Any = 0
    for number, tap in enumerate(_taps(padded, size, stride, dilation)):
        pixels = tap.shape[:-1]
        grouped = tap.reshape(np.prod(pixels), groups, channels).swapaxes(0, 1)
        sums = sums + (grouped @ by_tap[:, :, number].mT).swapaxes(0, 1).reshape(*pixels, filters)
    if bias is not None:
        sums = sums + np.asarray(bias).astype(np.float64)
    return activated(sums, activation, image.dtype)


def _overhangs(image: Array, size: Any, stride: Any, margins: list[list[int]]) -> list[list[int]]:
    """What `ceil_mode` adds after the padding: a last window, if it starts in the image."""
    result = []
    for extent, length, step, (before, after) in zip(
        image.shape[-3:-1], _pair(size), _pair(stride), margins, strict=True
    ):
        room = before + extent + after - length
        more = -room % step
        result.append([0, more if room + more < before + extent else 0])
    return result


def max_pool2d(
    x: npt.ArrayLike, size: Any, *, stride: Any = None, padding: Any = 0, ceil_mode: bool = False
) -> Array:
    """The largest value of each window, in the image's type."""
    image, margins, stride = np.asarray(x), _margins(padding, size), stride or size
    padded = _padded(image.astype(np.float64), margins, -np.inf)
    if ceil_mode:
        padded = _padded(padded, _overhangs(image, size, stride, margins), -np.inf)
    largest: Any = -np.inf
    for tap in _taps(padded, size, stride):
        largest = np.maximum(largest, tap)
    return np.asarray(largest).astype(image.dtype)


@np.errstate(all="ignore")
def avg_pool2d(
    x: npt.ArrayLike,
    size: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    qinfo: QuantizationInfo | None = None,
) -> Array:
    """The mean of each window."""
    image, margins, stride = np.asarray(x), _margins(padding, size), stride or size
    zero = found.offset if (found := qinfo_of(x, qinfo)) else 0
    values = _padded(image.astype(np.float64) - zero, margins)
    counted = _padded(np.ones((*image.shape[-3:-1], 1)), margins, float(count_include_pad))
    if ceil_mode:
        overhangs = _overhangs(image, size, stride, margins)
        values, counted = _padded(values, overhangs), _padded(counted, overhangs)
    sums, counts = (np.asarray(sum(_taps(each, size, stride))) for each in (values, counted))
    return _as_result(sums / counts, image.dtype, zero)


@np.errstate(all="ignore")
def resize(
    x: npt.ArrayLike, size: Any, *, mode: str = "bilinear", align_corners: bool = False
) -> Array:
    """The image at another (height, width). The nearest modes keep its type."""
    image, mode = np.asarray(x), mode.lower().replace("_", "-")
    if mode not in ("bilinear", "nearest", "nearest-exact"):
        raise GCError(f"{mode!r} is not a mode of resize")
    result = image.astype(np.float64) if mode == "bilinear" else image
    for axis, new in zip((-3, -2), _pair(size), strict=True):
        old, index = image.shape[axis], np.arange(new)
        if mode != "bilinear":
            result = result.take((2 * index + (mode != "nearest")) * old // (2 * new), axis)
            continue
        centres = ((2 * index + 1) * old - new) / (2 * new)
        point = index * (old - 1) / max(new - 1, 1) if align_corners else centres.clip(0, old - 1)
        near, far = (result.take(each(point).astype(int), axis) for each in (np.floor, np.ceil))
        way = (point % 1).reshape(-1, *[1] * (-axis - 1))
        result = np.where(way == 0, near, near * (1 - way) + far * way)
    return _as_result(result, image.dtype) if mode == "bilinear" else result


@np.errstate(all="ignore")
def batch_norm(
    x: npt.ArrayLike,
    mean: npt.ArrayLike,
    variance: npt.ArrayLike,
    weight: npt.ArrayLike | None = None,
    bias: npt.ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    activation: ActivationLike | None = None,
) -> Array:
    """(x - mean) / sqrt(variance + eps) * weight + bias, for each channel of the last axis."""
    given = (x, mean, variance, 1 if weight is None else weight, 0 if bias is None else bias)
    values, centre, spread, gain, shift = (np.asarray(each).astype(np.float64) for each in given)
    result = (values - centre) / np.sqrt(spread + as_float32(eps, "eps")) * gain + shift
    return activated(result, activation, np.asarray(x).dtype)


@np.errstate(all="ignore")
def local_response_norm(
    x: npt.ArrayLike,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    norm_type: str = "cross_map",
) -> Array:
    """x / (k + alpha * m)^beta, where m is the mean square of a window around each element."""
    axes = {"cross_map": [-1], "in_map_1d": [-2], "in_map_2d": [-3, -2]}.get(norm_type.lower())
    if axes is None:
        raise GCError(f"{norm_type!r} is not a norm_type")
    values = np.asarray(x).astype(np.float64)
    means = values * values
    for axis in axes:
        means = np.apply_along_axis(np.convolve, axis, means, np.full(size, 1 / size))
        means = means.take(range(size // 2, size // 2 + values.shape[axis]), axis)
    scale = as_float32(k, "k") + as_float32(alpha, "alpha") * means
    return np.asarray(values / scale ** as_float32(beta, "beta"))
