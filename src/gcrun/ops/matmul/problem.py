"""A matrix product as strided views over four axes, and its cutting into blocks."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gcrun.core.errors import UnsupportedError
from gcrun.core.layout import Layout
from gcrun.core.sizes import ceil_div, round_up
from gcrun.ops.matmul.patches import Patches

BATCH, M, N, K = range(4)


class Axes(NamedTuple):
    batch: int = 0
    m: int = 0
    n: int = 0
    k: int = 0


@dataclass(frozen=True)
class View:
    """Where an operand's elements lie. A stride is 0 along an axis that the view does not span."""

    operand: int
    element_size: int
    offset: int
    strides: Axes
    repeats: int = 1  # a second axis of batches, which is never cut
    repeat_stride: int = 0

    def layout(self, size: Sequence[int]) -> Layout:
        return Layout((*size, self.repeats), (*self.strides, self.repeat_stride), self.offset)

    def block(self, start: Axes, size: Axes) -> View:
        layout = Layout(size, self.strides, self.offset)
        strides = Axes(*layout.broadcast_to(size).strides)
        return replace(self, offset=layout.position(start), strides=strides)

    def repeat(self, number: int) -> View:
        offset = self.offset + number * self.repeat_stride
        return View(self.operand, self.element_size, offset, self.strides)

    def span_bytes(self, size: Sequence[int]) -> int:
        return (sum(self.layout(size).reaches()) + 1) * self.element_size

    def runs_along_k(self, line_axis: int) -> bool:
        return self.strides.k == 1 or (self.strides.k == 0 and self.strides[line_axis] != 1)

    def is_aligned(self, inner_axis: int, elements: int = 4) -> bool:
        """A negative stride never is: the shaders would divide it as an unsigned number."""
        outer = (stride for axis, stride in enumerate(self.strides) if axis != inner_axis)
        values = (self.offset, self.repeat_stride, *outer)
        return all(value >= 0 and value % elements == 0 for value in values)


@dataclass(frozen=True)
class Problem:
    """D = A @ B + C for `size.batch` evenly spaced matrices."""

    size: Axes
    a: View
    b: View
    c: View | None
    d: View
    origin: Axes  # in the whole output, for an epilogue
    batch_step: int
    stacked_rows: int = 0  # if the rows are those of several batches, how many each has
    repeat_step: int = 0  # as `batch_step`, for the repeats of the views
    patches: Patches | None = None  # if A is gathered; `a` then only finds each batch's channels
    is_grouped: bool = False  # the batches lie side by side in the output, `batch_step` apart

    def block(self, start: Axes, size: Axes) -> Problem:
        batch, m, n, k = self.origin
        origin = Axes(batch + start.batch * self.batch_step, m + start.m, n + start.n, k + start.k)
        return self._with_views(lambda view: view.block(start, size), origin, size)

    def each_repeat(self) -> Iterator[Problem]:
        for number in range(self.d.repeats):
            origin = self.origin._replace(batch=self.origin.batch + number * self.repeat_step)
            yield self._with_views(functools.partial(View.repeat, number=number), origin, self.size)

    def _with_views(self, change: Callable[[View], View], origin: Axes, size: Axes) -> Problem:
        a, b, c, d = change(self.a), change(self.b), self.c and change(self.c), change(self.d)
        return replace(self, size=size, a=a, b=b, c=c, d=d, origin=origin)

    def blocks(self, extents: Sequence[int]) -> Iterator[Problem]:
        """Blocks of at most `extents`, the last axis varying fastest. An empty K has one."""
        starts = (range(0, max(n, 1), max(e, 1)) for n, e in zip(self.size, extents, strict=True))
        for start in itertools.product(*starts):
            size = (min(e, n - i) for e, n, i in zip(extents, self.size, start, strict=True))
            yield self.block(Axes(*start), Axes(*size))

    @property
    def is_by_columns(self) -> bool:
        """Whether D's columns are not neighbours, which result.glsl cannot store."""
        return self.size.n > 1 and self.d.strides.n != 1

    @property
    def views(self) -> list[View]:
        return [view for view in (self.a, self.b, self.c, self.d) if view]


# The bytes of each temporary buffer that a block of a given size needs, and the axes it grows with.
Needs = Callable[[Axes], Sequence[tuple[int, Sequence[int]]]]


def fitting_extents(size: Axes, views: Sequence[View], needs: Needs, limit: int) -> Axes:
    """The size, halved along one axis after another until all that it binds fits `limit` bytes."""
    extents = list(size)
    while True:
        too_large = [
            view.layout(extents).reaches() for view in views if view.span_bytes(extents) > limit
        ]
        too_large += [
            [extents[axis] - 1 if axis in axes else 0 for axis in range(4)]
            for needed, axes in needs(Axes(*extents))
            if needed > limit
        ]
        if not too_large:
            return Axes(*extents)
        axis = max(range(4), key=too_large[0].__getitem__)
        if too_large[0][axis] <= 0:
            raise UnsupportedError(
                f"a product of {size.m}x{size.n}x{size.k} cannot be cut to fit this device's "
                f"bindings of {limit:,} bytes (max_storage_bytes)"
            )
        half = ceil_div(extents[axis], 2)
        extents[axis] = round_up(half, 16) if half > 16 else half
