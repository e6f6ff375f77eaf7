"""A matrix product as strided views over four axes, and its cutting into blocks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.sizes import ceil_div, round_up
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.codegen.indexing import broadcast_strides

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

    def block(self, start: Axes, size: Axes) -> View:
        offset = self.offset + sum(i * s for i, s in zip(start, self.strides, strict=True))
        strides = Axes(*(s if n > 1 else 0 for n, s in zip(size, self.strides, strict=True)))
        return View(self.operand, self.element_size, offset, strides)

    def reaches(self, size: Sequence[int]) -> list[int]:
        """For each axis, the elements from its first index to its last."""
        return [max(n - 1, 0) * s for n, s in zip(size, self.strides, strict=True)]

    def span_bytes(self, size: Sequence[int]) -> int:
        return (sum(self.reaches(size)) + 1) * self.element_size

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
    """The operands' shapes and strides with transposes undone and vectors made matrices."""

    batch: tuple[int, ...]
    m: int
    n: int
    k: int
    result: tuple[int, ...]


def _matrix(values: Sequence[int], transpose: bool, is_b: bool, filler: int) -> tuple[int, ...]:
    """A shape or strides as those of [..., rows, columns]."""
    if len(values) == 1:
        return (values[0], filler) if is_b else (filler, values[0])
    return (*values[:-2], values[-1], values[-2]) if transpose else tuple(values)


def shapes_of(name: str, a: TensorInfo, b: TensorInfo, transposes: Sequence[bool]) -> Shapes:
    """NumPy's rules for matmul, or a GCError."""
    if not a.shape or not b.shape:
        raise GCError(f"{name} needs matrices or vectors, not shapes {a.shape} and {b.shape}")
    *a_batch, m, k = _matrix(a.shape, transposes[0], False, 1)
    *b_batch, b_rows, n = _matrix(b.shape, transposes[1], True, 1)
    a_name, b_name = (
        f"{letter} {info.shape}{' transposed' if flipped else ''}"
        for letter, info, flipped in zip("AB", (a, b), transposes, strict=True)
    )
    if k != b_rows:
        raise GCError(
            f"{name}: the shapes do not match: {a_name} has {k} columns, "
            f"but {b_name} has {b_rows} rows"
        )
    try:
        batch = np.broadcast_shapes(tuple(a_batch), tuple(b_batch))
    except ValueError:
        raise GCError(f"{name}: the batch shapes of {a_name} and {b_name} do not match") from None
    result = (*batch, *([m] if len(a.shape) > 1 else []), *([n] if len(b.shape) > 1 else []))
    return Shapes(batch, m, n, k, result)


def check_addend(name: str, what: str, addend: TensorInfo, result: tuple[int, ...]) -> None:
    extents = zip(addend.shape[::-1], result[::-1], strict=False)
    if len(addend.shape) > len(result) or any(n not in (1, wanted) for n, wanted in extents):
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
    rank = len(shapes.batch)
    batch_strides: dict[str, list[int]] = {}
    planes: dict[str, Axes] = {}
    for role, (_, info) in operands.items():
        steps = broadcast_strides(info, len(info.shape))
        if role in "ab":
            steps = list(_matrix(steps, transposes[role == "b"], role == "b", 0))
        else:
            steps = [0] * (len(shapes.result) - len(steps)) + steps
            if len(b.shape) == 1:
                steps.append(0)
            if len(a.shape) == 1:
                steps.insert(-1, 0)
        *outer, rows, columns = steps
        batch_strides[role] = [0] * (rank - len(outer)) + outer
        planes[role] = {"a": Axes(m=rows, k=columns), "b": Axes(k=rows, n=columns)}.get(
            role, Axes(m=rows, n=columns)
        )
    batch_strides["index"] = [math.prod(shapes.batch[i + 1 :]) for i in range(rank)]

    *others, (count, inner) = sorted(_merged(shapes.batch, batch_strides), key=lambda run: run[0])
    result = []
    for index in itertools.product(*(range(extent) for extent, _ in others)):
        first = {
            role: sum(i * steps[role] for i, (_, steps) in zip(index, others, strict=True))
            for role in batch_strides
        }
        views = {
            role: View(
                number,
                info.element_size,
                info.offset // info.element_size + first[role],
                planes[role]._replace(batch=inner[role]),
            )
            for role, (number, info) in operands.items()
        }
        size, origin = Axes(count, shapes.m, shapes.n, shapes.k), Axes(batch=first["index"])
        a_view, b_view, c_view, d_view = views["a"], views["b"], views.get("c"), views["d"]
        result.append(Problem(size, a_view, b_view, c_view, d_view, origin, inner["index"]))
    return result


def _merged(
    shape: Sequence[int], strides: Mapping[str, Sequence[int]]
) -> list[tuple[int, dict[str, int]]]:
    """Dimensions as extents with strides, neighbours merged where every operand allows it."""
    runs: list[tuple[int, dict[str, int]]] = []
    for axis, extent in enumerate(shape):
        steps = {role: values[axis] for role, values in strides.items()}
        if extent == 1:
            continue
        if runs and all(runs[-1][1][role] == extent * step for role, step in steps.items()):
            extent *= runs.pop()[0]
        runs.append((extent, steps))
    return runs or [(1, dict.fromkeys(strides, 0))]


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
        too_large = [view.reaches(extents) for view in views if view.span_bytes(extents) > limit]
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
