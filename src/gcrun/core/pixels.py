"""Between a caller's array of pixels and the bytes of a format.

An array of the format's own type holds what is stored. Any other holds what a shader sees, where
8- and 16-bit integers stand for 0 to 1 (or -1 to 1) if the shader sees floats.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.core.formats import Format, as_format

_OPAQUE_BLACK = np.array([0, 0, 0, 1])
_LARGEST_HALF = 65504
_TEXELS_AT_ONCE = 1 << 14  # so that the wide numbers in between stay in the cache


def channels_of(format: Format) -> list[int]:
    """The place in (r, g, b, a) of each of an array's channels."""
    return sorted(format.places) if format.is_packed else format.places


def array_dtype(format: Format) -> np.dtype[Any]:
    """The type of array that holds a format's pixels exactly."""
    return format.shader_dtype if format.is_packed else format.dtype


def own_format(dtype: np.dtype[Any], channels: int, seen: np.dtype[Any] | None = None) -> Format:
    """The format for such an array. `seen` is the type that a shader reads from it."""
    letters, bits = {1: "r", 2: "rg"}.get(channels, "rgba"), min(8 * dtype.itemsize, 32)
    if seen is None:
        seen = np.dtype(f"{dtype.kind}4" if dtype.kind in "iu" and bits == 32 else "f4")
    if seen.kind != "f":
        return as_format(f"{letters}{64 if seen.itemsize == 8 else bits}{seen.kind.strip('i')}i")
    if _is_normalized(dtype):
        return as_format(f"{letters}{bits}{'_snorm' * (dtype.kind == 'i')}")
    return as_format(f"{letters}{16 if dtype == np.float16 else 32}f")


def _is_normalized(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2


def _scale(dtype: np.dtype[Any], format: Format) -> int:
    """The number in an array of `dtype` that a shader sees as 1."""
    is_fraction = _is_normalized(dtype) and not format.numeric.endswith(("int", "scaled"))
    return int(np.iinfo(dtype).max) if is_fraction else 1


def _is_stored(dtype: np.dtype[Any], channels: int, format: Format) -> bool:
    return dtype.newbyteorder("=") == format.dtype and (channels == 1 or not format.is_packed)


def to_bytes(pixels: Array, format: Format, what: str, *, clamp: bool = False) -> Array:
    """From (..., channels). A value that does not fit is refused, unless `clamp` is set."""
    places, count = channels_of(format), pixels.shape[-1]
    is_stored = _is_stored(pixels.dtype, count, format)
    if (
        count != len(places)
        and (count, len(places)) != (3, 4)
        and not (is_stored and format.is_packed)
    ):
        raise GCError(f"{what} has {count} channels, and the format {format} has {len(places)}")
    if is_stored:
        if count == 3 and len(places) == 4:
            alpha = format.encode(_OPAQUE_BLACK).view(format.dtype)[3]
            pixels = np.dstack([pixels.reshape(1, -1, 3), np.full(pixels.size // 3, alpha)])
        return np.ascontiguousarray(pixels, format.dtype).reshape(-1).view(np.uint8)
    is_integer = format.shader_dtype.kind != "f"
    if not np.can_cast(pixels.dtype, np.float64) or (is_integer and pixels.dtype.kind not in "biu"):
        raise GCError(f"{what} holds {pixels.dtype}, which does not convert to the format {format}")
    wide = np.uint64 if pixels.dtype.kind == "u" else np.int64
    scale, rows = _scale(pixels.dtype, format), pixels.reshape(-1, count)
    data = np.empty((len(rows), format.size), np.uint8)
    for part in _parts(len(rows)):
        values = np.empty((len(rows[part]), 4), wide if is_integer else np.float64)
        values[...] = _OPAQUE_BLACK
        values[:, places[:count]] = rows[part] if scale == 1 else np.maximum(rows[part] / scale, -1)
        if not clamp:
            _check_range(values, format, what)
        data[part] = format.encode(values)
    return data.reshape(-1)


def _parts(texels: int) -> Iterator[slice]:
    return (slice(start, start + _TEXELS_AT_ONCE) for start in range(0, texels, _TEXELS_AT_ONCE))


def _check_range(values: Array, format: Format, what: str) -> None:
    low, high = format.value_range
    lost = (values < low) | (values > high)
    if not format.numeric.endswith("float"):
        lost |= np.isnan(values)
    elif (bits := format.fields[0][1]) < 64:
        largest = np.finfo(np.float32).max if bits == 32 else _LARGEST_HALF
        lost |= np.isfinite(values) & (np.abs(values) > largest)
    if lost.any():
        advice = ". Scale it to that range, or pass uint8" if format.numeric == "unorm" else ""
        bounds = "" if high[0] == np.inf else f", whose range is {low[0]:g} to {high[0]:g},"
        raise GCError(
            f"{what} holds {values[lost][0]:g}, which the format {format}{bounds} cannot{advice}"
        )


def check_holds(dtype: np.dtype[Any], channels: int, format: Format, what: str) -> None:
    """Refuse a type of array that a shader's results would not survive in."""
    if dtype.kind == "f" or _is_stored(dtype, channels, format) or _scale(dtype, format) > 1:
        return
    low, high = format.value_range
    is_whole = dtype.kind in "iu" and format.numeric.endswith(("int", "scaled"))
    if not (is_whole and np.iinfo(dtype).min <= low.min() and high.max() <= np.iinfo(dtype).max):
        raise GCError(
            f"{what} in the format {format}, which an array of {dtype} cannot hold; pass one of "
            f"{array_dtype(format)}"
        )


def from_bytes(data: Array, format: Format, dtype: np.dtype[Any], channels: int) -> Array:
    """The reverse of `to_bytes`, as (texels, channels)."""
    texels = data.reshape(-1, format.size)
    if _is_stored(dtype, channels, format):
        return texels.view(format.dtype)[:, :channels]
    pixels, scale = np.empty((len(texels), channels), dtype), _scale(dtype, format)
    for part in _parts(len(texels)):
        values = format.decode(texels[part])[:, channels_of(format)[:channels]]
        if scale > 1:
            values = np.rint(np.clip(np.nan_to_num(values), -(dtype.kind == "i"), 1) * scale)
        with np.errstate(over="ignore"):
            pixels[part] = values
    return pixels
