"""The types of a script's values, which have GLSL's names, and their layouts."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, did_you_mean
from gcrun.core.sizes import round_up
from gcrun.spirv.types import GLSL_NAMES, Matrix, Scalar, Vector, alignment
from gcrun.testing.scripts.values import (
    HEXADECIMAL,
    Element,
    Field,
    Values,
    integer,
    read_values,
    reals,
    wrapped_integers,
)


def _all_types() -> dict[str, tuple[Scalar, int, int]]:
    """Each name's scalar, columns and rows."""
    types = {}
    for dtype in map(np.dtype, GLSL_NAMES.keys() - {"bool"}):
        scalar = Scalar(dtype)
        types[str(scalar)] = scalar, 1, 1
        for rows in (2, 3, 4):
            types[str(Vector(scalar, rows))] = scalar, 1, rows
            for columns in (2, 3, 4) if dtype.kind == "f" else ():
                in_full = f"{GLSL_NAMES[dtype.name][1]}mat{columns}x{rows}"
                types[str(Matrix(scalar, columns, rows, 0))] = types[in_full] = (
                    scalar,
                    columns,
                    rows,
                )
    return types


TYPES = _all_types()


class BlockLayout(NamedTuple):
    """With `tight`, std140 pads only matrices: Amber takes a list for so many members."""

    std140: bool = False
    row_major: bool = False
    tight: bool = False

    def element(self, scalar: Scalar, columns: int, rows: int) -> Element:
        by_rows = self.row_major and columns > 1
        major, minor = (rows, columns) if by_rows else (columns, rows)
        least = 16 if self.std140 and (columns > 1 or not self.tight) else 1
        stride = round_up(alignment(Vector(scalar, minor) if minor > 1 else scalar), least)
        across, down = (scalar.size, stride) if by_rows else (stride, scalar.size)
        fields = (
            Field(column * across + row * down, scalar.dtype, row)
            for column in range(columns)
            for row in range(rows)
        )
        return Element(tuple(fields), major * stride)


def _numbers(words: Sequence[str], dtype: np.dtype[Any], wraps: bool) -> Array:
    """In hexadecimal, a number gives the bits of any type."""
    what = f"a value of type {Scalar(dtype)}"
    bits = {
        at: integer(word, what, 0, 256**dtype.itemsize - 1)
        for at, word in enumerate(words)
        if HEXADECIMAL.fullmatch(word)
    }
    words = ["0" if at in bits else word for at, word in enumerate(words)]
    if dtype.kind == "f":
        numbers = reals(words, dtype)
    elif wraps:
        numbers = wrapped_integers(words, dtype)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        numbers = np.array([integer(word, what, low, high) for word in words], dtype)
    as_bits = numbers.view(f"u{dtype.itemsize}")
    as_bits[list(bits)] = np.array(list(bits.values()), as_bits.dtype)
    return numbers


def parse_values(
    type_name: str, offset: int, words: Sequence[str], layout: BlockLayout, *, wraps: bool
) -> Values:
    if type_name not in TYPES:
        raise GCError(f"{type_name[:40]!r} is not a type." + did_you_mean(type_name[:40], TYPES))
    element = layout.element(*TYPES[type_name])
    each = len(element.fields)
    if not words or len(words) % each:
        raise GCError(f"{type_name} takes {each} values or a multiple of that, not {len(words)}")
    return read_values(element, offset, words, functools.partial(_numbers, wraps=wraps))
