"""Index maps: from the number of an output element to the position of one in another tensor.

A map is a row of layouts, in which the position that one gives is the element number for the next.
Broadcasts, views and a tensor's own layout add to the row, a reshape changes nothing, and
neighbours become one wherever they can.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from gcrun.core.layout import Layout
from gcrun.core.tensor_info import TensorInfo


class IndexMap(tuple[Layout, ...]):
    """Each layout is merged. With none, it is the identity."""

    __slots__ = ()

    def broadcast_from(self, source: TensorInfo, shape: Sequence[int]) -> IndexMap:
        """This map into a tensor of `shape`, carried on to the operand that was stretched to it."""
        if source.size == math.prod(shape):
            return self
        return self.then(Layout.dense(source.shape).broadcast_to(tuple(shape)))

    def stored_as(self, info: TensorInfo) -> IndexMap:
        """This map into a tensor, carried on to its memory."""
        return self if info.is_dense else self.then(info.internal.layout)

    @property
    def row(self) -> tuple[int, int]:
        """An extent and a stride: within each aligned block of the one, steps are the other."""
        extent, stride, start = 0, 1, 0  # each block starts at a multiple of `start`
        for shape, strides, offset in self:
            if not stride:
                break
            if not shape or stride != 1:
                return 1, 0
            extent, stride = math.gcd(extent, start, shape[-1]), strides[-1]
            start = math.gcd(offset, *strides[:-1])
        return extent, stride

    def reach(self, first: int, last: int) -> tuple[int, int]:
        """Bounds on the positions of the elements from `first` to `last`, ends included."""
        for layout in self:
            first, last = layout.bounds(first, last)
        return first, last

    def then(self, layout: Layout) -> IndexMap:
        """This map into a tensor, carried on to where `layout` puts that tensor's elements."""
        layout = layout.merged()
        if self and (joined := _joined(self[-1], layout)):
            return IndexMap((*self[:-1], joined))
        return IndexMap((*self, layout))


IDENTITY = IndexMap()


def _joined(first: Layout, following: Layout) -> Layout | None:
    """One layout for both, if each step of the first stays within a dimension of the second."""
    extents, weights = following.shape, Layout.dense(following.shape).strides
    start = [first.offset // weight % n for n, weight in zip(extents, weights, strict=True)]
    lowest, highest = list(start), list(start)  # the indices that are reached, in each dimension
    pending, joined = [*zip(first.shape, first.strides, strict=True)], []
    while pending:
        count, stride = pending.pop()
        if not stride:
            joined.append((count, 0))
            continue
        axis = next(axis for axis, weight in enumerate(weights) if weight <= abs(stride))
        step, rest = divmod(stride, weights[axis])
        if rest:
            return None
        if (count - 1) * abs(step) >= extents[axis]:  # it runs on into the next dimension
            within, rest = divmod(extents[axis], abs(step))
            if rest or count % within:
                return None
            pending.append((count // within, stride * within))
            count = within
        (highest if step > 0 else lowest)[axis] += (count - 1) * step
        if lowest[axis] < 0 or highest[axis] >= extents[axis]:
            return None
        joined.append((count, step * following.strides[axis]))
    shape, strides = (tuple(each[side] for each in reversed(joined)) for side in (0, 1))
    return Layout(shape, strides, following.position(start)).merged()
