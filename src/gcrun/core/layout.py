"""Where a tensor's elements lie in its memory. All of gcrun's arithmetic on strides is here."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple


class Padding(NamedTuple):
    """Unused elements around every plane, which is the last two dimensions."""

    top: int = 0
    right: int = 0
    bottom: int = 0
    left: int = 0

    def around(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape with the padding. It has two dimensions at least."""
        *outer, rows, columns = (1,) * (2 - len(shape)) + shape
        return (*outer, self.top + rows + self.bottom, self.left + columns + self.right)


NO_PADDING = Padding()


class Layout(NamedTuple):
    """The element at an index lies at `offset + index . strides`, counted in elements.

    A stride may be 0, as in a broadcast, or negative.
    """

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def dense(shape: tuple[int, ...]) -> Layout:
        strides: tuple[int, ...] = ()
        step = 1
        for extent in shape[::-1]:
            strides = (step, *strides)
            step *= extent
        return Layout(shape, strides)

    @staticmethod
    def padded(shape: tuple[int, ...], padding: Padding) -> Layout:
        stored = Layout.dense(padding.around(shape))
        offset = padding.top * stored.strides[-2] + padding.left
        return Layout(shape, stored.strides[len(stored.shape) - len(shape) :], offset)

    def position(self, index: Sequence[int]) -> int:
        return self.offset + sum(map(operator.mul, index, self.strides))

    def reaches(self) -> list[int]:
        """For each dimension, the distance from its first index to its last."""
        return [max(n - 1, 0) * abs(s) for n, s in zip(self.shape, self.strides, strict=True)]

    def bounds(self, first: int, last: int) -> tuple[int, int]:
        """The lowest and highest position of the elements `first` to `last`, in NumPy's order."""
        if not self.shape:
            return self.offset, self.offset
        shape, strides = self.shape[1:], self.strides[1:]
        size = math.prod(shape)
        (begin, first), (end, last) = divmod(first, size), divmod(last, size)
        if begin == end:
            return Layout(shape, strides, self.position([begin])).bounds(first, last)
        parts = [(begin, first, size - 1), (end, 0, last)]
        if end - begin > 1:
            parts += [(begin + 1, 0, size - 1), (end - 1, 0, size - 1)]
        lows, highs = [], []
        for index, start, stop in parts:
            part = Layout(shape, strides, self.position([index]))
            low, high = part.span() if stop - start == size - 1 else part.bounds(start, stop)
            lows.append(low)
            highs.append(high)
        return min(lows), max(highs)

    def span(self) -> tuple[int, int]:
        """The lowest and highest position of all."""
        corner = [n - 1 if s < 0 else 0 for n, s in zip(self.shape, self.strides, strict=True)]
        low = self.position(corner)
        return low, low + sum(self.reaches())

    @property
    def repeats(self) -> bool:
        """Whether several indices have one position, as in a broadcast."""
        return 0 not in self.shape and 0 in self.merged().strides

    def sliced(self, slices: Sequence[slice]) -> Layout:
        """As NumPy's indexing with a slice for each dimension."""
        kept = [range(extent)[each] for extent, each in zip(self.shape, slices, strict=True)]
        strides = tuple(s * each.step for s, each in zip(self.strides, kept, strict=True))
        return Layout(tuple(map(len, kept)), strides, self.position([each.start for each in kept]))

    def farthest_axis(self) -> int:
        """The dimension that reaches through the most memory."""
        reaches = self.reaches()
        return reaches.index(max(reaches))

    def halves(self, axis: int) -> tuple[Layout, Layout]:
        before, middle = [slice(None)] * axis, self.shape[axis] // 2
        after = [slice(None)] * (len(self.shape) - axis - 1)
        return (
            self.sliced([*before, slice(middle), *after]),
            self.sliced([*before, slice(middle, None), *after]),
        )

    def permuted(self, axes: Sequence[int]) -> Layout:
        """With those dimensions, in that order. One that is left out stays at its first index."""
        shape, strides = (tuple(each[axis] for axis in axes) for each in (self.shape, self.strides))
        return Layout(shape, strides, self.offset)

    def expanded(self, axis: int) -> Layout:
        """With a new dimension of 1, as NumPy's expand_dims."""
        shape, strides, offset = self
        at = axis % (len(shape) + 1)
        return Layout((*shape[:at], 1, *shape[at:]), (*strides[:at], 0, *strides[at:]), offset)

    def broadcast_to(self, shape: tuple[int, ...]) -> Layout:
        """By NumPy's rule. Every dimension that was 1 or absent gets the stride 0."""
        strides = (0,) * (len(shape) - len(self.shape))
        for axis, extent in enumerate(self.shape):
            strides += (self.strides[axis] if extent > 1 else 0,)
        return Layout(shape, strides, self.offset)

    def merged(self) -> Layout:
        """The same positions in the same order, in the fewest dimensions."""
        shape: tuple[int, ...] = ()
        strides: tuple[int, ...] = ()
        for axis, extent in enumerate(self.shape):
            if extent != 1:
                stride = self.strides[axis]
                if strides and strides[-1] == extent * stride:
                    shape, strides, extent = shape[:-1], strides[:-1], extent * shape[-1]
                shape += (extent,)
                strides += (stride,)
        return self if shape == self.shape else Layout(shape, strides, self.offset)

    def grouped(self, shape: Sequence[int]) -> list[Layout] | None:
        """For each extent of another shape of this size, the dimensions that it runs through.

        None if the two shapes cut across each other, as (2, 3) and (3, 2) may.
        """
        extents, steps, _ = self.merged()
        pending, groups = [*zip(extents, steps, strict=True)], []
        for extent in reversed(shape):
            group = Layout((), ())
            while extent > 1:
                length, stride = pending.pop()
                shared = min(extent, length)
                if extent % shared or length % shared:
                    return None
                group = Layout((shared, *group.shape), (stride, *group.strides))
                extent //= shared
                if length > shared:
                    pending.append((length // shared, stride * shared))
            groups.append(group)
        return groups[::-1]

    def reshaped(self, shape: tuple[int, ...]) -> Layout | None:
        """The same positions in the same order in another shape, if strides can say that."""
        groups = self.grouped(shape)
        if groups is None or any(len(group.shape) > 1 for group in groups):
            return None
        return Layout(shape, tuple(sum(group.strides) for group in groups), self.offset)


def merged_alike(layouts: Sequence[Layout]) -> list[Layout]:
    """Layouts of one shape, merged only where all of them allow it."""
    shape: list[int] = []
    for axis, extent in enumerate(layouts[0].shape):
        if extent > 1:
            so_far = [each.permuted(range(axis + 1)).merged() for each in layouts]
            if shape and all(each.shape[-1] > extent for each in so_far):
                extent *= shape.pop()
            shape.append(extent)
    return [each.reshaped(tuple(shape)) or each for each in layouts]


def broadcast_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...] | None:
    """By NumPy's rule, or None if the two do not broadcast."""
    if len(first) < len(second):
        first, second = second, first
    shape = first[: len(first) - len(second)]
    if first[len(shape) :] == second:
        return first
    for one, other in zip(first[len(shape) :], second, strict=True):
        if one != other and 1 not in (one, other):
            return None
        shape += (other if one == 1 else one,)
    return shape
