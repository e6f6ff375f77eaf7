"""From problems and a tiling to dispatches."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gcrun.core.sizes import ceil_div, round_up
from gcrun.ops.matmul import packing
from gcrun.ops.matmul.builder import Builder, Product, operand_values
from gcrun.ops.matmul.matrix_tilings import Packed
from gcrun.ops.matmul.problem import BATCH, Axes, M, N, Problem, View, fitting_extents
from gcrun.ops.matmul.tilings import Tiling
from gcrun.ops.plan import Plan, Window
from gcrun.runtime.device import Device

_FLAT_THREADS = 128  # of reduce.comp and align.comp
_OLD_LOOP_CAP = 60_000  # a little under 65,535, for the loops around the main one


def make_plan(
    device: Device, product: Product, problems: Sequence[Problem], tiling: Tiling
) -> Plan:
    builder = Builder(device, product)
    for problem in problems:
        if product.constant_b and problem.size.k and not isinstance(tiling, Packed):
            problem = replace(problem, b=_aligned_copy(builder, problem))
        _Planner(builder, tiling).add(problem)
    return builder.plan()


def _aligned_copy(builder: Builder, problem: Problem) -> View:
    """A view of B in scratch, as aligned rows, and the one-time steps that copy it there."""
    b, (batches, _, n, k) = problem.b, problem.size
    size = Axes(batches if b.strides.batch else 1, 1, n, k)
    row = round_up(n, 8)
    is_new = not builder.has_scratch(b)
    operand = builder.scratch(b, size.batch * k * row * b.element_size)
    copy = View(operand, b.element_size, 0, Axes(k * row * (size.batch > 1), 0, 1, row))
    whole = Problem(size, b, b, None, copy, Axes(), 0)
    extents = fitting_extents(size, [b, copy], lambda _: (), builder.limit)
    for block in whole.blocks(extents) if is_new else ():
        source, values = operand_values(builder, "b", block.b, block.size)
        target, offset = builder.window(block.d, block.size._replace(n=round_up(block.size.n, 4)))
        values |= block.size._asdict() | {"batches": block.size.batch, "d_offset": offset}
        values |= {"d_row": block.d.strides.k, "d_batch": block.d.strides.batch}
        quads = block.size.batch * block.size.k * ceil_div(block.size.n, 4)
        groups = ceil_div(quads, _FLAT_THREADS)
        builder.add("align", groups, values, [target, source, source], once=True)
    return copy


class _Planner:
    def __init__(self, builder: Builder, tiling: Tiling) -> None:
        self._builder = builder
        self._tiling = tiling
        self._info = builder.device.info
        self._kind = builder.product.kind
        self._step = tiling.tile(self._info, self._kind)[2]

    def add(self, problem: Problem) -> None:
        needs = functools.partial(self._needs, problem.size.k)
        extents = fitting_extents(problem.size, problem.views, needs, self._builder.limit)
        for block in problem.blocks(extents._replace(k=problem.size.k)):
            runs = list(block.blocks(extents)) if block.size.k else []
            splits = sum(self._split(run.size.k)[0] for run in runs)
            if splits == 1 and self._finishes(block):
                self._multiply(block, *self._builder.result(block))
            else:
                self._in_parts(block, runs, splits)

    def _finishes(self, block: Problem) -> bool:
        """Whether the multiplying shader can store the results itself."""
        if self._builder.product.epilogue and not self._tiling.holds_epilogue(
            self._info, self._kind
        ):
            return False
        return self._builder.result_bindings(block) + 2 <= self._info.limits.max_storage_bindings

    def _split(self, k: int) -> tuple[int, int]:
        """Into how many runs of what depth `k` is cut."""
        step = self._step
        rounds = ceil_div(ceil_div(k, step), self._tiling.splits)
        most = max(1, _OLD_LOOP_CAP // self._tiling.loops_per_round())
        if rounds > most and self._builder.device.internal.loop_cap:
            rounds = most
        return ceil_div(k, rounds * step), rounds * step

    def _needs(self, k: int, size: Axes) -> list[tuple[int, Sequence[int]]]:
        splits = ceil_div(k, size.k) * self._split(size.k)[0] if k else 0
        sums = 4 * size.batch * size.m * round_up(size.n, 4)
        in_parts = splits != 1 or self._builder.product.epilogue is not None
        # The need that depends on the epilogue comes last, so that it has no say in how K is cut.
        needs: list[tuple[int, Sequence[int]]] = []
        if isinstance(self._tiling, Packed):
            needs += packing.needs(self._info, self._kind, self._tiling, size)
        return [*needs, (splits * sums * in_parts, (BATCH, M, N))]

    def _in_parts(self, block: Problem, runs: Sequence[Problem], splits: int) -> None:
        """Leave each run's sums in scratch, and add them up with reduce.comp."""
        batches, m, n, _ = block.size
        row = round_up(n, 4)
        layer = batches * m * row
        size = max(4 * splits * layer, 16)
        sums = Window(self._builder.scratch("sums", size), 0, size)
        values: dict[str, object] = {"PARTIAL": True, "d_row": row, "d_batch": m * row}
        done = 0
        for run in runs:
            self._multiply(run, [sums], values | {"d_offset": done * layer, "d_split": layer})
            done += self._split(run.size.k)[0]
        (target, *rest), values = self._builder.result(block)
        values |= {"m": m, "n": n, "batches": batches, "splits": splits}
        groups = ceil_div(layer // 4, _FLAT_THREADS)
        self._builder.add("reduce", groups, values, [target, sums, *rest], finishes=block)

    def _multiply(
        self, block: Problem, result: Sequence[Window | bytes], result_values: Mapping[str, object]
    ) -> None:
        builder, tiling = self._builder, self._tiling
        batches, m, n, k = block.size
        splits, depth = self._split(k)
        values: dict[str, object] = {**tiling.constants(self._info, self._kind)}
        values |= {"m": m, "n": n, "k": k, "batches": batches, "splits": splits, "depth": depth}
        values |= result_values
        if isinstance(tiling, Packed):
            a, b, operands = packing.pack_operands(builder, tiling, block)
        else:
            a, operands = operand_values(builder, "a", block.a, block.size)
            b, b_values = operand_values(builder, "b", block.b, block.size)
            operands |= b_values
        values |= operands
        builder.add(
            tiling.shader_for(self._info, self._kind),
            splits * tiling.tiles(self._info, self._kind, block.size),
            values | tiling.launch_constants(block.size, values),
            [result[0], a, b, *result[1:]],
            finishes=None if "PARTIAL" in values else block,
            tiling=tiling,
        )
