"""A script's typed numbers, and where they lie in a buffer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, did_you_mean
from gcrun.core.sizes import round_up
from gcrun.shader.packing import Grid, descend
from gcrun.spirv.types import GLSL_NAMES, ArrayOf, Matrix, Scalar, Vector, alignment

_INTEGER = re.compile(r"[+-]?(?:(0[xX][0-9a-fA-F]{1,32})|[0-9]{1,40})")
_REAL = re.compile(
    r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf(?:inity)?|nan)", re.I | re.A
)
_BITS = re.compile(r"0[xX][0-9a-fA-F]+")

Element = Scalar | Vector | Matrix


def _all_types() -> dict[str, Element]:
    types: dict[str, Element] = {}
    for dtype in map(np.dtype, GLSL_NAMES.keys() - {"bool"}):
        scalar = Scalar(dtype)
        types[str(scalar)] = scalar
        for rows in (2, 3, 4):
            types[str(Vector(scalar, rows))] = Vector(scalar, rows)
            for columns in (2, 3, 4) if dtype.kind == "f" else ():
                matrix = Matrix(scalar, columns, rows, 0)
                types[str(matrix)] = types[f"{GLSL_NAMES[dtype.name][1]}mat{columns}x{rows}"] = (
                    matrix
                )
    return types


TYPES = _all_types()


class BlockLayout(NamedTuple):
    """With `tight`, std140 pads only matrices: Amber takes a list for so many members."""

    std140: bool = False
    row_major: bool = False
    tight: bool = False

    def array_of(self, kind: Element, count: int) -> ArrayOf:
        least = 16 if self.std140 else 1
        if not isinstance(kind, Matrix):
            return ArrayOf(kind, count, round_up(alignment(kind), 1 if self.tight else least))
        major, minor = (kind.rows, kind.columns) if self.row_major else (kind.columns, kind.rows)
        stride = round_up(alignment(Vector(kind.scalar, minor)), least)
        matrix = Matrix(kind.scalar, kind.columns, kind.rows, stride, self.row_major)
        return ArrayOf(matrix, count, major * stride)


class Values(NamedTuple):
    """`numbers` has the grid's shape, and `end` is the byte after the last."""

    grid: Grid
    numbers: Array
    end: int


def integer(word: str, what: str, low: int, high: int) -> int:
    """A decimal integer, even with zeros in front, or a hexadecimal one after 0x."""
    match = _INTEGER.fullmatch(word)
    if match is None:
        raise GCError(f"{what} must be an integer, not {word[:40]!r}")
    value = int(word, 16 if match[1] else 10)
    if not low <= value <= high:
        raise GCError(f"{what} must be from {low} to {high}, not {word}")
    return value


def real(word: str, what: str) -> float:
    if not _REAL.fullmatch(word):
        raise GCError(f"{what} must be a number, with a point for decimals, not {word[:40]!r}")
    return float(word)


def _number(word: str, scalar: Scalar, what: str) -> Any:
    """In hexadecimal, a number gives the bits of any type."""
    dtype = scalar.dtype
    if _BITS.fullmatch(word):
        bits = integer(word, what, 0, 256**dtype.itemsize - 1)
        return np.array(bits, f"u{dtype.itemsize}").view(dtype)[()]
    if dtype.kind != "f":
        return integer(word, what, np.iinfo(dtype).min, np.iinfo(dtype).max)
    value = real(word, what)
    with np.errstate(over="ignore"):
        rounded = dtype.type(value)
    if np.isinf(rounded) and "inf" not in word.lower():
        raise GCError(f"{word[:40]} is too large for {scalar}")
    return rounded


def parse_values(type_name: str, offset: int, words: Sequence[str], layout: BlockLayout) -> Values:
    if type_name not in TYPES:
        raise GCError(f"{type_name[:40]!r} is not a type." + did_you_mean(type_name[:40], TYPES))
    kind = TYPES[type_name]
    scalar = kind if isinstance(kind, Scalar) else kind.scalar
    each = int(np.prod(descend(kind, Grid())[1].shape))
    if not words or len(words) % each:
        raise GCError(f"{type_name} takes {each} values or a multiple of that, not {len(words)}")
    array = layout.array_of(kind, len(words) // each)
    grid = descend(array, Grid(offset))[1]
    what = f"a value of type {scalar}"
    numbers = np.array([_number(word, scalar, what) for word in words], scalar.dtype)
    return Values(grid, numbers.reshape(grid.shape), offset + array.size)
