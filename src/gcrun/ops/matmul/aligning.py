"""Copying B into the layout that reads fastest, where that repays the copy."""

from __future__ import annotations

from dataclasses import replace

from gcrun.core.sizes import ceil_div, round_up
from gcrun.ops.matmul.builder import Builder, operand_values
from gcrun.ops.matmul.problem import Axes, K, N, Problem, View, fitting_extents

_THREADS = 128  # of align.comp
_OCTET = 8
_ROWS_THAT_REPAY = 64  # of A, on a software driver, which reads B along K three times slower


def laid_out_b(builder: Builder, problem: Problem) -> View:
    """The problem's B, or a view of a copy in scratch."""
    b, size, is_constant = problem.b, problem.size, builder.product.constant_b
    along_k, is_gpu = b.runs_along_k(N), builder.device.info.is_gpu
    if along_k and not is_gpu and size.n > 1 and (is_constant or size.m >= _ROWS_THAT_REPAY):
        return _as_rows(builder, b, size)
    if not is_constant or b.is_aligned(K if along_k else N, _OCTET):
        return b
    if not along_k:
        return _as_rows(builder, b, size)
    return _swapped(_as_rows(builder, _swapped(b), size._replace(n=size.k, k=size.n)))


def _swapped(view: View) -> View:
    return replace(view, strides=view.strides._replace(n=view.strides.k, k=view.strides.n))


def _as_rows(builder: Builder, b: View, product_size: Axes) -> View:
    """Add the steps that copy `b` into aligned rows of N elements, one for each k."""
    batches, _, n, k = product_size
    size = Axes(batches if b.strides.batch else 1, 1, n, k)
    row = round_up(n, _OCTET)
    is_new = not builder.has_scratch(b)
    repeats, elements = b.repeats if b.repeat_stride else 1, size.batch * k * row
    operand = builder.scratch(b, repeats * elements * b.element_size)
    strides = Axes(k * row * (size.batch > 1), 0, 1, row)
    copy = View(operand, b.element_size, 0, strides, b.repeats, elements * (repeats > 1))
    whole = Problem(size, b, b, None, copy, Axes(), 0)
    extents = fitting_extents(size, [b, copy], lambda _: (), builder.limit)
    for block in whole.blocks(extents) if is_new else ():
        source, values = operand_values(builder, "b", block.b, block.size)
        target, offset = builder.window(block.d, block.size._replace(n=round_up(block.size.n, 4)))
        values |= block.size._asdict() | {"batches": block.size.batch, "d_offset": offset}
        values |= {"d_row": block.d.strides.k, "d_batch": block.d.strides.batch}
        values["d_repeat"] = copy.repeat_stride
        squares = block.size.batch * ceil_div(block.size.k, 4) * ceil_div(block.size.n, 4)
        groups = ceil_div(squares, _THREADS)
        once = builder.product.constant_b
        builder.add("align", groups, values, [target, source, source], once=once, repeats=repeats)
    return copy
