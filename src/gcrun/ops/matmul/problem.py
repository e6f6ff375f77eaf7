"""A matrix product as strided views over four axes, and its cutting into blocks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.layout import Layout, broadcast_shape, merged_alike
from gcrun.core.sizes import ceil_div, round_up
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.elementwise.epilogue import result_matrices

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

    def layout(self, size: Sequence[int]) -> Layout:
        return Layout(tuple(size), self.strides, self.offset)

    def block(self, start: Axes, size: Axes) -> View:
        layout = self.layout(size)
        strides = Axes(*layout.broadcast_to(size).strides)
        return View(self.operand, self.element_size, layout.position(start), strides)

    def span_bytes(self, size: Sequence[int]) -> int:
        return (sum(self.layout(size).reaches()) + 1) * self.element_size

    def runs_along_k(self, line_axis: int) -> bool:
        return self.strides.k == 1 or (self.strides.k == 0 and self.strides[line_axis] != 1)

    def is_aligned(self, inner_axis: int, elements: int = 4) -> bool:
        outer = (stride for axis, stride in enumerate(self.strides) if axis != inner_axis)
        return all(value % elements == 0 for value in (self.offset, *outer))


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

    def block(self, start: Axes, size: Axes) -> Problem:
        batch, m, n, k = self.origin
        return Problem(
            size,
            self.a.block(start, size),
            self.b.block(start, size),
            self.c and self.c.block(start, size),
            self.d.block(start, size),
            Axes(batch + start.batch * self.batch_step, m + start.m, n + start.n, k + start.k),
            self.batch_step,
            self.stacked_rows,
        )

    def blocks(self, extents: Sequence[int]) -> Iterator[Problem]:
        """Blocks of at most `extents`, the last axis varying fastest. An empty K has one."""
        starts = (range(0, max(n, 1), max(e, 1)) for n, e in zip(self.size, extents, strict=True))
        for start in itertools.product(*starts):
            size = (min(e, n - i) for e, n, i in zip(extents, self.size, start, strict=True))
            yield self.block(Axes(*start), Axes(*size))

    @property
    def views(self) -> list[View]:
        return [view for view in (self.a, self.b, self.c, self.d) if view]


class Shapes(NamedTuple):
    """The operands' shapes with transposes undone and vectors made matrices."""

    batch: tuple[int, ...]
    m: int
    n: int
    k: int
    result: tuple[int, ...]


def _matrices(factor: TensorInfo, transpose: bool, is_b: bool) -> Layout:
    """The layout as [..., rows, columns]."""
    layout = factor.internal.layout
    if len(layout.shape) == 1:
        return layout.expanded(is_b)
    return layout.permuted([*range(len(layout.shape) - 2), -1, -2]) if transpose else layout


def shapes_of(name: str, a: TensorInfo, b: TensorInfo, transposes: Sequence[bool]) -> Shapes:
    """NumPy's rules for matmul, or a GCError."""
    if not a.shape or not b.shape:
        raise GCError(f"{name} needs matrices or vectors, not shapes {a.shape} and {b.shape}")
    *a_batch, m, k = _matrices(a, transposes[0], False).shape
    *b_batch, b_rows, n = _matrices(b, transposes[1], True).shape
    a_name, b_name = (
        f"{letter} {info.shape}{' transposed' if flipped else ''}"
        for letter, info, flipped in zip("AB", (a, b), transposes, strict=True)
    )
    if k != b_rows:
        raise GCError(
            f"{name}: the shapes do not match: {a_name} has {k} columns, "
            f"but {b_name} has {b_rows} rows"
        )
    if (batch := broadcast_shape(tuple(a_batch), tuple(b_batch))) is None:
        raise GCError(f"{name}: the batch shapes of {a_name} and {b_name} do not match")
    result = (*batch, *([m] if len(a.shape) > 1 else []), *([n] if len(b.shape) > 1 else []))
    return Shapes(batch, m, n, k, result)


def check_addend(name: str, what: str, addend: TensorInfo, result: tuple[int, ...]) -> None:
    if broadcast_shape(addend.shape, result) != result:
        raise GCError(
            f"{name}: {what} has shape {addend.shape}, which does not match the result's {result}; "
            f"it must be that, or broadcast to it as a bias of {result[-1:]} does"
        )


def problems(
    operands: Mapping[str, tuple[int, TensorInfo]], transposes: Sequence[bool]
) -> list[Problem]:
    """The product of the operands "a", "b", "d" and perhaps "c", each a number and an info.

    It is one problem unless broadcasting spaces the batches unevenly.
    """
    a, b = operands["a"][1], operands["b"][1]
    shapes = shapes_of("gemm", a, b, transposes)
    batches, planes = [Layout.dense(shapes.batch)], {}  # the first numbers the batches
    for role, (_, info) in operands.items():
        if role in "ab":
            layout = _matrices(info, transposes[role == "b"], role == "b")
        else:
            layout = result_matrices(info.internal.layout.broadcast_to(shapes.result), a, b)
        layout = layout.broadcast_to(shapes.batch + layout.shape[-2:])
        batches.append(layout.permuted(range(len(shapes.batch))))
        rows, columns = layout.strides[-2:]
        planes[role] = {"a": Axes(m=rows, k=columns), "b": Axes(k=rows, n=columns)}.get(
            role, Axes(m=rows, n=columns)
        )

    # The longest dimension is the batch of each problem.
    batches = [each if each.shape else each.expanded(0) for each in merged_alike(batches)]
    order = sorted(range(len(batches[0].shape)), key=batches[0].shape.__getitem__)
    numbering, *batches = (each.permuted(order) for each in batches)
    *others, count = numbering.shape
    size, result = Axes(count, shapes.m, shapes.n, shapes.k), []
    for index in itertools.product(*map(range, others)):
        views = {}
        for (role, (number, info)), each in zip(operands.items(), batches, strict=True):
            strides = planes[role]._replace(batch=each.strides[-1])
            views[role] = View(number, info.element_size, each.position(index), strides)
        origin, step = Axes(numbering.position(index)), numbering.strides[-1]
        result.append(
            Problem(size, views["a"], views["b"], views.get("c"), views["d"], origin, step)
        )
    return result


def stack_batches(problem: Problem) -> Problem:
    """With one B for all, batches whose rows follow on evenly are a single taller product."""
    batches, m, n, k = problem.size
    rows = [view for view in problem.views if view is not problem.b]
    even = m == 1 or all(view.strides.batch == m * view.strides.m for view in rows)
    if batches == 1 or problem.b.strides.batch or problem.a.strides.k > 1 or not even:
        return problem

    def stacked(view: View) -> View:
        row = view.strides.m if m > 1 else view.strides.batch
        return replace(view, strides=view.strides._replace(batch=0, m=row))

    a, c, d = stacked(problem.a), problem.c and stacked(problem.c), stacked(problem.d)
    return replace(problem, size=Axes(1, batches * m, n, k), a=a, c=c, d=d, stacked_rows=m)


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
