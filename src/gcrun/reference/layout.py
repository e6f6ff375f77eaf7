"""Operators that move elements. In a re-layout, a vector counts as one row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from gcrun.core.arguments import as_int
from gcrun.core.dtypes import Array, QuantizationInfo
from gcrun.core.errors import GCError
from gcrun.reference.values import as_element, qinfo_of, requantized


def interleave_blocked(
    x: npt.ArrayLike, int_by: int, block: int, *, transposed: bool = False, crop: bool = False
) -> Array:
    """Each band of `int_by` x `block` tiles as one row: tile after tile, each row by row.

    With `crop` the result has ACL's shape, which can be too small for all of the input.
    """
    int_by, block = as_int(int_by, "int_by", 1), as_int(block, "block", 1)
    source = np.atleast_2d(np.asarray(x))
    *batch, rows, columns = (matrix := transpose(source) if transposed else source).shape
    bands, tiles = -(-rows // int_by), -(-columns // block)
    tiled = _resized(matrix, bands * int_by, tiles * block)
    tiled = tiled.reshape(*batch, bands, int_by, tiles, block).swapaxes(-3, -2)
    result = tiled.reshape(*batch, bands, tiles * int_by * block)
    if crop:
        return _resized(result, -(-source.shape[-2] // int_by), source.shape[-1] * int_by)
    return result


def interleave4x4(x: npt.ArrayLike) -> Array:
    """Every four rows as one, column by column."""
    return interleave_blocked(x, 4, 1)


def transpose1xw(x: npt.ArrayLike) -> Array:
    """The transpose of a matrix whose elements are 16-byte pieces of rows."""
    source = np.atleast_2d(np.asarray(x))
    *batch, rows, columns = source.shape
    width = 16 // source.itemsize
    pieces = -(-columns // width)
    split = _resized(source, rows, pieces * width).reshape(*batch, rows, pieces, width)
    return split.swapaxes(-3, -2).reshape(*batch, pieces, rows * width)


def transpose(x: npt.ArrayLike) -> Array:
    """The last two dimensions swapped."""
    return np.atleast_2d(np.asarray(x)).swapaxes(-1, -2).copy()


def reshape(x: npt.ArrayLike, shape: int | Sequence[int]) -> Array:
    """The same elements in the same order, in another shape."""
    try:
        return np.array(x).reshape(shape)
    except ValueError as error:
        raise GCError(str(error)) from None


def permute(x: npt.ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """The dimensions in the order of `axes`, or else reversed."""
    return np.transpose(np.asarray(x), axes).copy()


def broadcast_to(x: npt.ArrayLike, shape: int | Sequence[int]) -> Array:
    """`x` repeated to fill `shape`."""
    return np.broadcast_to(np.asarray(x), shape).copy()


def concat(xs: Sequence[npt.ArrayLike], axis: int | None = 0) -> Array:
    """The arrays joined along `axis`. Quantized tensors take the quantization of the first."""
    qinfo = qinfo_of(xs[0], None)
    return np.concatenate([requantized(x, None, qinfo) for x in xs], axis)


def take(x: npt.ArrayLike, indices: npt.ArrayLike, axis: int | None = 0) -> Array:
    """The slices along `axis` that `indices` names; zeros for an index that is out of range."""
    source, axis = (np.ravel(x), 0) if axis is None else (np.asarray(x), axis)
    picks, extent = np.asarray(indices), source.shape[axis]
    inside = (picks >= -extent) & (picks < extent)
    zeros = np.zeros_like(source, shape=np.take(source, [0][:extent], axis).shape)
    picks = np.where(inside, picks.astype(np.int64) % max(extent, 1), extent)
    return np.asarray(np.take(np.concatenate([source, zeros], axis), picks, axis))


def pad(
    x: npt.ArrayLike, widths: Any, value: float = 0, *, qinfo: QuantizationInfo | None = None
) -> Array:
    """`x` with a border of `value`, which is a real value if `x` is quantized."""
    source = np.asarray(x)
    border = as_element(value, source.dtype, qinfo_of(x, qinfo))
    return np.pad(source, widths, constant_values=border) if source.ndim else source.copy()


def _resized(matrices: Array, rows: int, columns: int) -> Array:
    """Matrices cut or extended with zeros to the given size."""
    kept = matrices[..., :rows, :columns]
    result = np.zeros((*matrices.shape[:-2], rows, columns), matrices.dtype)
    result[..., : kept.shape[-2], : kept.shape[-1]] = kept
    return result
