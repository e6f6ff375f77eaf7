"""From the operands' shapes and layouts to problems, by NumPy's rules for matmul."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gcrun.core.errors import GCError
from gcrun.core.layout import Layout, broadcast_shape, merged_alike
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.elementwise.epilogue import result_matrices
from gcrun.ops.matmul.problem import Axes, M, Problem, View


class Shapes(NamedTuple):
    """The operands' shapes with transposes undone and vectors made matrices."""

    batch: tuple[int, ...]
    m: int
    n: int
    k: int
    result: tuple[int, ...]


def as_matrices(factor: TensorInfo, transpose: bool, is_b: bool) -> Layout:
    """The layout as [..., rows, columns]."""
    layout = factor.internal.layout
    if len(layout.shape) == 1:
        return layout.expanded(is_b)
    return layout.permuted([*range(len(layout.shape) - 2), -1, -2]) if transpose else layout


def is_readable(layout: Layout, *, is_b: bool) -> bool:
    """Whether operands.glsl can read it: the elements are neighbours along K or along the lines."""
    *_, rows, columns = zip(layout.shape, layout.broadcast_to(layout.shape).strides, strict=True)
    (k, along), (lines, across) = (rows, columns) if is_b else (columns, rows)
    view = View(0, 0, 0, Axes(m=across, k=along))
    return along == 1 or k == 1 if view.runs_along_k(M) else across == 1 or lines == 1


def has_rows(layout: Layout) -> bool:
    """Whether the elements are neighbours along the last dimension."""
    return not layout.shape or layout.shape[-1] < 2 or layout.strides[-1] == 1


def shapes_of(name: str, a: TensorInfo, b: TensorInfo, transposes: Sequence[bool]) -> Shapes:
    """NumPy's rules for matmul, or a GCError."""
    if not a.shape or not b.shape:
        raise GCError(f"{name} needs matrices or vectors, not shapes {a.shape} and {b.shape}")
    *a_batch, m, k = as_matrices(a, transposes[0], False).shape
    *b_batch, b_rows, n = as_matrices(b, transposes[1], True).shape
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

    It is one problem unless the batches need more than two strides.
    """
    a, b = operands["a"][1], operands["b"][1]
    shapes = shapes_of("gemm", a, b, transposes)
    batches, planes = [Layout.dense(shapes.batch)], {}  # the first numbers the batches
    for role, (_, info) in operands.items():
        if role in "ab":
            layout = as_matrices(info, transposes[role == "b"], role == "b")
        else:
            layout = result_matrices(info.internal.layout.broadcast_to(shapes.result), a, b)
        layout = layout.broadcast_to(shapes.batch + layout.shape[-2:])
        batches.append(layout.permuted(range(len(shapes.batch))))
        rows, columns = layout.strides[-2:]
        planes[role] = {"a": Axes(m=rows, k=columns), "b": Axes(k=rows, n=columns)}.get(
            role, Axes(m=rows, n=columns)
        )

    # The longest dimension is the batch of each problem, and the next its repeats.
    batches = merged_alike(batches)
    batches = [each.broadcast_to((1, 1, *each.shape)) for each in batches]
    order = sorted(range(len(batches[0].shape)), key=batches[0].shape.__getitem__)
    numbering, *batches = (each.permuted(order) for each in batches)
    *others, repeats, count = numbering.shape
    size, result = Axes(count, shapes.m, shapes.n, shapes.k), []
    for index in itertools.product(*map(range, others)):
        views = {}
        for (role, (number, info)), each in zip(operands.items(), batches, strict=True):
            strides = planes[role]._replace(batch=each.strides[-1])
            offset = each.position(index)
            views[role] = View(
                number, info.element_size, offset, strides, repeats, each.strides[-2]
            )
        origin, (repeat_step, step) = Axes(numbering.position(index)), numbering.strides[-2:]
        given = (views["a"], views["b"], views.get("c"), views["d"])
        result.append(Problem(size, *given, origin, step, repeat_step=repeat_step))
    return result


def transposed(problem: Problem) -> Problem:
    """The product of B's and A's transposes, which is D's. An epilogue cannot follow it."""

    def swapped(view: View) -> View:
        return replace(view, strides=view.strides._replace(m=view.strides.n, n=view.strides.m))

    size, c = problem.size._replace(m=problem.size.n, n=problem.size.m), problem.c
    a, b, d = swapped(problem.b), swapped(problem.a), swapped(problem.d)
    return replace(problem, size=size, a=a, b=b, c=c and swapped(c), d=d)


def stack_batches(problem: Problem) -> Problem:
    """With one B for all, batches whose rows follow on evenly are a single taller product."""
    batches, m, n, k = problem.size
    rows = [view for view in problem.views if view is not problem.b]
    even = m == 1 or all(view.strides.batch == m * view.strides.m for view in rows)
    is_along_k = problem.a.strides.k == 1 or k < 2
    if batches == 1 or problem.b.strides.batch or not is_along_k or not even:
        return problem

    def stacked(view: View) -> View:
        row = view.strides.m if m > 1 else view.strides.batch
        return replace(view, strides=view.strides._replace(batch=0, m=row))

    a, c, d = stacked(problem.a), problem.c and stacked(problem.c), stacked(problem.d)
    return replace(problem, size=Axes(1, batches * m, n, k), a=a, c=c, d=d, stacked_rows=m)
