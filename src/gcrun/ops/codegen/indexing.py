"""Index maps: from the number of an output element to the position of one in another tensor.

A map is a row of layouts, in which the position that one gives is the element number for the next.
Broadcasts and a tensor's own layout add to the row, a reshape changes nothing, and neighbours
become one wherever they can.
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
        return self._then(Layout.dense(source.shape).broadcast_to(tuple(shape)))

    def stored_as(self, info: TensorInfo) -> IndexMap:
        """This map into a tensor, carried on to its memory."""
        return self if info.is_dense else self._then(info.internal.layout)

    @property
    def row(self) -> tuple[int, int]:
        """An extent and a stride: within each aligned block of the one, steps are the other."""
        extent, stride = 0, 1
        for shape, strides, _ in self:
            if not shape:
                return 1, 0
            extent, stride = math.gcd(extent, shape[-1]), stride * strides[-1]
        return extent, stride

    def reach(self, first: int, last: int) -> tuple[int, int]:
        """Bounds on the positions of the elements from `first` to `last`, ends included."""
        for layout in self:
            first, last = layout.bounds(first, last)
        return first, last

    def _then(self, layout: Layout) -> IndexMap:
        if self and (joined := _joined(self[-1], layout)):
            return IndexMap((*self[:-1], joined))
        return IndexMap((*self, layout.merged()))


IDENTITY = IndexMap()


def _joined(broadcast: Layout, following: Layout) -> Layout | None:
    """One layout for both, unless a reshape between them cut across their dimensions."""
    dimensions = [*zip(broadcast.shape, broadcast.strides, strict=True)]
    groups = following.grouped([extent if stride else 1 for extent, stride in dimensions])
    if groups is None:
        return None
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    for (extent, stride), group in zip(dimensions, groups, strict=True):
        shape += group.shape if stride else (extent,)
        strides += group.strides if stride else (0,)
    return Layout(shape, strides, following.offset).merged()
