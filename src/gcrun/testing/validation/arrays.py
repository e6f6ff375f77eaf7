"""Reading arrays for comparison, and walking them in blocks of bounded size."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.dtypes import is_float as is_float
from gcrun.core.errors import GCError

Index: TypeAlias = tuple[slice, ...]


def numeric(value: object, what: str) -> Array:
    """A tensor, array or list as an array of real numbers, without a copy where possible."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise GCError(f"{what} is not an array: {error}") from error
    if array.dtype.names:
        field = array.dtype.names[0]
        raise GCError(f"{what} holds structs; pass one field at a time, as in array[{field!r}]")
    if array.dtype.kind not in "iub" and not is_float(array.dtype):
        raise GCError(f"{what} must hold real numbers, not {array.dtype}")
    listed = isinstance(value, list | tuple) and array.dtype == np.float64
    if listed and (np.abs(array) >= 2**53).any():  # NumPy may have rounded integers among them
        exact = np.array(value, np.longdouble)
        return exact if ((exact != array) & np.isfinite(array)).any() else array
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def blocks(shape: tuple[int, ...], limit: int) -> Iterator[Index]:
    """Slices, one per dimension, that cover `shape` in order with at most `limit` elements each."""
    if not math.prod(shape):
        return
    axis = next(i for i in range(len(shape)) if math.prod(shape[i + 1 :]) <= limit)
    step = limit // math.prod(shape[axis + 1 :])
    whole = tuple(slice(0, extent) for extent in shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*(slice(i, i + 1) for i in outer), slice(start, start + step), *whole)


def named_leaves(
    values: Mapping[str, Any],
    order: Callable[[Iterable[str]], Iterable[str]] = list,
    prefix: str = "",
) -> Iterator[tuple[str, Any]]:
    """The values within dictionaries, and views of structured arrays' fields, by dotted name."""
    for name in order(values):
        value = values[name]
        if isinstance(value, np.ndarray) and value.dtype.names:
            value = {field: value[field] for field in value.dtype.names}
        if isinstance(value, Mapping):
            yield from named_leaves(value, order, f"{prefix}{name}.")
        else:
            yield prefix + name, value
