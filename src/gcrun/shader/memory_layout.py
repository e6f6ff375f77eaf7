"""Memory that is used as it lies, without packing: which NumPy layouts suit a GLSL type."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gcrun.core.errors import GCError
from gcrun.shader.packing import Grid, leaves
from gcrun.spirv.types import ArrayOf, Matrix, Scalar, Struct, Type, Vector


def memory_dtype(kind: Type, size: int | None = None) -> np.dtype[Any]:
    """The NumPy type with the same bytes, `size` of them. Padding shows as a longer last axis."""
    if isinstance(kind, Struct):
        members = [member for member in kind.members if member is not kind.unsized]
        formats = [memory_dtype(member.type) for member in members]
        ends = [m.offset + each.itemsize for m, each in zip(members, formats, strict=True)]
        return np.dtype(
            {
                "names": [member.name for member in members],
                "formats": formats,
                "offsets": [member.offset for member in members],
                "itemsize": max([size or 0, *ends]),
            }
        )
    if isinstance(kind, ArrayOf):
        element = memory_dtype(kind.element, kind.stride)
        return np.dtype((element.base, (kind.length or 0, *element.shape)))
    if isinstance(kind, Matrix):
        major = kind.rows if kind.row_major else kind.columns
        return np.dtype((kind.scalar.dtype, (major, kind.stride // kind.scalar.size)))
    scalar = kind.scalar if isinstance(kind, Vector) else kind
    count = (size or kind.size) // scalar.size
    return np.dtype((scalar.dtype, (count,))) if count > 1 else scalar.dtype


def element_dtype(kind: Type, length: int | None = None) -> np.dtype[Any]:
    """The NumPy type of one element of an array, or of any other type as a whole.

    A struct that ends in an unsized array has `length` elements of that, if it is given.
    """
    element, size = (kind.element, kind.stride) if isinstance(kind, ArrayOf) else (kind, None)
    if length is not None and isinstance(kind, Struct) and (last := kind.unsized):
        assert isinstance(last.type, ArrayOf)
        sized = replace(last, type=replace(last.type, length=length))
        element = replace(kind, members=(*kind.members[:-1], sized))
    try:
        return memory_dtype(element, size)
    except (ValueError, OverflowError):
        raise GCError(f"{element} spans 2 GiB or more, which no NumPy type can") from None


def unsized_length(kind: Type, dtype: np.dtype[Any]) -> int | None:
    """The elements that a structured type has of a block's unsized array, if it has that field."""
    last = kind.unsized if isinstance(kind, Struct) else None
    return (*dtype[last.name].shape, 1)[0] if last and last.name in (dtype.names or ()) else None


def _covers(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Whether `given` has every wanted field in its place. Others may fill the padding."""
    if given.shape != wanted.shape and (given.shape, wanted.shape) != ((4,), (3,)):
        return False
    if wanted.shape and given.base.itemsize != wanted.base.itemsize:
        return False
    have, need = given.base.fields, wanted.base.fields
    if have is None or need is None:
        return given.base == wanted.base
    return all(
        name in have and have[name][1] == field[1] and _covers(have[name][0], field[0])
        for name, field in need.items()
    )


def lies_as(
    kind: Type, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...] | None = None
) -> bool:
    """Whether a C-order array has the layout of `kind`, whatever their lengths."""
    if isinstance(kind, ArrayOf) and (kind.element, kind.stride) == (Scalar(dtype), dtype.itemsize):
        return True
    wanted = element_dtype(kind)
    is_array = isinstance(kind, ArrayOf)
    if dtype.names:
        same_step = not is_array or dtype.itemsize == wanted.base.itemsize
        return same_step and _covers(dtype, element_dtype(kind, unsized_length(kind, dtype)).base)
    numbers = list(leaves(kind.element if isinstance(kind, ArrayOf) else kind, Grid()))
    if any(scalar.dtype != dtype for _, scalar, _ in numbers):
        return False
    if strides is None:
        strides = tuple(dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape)))
    if not is_array or wanted.itemsize in strides[:-1]:
        return True
    has_padding = (
        sum(math.prod(grid.shape) for *_, grid in numbers) * dtype.itemsize < wanted.itemsize
    )
    row = shape[-1] * dtype.itemsize if shape else dtype.itemsize
    return not has_padding and (
        row % wanted.itemsize == 0 or math.prod(shape) * dtype.itemsize == wanted.itemsize
    )
