"""The per-element bound on the rounding error of a matrix product."""

from __future__ import annotations

import itertools

import numpy as np

from gcrun.core.arguments import as_float32
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.testing.arrays import numeric
from gcrun.testing.tolerances import BoundTolerance

_UNIT_ROUNDOFF = 2.0**-24


def gemm_tolerance(
    a: object,
    b: object,
    c: object = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
    matrix_units: bool | None = None,
) -> BoundTolerance:
    """How far `alpha * a @ b + beta * c`, summed in F32 in any order, can be from the true value.

    That is (K + 2) * 2^-24 * (|alpha| * |a| @ |b| + |beta * c|), plus one unit in the last place
    of the result. Matrix units truncate their sums and get twice the first term; `matrix_units`
    defaults to true for F16 inputs. Compare against a float64 product.
    """
    left, right = _matrix(a, "a", transpose_a), _matrix(b, "b", transpose_b)
    alpha, beta = abs(as_float32(alpha, "alpha")), abs(as_float32(beta, "beta"))
    addend = numeric(0 if c is None or beta == 0 else c, "c")
    (m, k), n = left.shape[-2:], right.shape[-1]
    if k != right.shape[-2]:
        raise GCError(f"a has {k} columns but b has {right.shape[-2]} rows")
    try:
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        addend = np.broadcast_to(addend, (*batch, m, n))
    except ValueError:
        shapes = f"a {left.shape}, b {right.shape} and c {addend.shape}"
        raise GCError(f"{shapes} do not make a matrix product") from None
    left, right = np.broadcast_to(left, (*batch, m, k)), np.broadcast_to(right, (*batch, k, n))

    truncates = left.dtype.type is np.float16 if matrix_units is None else matrix_units
    scale = (k + 2) * _UNIT_ROUNDOFF * (2 if truncates else 1)
    bound = np.empty((*batch, m, n), np.float32)
    side = min(1024, max(128, int(bound.size**0.5) // 5))  # keeps the float64 tiles small
    with np.errstate(all="ignore"):
        for index, rows, columns in itertools.product(
            np.ndindex(batch), _tiles(m, side), _tiles(n, side)
        ):
            tile = beta * _magnitudes(addend[index][rows, columns])
            for depth in _tiles(k, side):
                piece = _magnitudes(left[index][rows, depth])
                tile += alpha * (piece @ _magnitudes(right[index][depth, columns]))
            bound[index][rows, columns] = scale * tile
    return BoundTolerance(bound, ulps=1)


def _matrix(value: object, what: str, transposed: bool) -> Array:
    array = numeric(value, what)
    if array.ndim < 2:
        raise GCError(f"{what} must have at least 2 dimensions, not the shape {array.shape}")
    return array.swapaxes(-1, -2) if transposed else array


def _tiles(extent: int, side: int) -> list[slice]:
    return [slice(start, start + side) for start in range(0, extent, side)]


def _magnitudes(values: Array) -> Array:
    magnitudes: Array = np.abs(values, dtype=np.float64)
    return magnitudes
