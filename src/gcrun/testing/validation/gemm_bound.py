"""The per-element bound on the rounding error of a matrix product."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from gcrun import reference
from gcrun.core.arguments import as_float32
from gcrun.core.dtypes import Array, DataTypeLike, as_data_type
from gcrun.core.errors import GCError
from gcrun.core.options import Activation, ActivationLike, as_activation
from gcrun.testing.validation.arrays import is_float, numeric
from gcrun.testing.validation.tolerances import BoundTolerance, last_place

UNIT_ROUNDOFF = 2.0**-24
_EXACT = ("identity", "abs", "relu", "bounded_relu", "lu_bounded_relu", "leaky_relu")


def gemm_tolerance(
    a: object,
    b: object,
    c: object = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: ActivationLike | None = None,
    precision: str = "full",
    variant: object = None,
    out_type: DataTypeLike | None = None,
    out: object = None,
    matrix_units: bool | None = None,
) -> BoundTolerance:
    """How far `ops.gemm` with these arguments, summing in F32 in any order, can be from the truth.

    That is (K + 2) * 2^-24 * (|alpha| * |a| @ |b| + |beta * c|), plus one unit in the last place
    of the result. Matrix units truncate their sums and get twice the first term; `matrix_units`
    defaults to true for 16-bit inputs and for split precision. The bound is carried through an
    `activation`; `variant` and `out` do not change it. Compare against a float64 product.
    """
    first, second = numeric(a, "a"), numeric(b, "b")
    alpha, beta = as_float32(alpha, "alpha"), as_float32(beta, "beta")
    addend = numeric(0 if c is None or beta == 0 else c, "c")
    shapes = f"a {first.shape}, b {second.shape} and c {addend.shape} do not make a matrix product"
    if not (first.ndim and second.ndim):
        raise GCError(shapes)
    left = first[None] if first.ndim == 1 else first.mT if transpose_a else first
    right = second[:, None] if second.ndim == 1 else second.mT if transpose_b else second
    (m, k), n = left.shape[-2:], right.shape[-1]
    if k != right.shape[-2]:
        raise GCError(f"a has {k} columns but b has {right.shape[-2]} rows")
    try:
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        shape = batch + (m,) * (first.ndim > 1) + (n,) * (second.ndim > 1)
        addend = np.broadcast_to(addend, shape).reshape(*batch, m, n)
    except ValueError:
        raise GCError(shapes) from None
    left, right = np.broadcast_to(left, (*batch, m, k)), np.broadcast_to(right, (*batch, k, n))

    mode = str(getattr(precision, "value", precision)).lower()
    if mode not in ("full", "split"):
        raise GCError(f"precision is 'full' or 'split', not {precision!r}")
    stored = result_type(left, out_type)
    if matrix_units is None and mode == "split":
        matrix_units = True
    scale = product_error(k, left, matrix_units)
    bound = np.empty((*batch, m, n), np.float32)
    side = min(1024, max(128, int(bound.size**0.5) // 5))  # keeps the float64 tiles small
    with np.errstate(all="ignore"):
        for index, rows, columns in itertools.product(
            np.ndindex(batch), _tiles(m, side), _tiles(n, side)
        ):
            exact = beta * addend[index][rows, columns].astype(np.float64)
            error = np.abs(exact)
            for depth in _tiles(k, side):
                x = left[index][rows, depth].astype(np.float64)
                y = right[index][depth, columns].astype(np.float64)
                if activation is not None:
                    exact += alpha * (x @ y)
                error += abs(alpha) * (np.abs(x, out=x) @ np.abs(y, out=y))
            error *= scale
            if activation is not None:
                error = after_activation(as_activation(activation), exact, error, stored)
            bound[index][rows, columns] = error
    return BoundTolerance(bound.reshape(shape), ulps=1)


def result_type(operand: Array, out_type: DataTypeLike | None) -> np.dtype[Any]:
    if out_type is not None:
        return as_data_type(out_type).dtype
    return operand.dtype.newbyteorder("=") if _is_narrow(operand) else np.dtype(np.float32)


def product_error(terms: int, operand: Array, matrix_units: bool | None) -> float:
    """The share of the sum of its terms' sizes that a sum of products can be off by."""
    truncates = _is_narrow(operand) if matrix_units is None else matrix_units
    return (terms + 2) * UNIT_ROUNDOFF * (2 if truncates else 1)


def _is_narrow(operand: Array) -> bool:
    return is_float(operand.dtype) and operand.itemsize == 2


def after_activation(
    chosen: Activation, exact: Array, error: Array, stored: np.dtype[Any]
) -> Array:
    """How far the function moves over its input's error, plus what `gcrun validate` allows it."""
    chosen = Activation(chosen.function, float(stored.type(chosen.a)), float(stored.type(chosen.b)))
    reach = error + last_place(exact, stored)
    below, at, above = (reference.activation(exact + d, chosen) for d in (-reach, 0, reach))
    moved: Array = np.fmax(np.abs(below - at), np.abs(above - at))
    if chosen.function.value not in _EXACT:
        moved += 1e-7 + last_place(at, stored) * (1 if stored.itemsize == 2 else 16)
    return moved


def _tiles(extent: int, side: int) -> list[slice]:
    return [slice(start, start + side) for start in range(0, extent, side)]
