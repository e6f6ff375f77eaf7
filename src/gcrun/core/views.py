"""Views: what an index, a permutation or a broadcast selects, and whether two views overlap."""

from __future__ import annotations

import functools
import math
import numbers
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError
from gcrun.core.layout import Layout, broadcast_shape
from gcrun.core.tensor_info import as_shape

_WORD_BYTES = 4
_OVERLAP_EFFORT = 10_000  # candidates that NumPy's solver may try


class GCIndexError(GCError, IndexError):
    """A refusal where NumPy raises an IndexError."""


class Selection(NamedTuple):
    """Elements of a tensor as another tensor, whatever the layout of the first."""

    shape: tuple[int, ...]
    first: tuple[int, ...]  # the index in the source of the first element
    steps: tuple[tuple[int, int], ...]  # for each dimension: the source's, and the step along it

    def of(self, source: Layout) -> Layout:
        """Where the selected elements lie, if those of the source lie so."""
        strides = tuple([step and step * source.strides[axis] for axis, step in self.steps])
        return Layout(self.shape, strides, source.position(self.first))


_REPEATED = (0, 0)  # the step of a dimension that the source does not have


def indexed(shape: tuple[int, ...], key: Any) -> Selection:
    """NumPy's basic indexing: integers, slices, None and one Ellipsis."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [at for at, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise GCIndexError("an index can have only one ellipsis (...)")
    given = sum(item is not None for item in items) - len(ellipses)
    if given > len(shape):
        raise GCIndexError(f"{given} indices are too many for a tensor of shape {shape}")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * (len(shape) - given)
    extents: list[int] = []
    first: list[int] = []
    steps = []
    for item in items:
        axis = len(first)
        if item is None:
            extents.append(1)
            steps.append(_REPEATED)
        elif isinstance(item, slice):
            kept = _slice_range(item, shape[axis])
            extents.append(len(kept))
            first.append(kept.start)
            steps.append((axis, kept.step if len(kept) > 1 else 1))
        else:
            first.append(_position(item, axis, shape[axis]))
    return Selection(as_shape(extents), tuple(first), tuple(steps))


def _slice_range(item: slice, extent: int) -> range:
    try:
        return range(extent)[item]
    except (TypeError, ValueError) as error:
        raise GCIndexError(f"cannot index a tensor with {item}: {error}") from None


def _position(item: object, axis: int, extent: int) -> int:
    if isinstance(item, np.ndarray) and not item.ndim:
        item = item[()]
    if isinstance(item, bool) or not isinstance(item, numbers.Integral):
        raise GCIndexError(
            "a tensor is indexed by integers, slices, None and ..., not by this "
            f"{type(item).__name__}; for a list of indices use ops.take, and for a mask ops.where"
        )
    if not -extent <= int(item) < extent:
        raise GCIndexError(f"index {item} is out of range for axis {axis}, of extent {extent}")
    return int(item) % extent


def as_axis(axis: object, shape: tuple[int, ...], name: str) -> int:
    """An axis of `shape`, which may be counted from the end. `name` is the operator's."""
    number = as_int(axis, f"an axis of {name}")
    if not -len(shape) <= number < len(shape):
        raise GCError(f"axis {number} of {name} is out of range for the shape {shape}")
    return number % len(shape)


def permuted(shape: tuple[int, ...], axes: Iterable[int] | None = None) -> Selection:
    """The dimensions in that order, or else reversed."""
    order = list(range(len(shape)))[::-1]
    if axes is not None:
        order = [
            as_axis(axis, shape, "permute") for axis in (axes if np.iterable(axes) else [axes])
        ]
    if sorted(order) != list(range(len(shape))):
        raise GCError(f"permute must name each axis of the shape {shape} once, not {tuple(order)}")
    steps = tuple((axis, 1) for axis in order)
    return Selection(tuple(shape[axis] for axis in order), (0,) * len(shape), steps)


def broadcast(shape: tuple[int, ...], target: int | Iterable[int]) -> Selection:
    wanted = as_shape(target)
    if broadcast_shape(shape, wanted) != wanted:
        raise GCError(
            f"the shape {shape} does not broadcast to {wanted}: counted from the last, each of its "
            "extents must be the same or 1"
        )
    steps = [(axis, int(extent > 1)) for axis, extent in enumerate(shape)]
    return Selection(wanted, (0,) * len(shape), (*[_REPEATED] * (len(wanted) - len(shape)), *steps))


@functools.lru_cache(maxsize=4096)
def overlaps(first: Layout, second: Layout, element_size: int) -> bool:
    """Whether two layouts of one memory may have a 32-bit word in common."""
    if 0 in first.shape or 0 in second.shape:
        return False
    try:
        one, other = (_addresses(layout.merged(), element_size) for layout in (first, second))
        return np.shares_memory(one, other, _OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def updates_whole_words(layout: Layout, element_size: int) -> bool:
    """Whether no two runs of the elements share a word. If two do, an update in place is a race."""
    merged = layout.merged()
    if merged.strides in ((), (1,)):  # only its start matters: one run has all of the last word
        return merged.offset * element_size % _WORD_BYTES == 0
    return not _splits_words(merged, element_size)


def _splits_words(merged: Layout, size: int) -> bool:
    """Whether a row starts or ends within a word."""
    shape, strides, offset = merged
    ends = (*strides[:-1], shape[-1]) if strides[-1:] == (1,) else (*strides, 1)
    return bool(math.gcd(offset, *ends) * size % _WORD_BYTES)


def _addresses(layout: Layout, size: int) -> Any:
    """An array, never to be read, of the layout's bytes and any that share a word with them."""
    shape, strides, offset = layout
    margin = _WORD_BYTES - 1 if _splits_words(layout, size) else 0
    interface = {
        "version": 3,
        "typestr": f"|V{size + 2 * margin}",
        "data": (_WORD_BYTES + offset * size - margin, True),
        "shape": shape,
        "strides": tuple(stride * size for stride in strides),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))
