"""Index maps: from the number of an output element to the position of one in another tensor.

A stage splits an index into digits, one for each axis, and weighs them with strides. Broadcasts
and padding are stages, a reshape changes nothing, and stages in a row merge wherever they can.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from gcrun.core.tensor_info import TensorInfo


class Axis(NamedTuple):
    extent: int
    stride: int


Stage: TypeAlias = tuple[Axis, ...]  # innermost first


class IndexMap(NamedTuple):
    """With no stages and no offset, the identity."""

    stages: tuple[Stage, ...] = ()
    offset: int = 0

    def broadcast_from(self, source: TensorInfo, shape: Sequence[int]) -> IndexMap:
        """This map into a tensor of `shape`, carried on to the operand that was stretched to it."""
        if source.size == math.prod(shape):
            return self
        strides, step = [0] * len(shape), 1
        for axis, extent in enumerate(reversed(source.shape), 1):
            strides[-axis] = step if extent > 1 else 0
            step *= extent
        return self._then(shape, strides, 0)

    def stored_as(self, info: TensorInfo) -> IndexMap:
        """This map into a tensor, carried on through its padding to its memory."""
        if info.is_dense:
            return self
        strides = broadcast_strides(info, len(info.shape))
        return self._then(info.shape, strides, info.offset // info.element_size)

    @property
    def row(self) -> Axis:
        """Within every aligned block of `extent` elements, the position moves by `stride`."""
        if not all(self.stages):
            return Axis(1, 0)
        if len(self.stages) == 1:
            return self.stages[0][0]
        extent = math.gcd(*(stage[0].extent for stage in self.stages))
        return Axis(extent, math.prod(stage[0].stride for stage in self.stages))

    def keeps_aligned(self, run: int) -> bool:
        """Whether every aligned block of `run` elements is one in memory too."""
        extent, stride = self.row
        jumps = [axis.stride for axis in self.stages[-1][1:]]
        return stride == 1 and math.gcd(extent, self.offset, *jumps) % run == 0

    def reach(self, first: int, last: int) -> tuple[int, int]:
        """Bounds on the positions of the elements from `first` to `last`, ends included."""
        for stage in self.stages:
            first, last = _reach(stage, first, last)
        return first + self.offset, last + self.offset

    def _then(self, shape: Sequence[int], strides: Sequence[int], offset: int) -> IndexMap:
        stage = _coalesced(map(Axis, reversed(shape), reversed(strides)))
        merged = _merged(self.stages[-1], stage) if self.stages else None
        if merged is None:
            return IndexMap((*self.stages, stage), offset)
        return IndexMap((*self.stages[:-1], merged), offset)


IDENTITY = IndexMap()


def broadcast_strides(info: TensorInfo, rank: int) -> list[int]:
    """Strides in elements for `rank` dimensions, with 0 for those that the tensor would stretch."""
    own = [
        stride // info.element_size if extent > 1 else 0
        for extent, stride in zip(info.shape, info.strides, strict=True)
    ]
    return [0] * (rank - len(own)) + own


def regrouped_strides(
    info: TensorInfo, shape: Sequence[int], reshaped: Sequence[int]
) -> list[int] | None:
    """Strides that read the tensor as if stretched to `shape` and then reshaped, if any can."""
    strides = broadcast_strides(info, len(shape))
    pending = list(_coalesced(map(Axis, reversed(shape), reversed(strides))))
    result = []
    for extent in reversed(reshaped):
        head = pending.pop(0) if extent > 1 else Axis(1, 0)
        if head.extent % extent:
            return None
        result.append(head.stride)
        if head.extent > extent:
            pending.insert(0, Axis(head.extent // extent, head.stride * extent))
    return result[::-1]


def _coalesced(axes: Iterable[Axis]) -> Stage:
    result: list[Axis] = []
    for axis in axes:
        if axis.extent == 1:
            continue
        if result and axis.stride == result[-1].extent * result[-1].stride:
            result[-1] = Axis(result[-1].extent * axis.extent, result[-1].stride)
        else:
            result.append(axis)
    return tuple(result)


def _merged(broadcast: Stage, following: Stage) -> Stage | None:
    """One stage for both, unless a reshape between them cut across their axes."""
    pending = list(following)
    result = []
    for extent, stride in broadcast:
        if stride == 0:
            result.append(Axis(extent, 0))
            continue
        while extent > 1:
            head = pending.pop(0)
            shared = min(extent, head.extent)
            if extent % shared or head.extent % shared:
                return None
            result.append(Axis(shared, head.stride))
            extent //= shared
            if head.extent > shared:
                pending.insert(0, Axis(head.extent // shared, head.stride * shared))
    return _coalesced(result)


def _reach(stage: Stage, first: int, last: int) -> tuple[int, int]:
    if not stage:
        return 0, 0
    inner, stride = stage[:-1], stage[-1].stride
    size = math.prod(axis.extent for axis in inner)
    (begin, first), (end, last) = divmod(first, size), divmod(last, size)
    if begin == end:
        low, high = _reach(inner, first, last)
        return begin * stride + low, begin * stride + high
    farthest = sum((axis.extent - 1) * axis.stride for axis in inner)
    low = begin * stride + min(_reach(inner, first, size - 1)[0], stride)
    high = end * stride + max(_reach(inner, 0, last)[1], farthest - stride)
    return low, high
