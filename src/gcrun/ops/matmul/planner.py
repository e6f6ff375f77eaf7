"""From problems and a tiling to dispatches."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gcrun.backends.statistics import spills
from gcrun.core.sizes import ceil_div, round_up
from gcrun.ops.matmul import packing
from gcrun.ops.matmul.aligning import laid_out_b
from gcrun.ops.matmul.builder import Builder, Product, a_values, operand_values
from gcrun.ops.matmul.matrix_tilings import Packed
from gcrun.ops.matmul.problem import BATCH, Axes, M, N, Problem, fitting_extents
from gcrun.ops.matmul.tilings import Swept, Tiling
from gcrun.ops.matmul.waves import tail_cut
from gcrun.ops.plan import Plan, Window
from gcrun.runtime.device import Device

_REDUCE_THREADS = 128
_OLD_LOOP_CAP = 60_000  # a little under 65,535, for the loops around the main one


def make_plan(
    device: Device, product: Product, problems: Sequence[Problem], tiling: Tiling
) -> Plan:
    builder = Builder(device, product)
    for problem in _as_launched(builder, problems, tiling):
        if problem.size.k and not isinstance(tiling, (Packed, Swept)):
            problem = replace(problem, b=laid_out_b(builder, problem))
        if tiling.tail and (cut := tail_cut(device.info, product.kind, tiling, problem.size)):
            # Nothing orders the two, so the tail's short workgroups fill the body's last gaps.
            _Planner(builder, replace(tiling, splits=1)).add(problem.block(Axes(), cut.body))
            problem = problem.block(cut.start, cut.tail)
        _Planner(builder, tiling).add(problem)
    return builder.plan()


def _as_launched(
    builder: Builder, problems: Sequence[Problem], tiling: Tiling
) -> Iterator[Problem]:
    """Repeats share a dispatch, unless they are so large that each fills the device by itself."""
    most = builder.device.info.limits.max_workgroup_count[2]
    for problem in problems:
        # An aligned copy of B may be eight times as large, and repeats cannot be cut.
        fits = all(8 * view.span_bytes(problem.size) <= builder.limit for view in problem.views)
        if fits and problem.d.repeats <= most and not isinstance(tiling, Packed):
            yield problem
        else:
            yield from problem.each_repeat()


def plan_spills(device: Device, product: Product, problem: Problem, tiling: Tiling) -> bool:
    """Whether the driver says that the multiplying shader has too few registers."""
    if "pipelineExecutableInfo" not in device.info.features:
        return False
    steps = make_plan(device, product, [problem], tiling).steps
    main = f"/{tiling.shader_for(device.info, product.kind)}.comp"
    programs = [step.dispatch.program for step in steps if step.dispatch.shader.name.endswith(main)]
    with device.internal.driver as backend:
        return any(spills(backend.statistics(program)) for program in programs)


class _Planner:
    def __init__(self, builder: Builder, tiling: Tiling) -> None:
        self._builder = builder
        self._tiling = tiling
        self._info = builder.device.info
        self._kind = builder.product.kind
        self._step = tiling.tile(self._info, self._kind)[2]

    def add(self, problem: Problem) -> None:
        if problem.patches is None or not problem.size.k:
            self._add_blocks(problem)
            return
        pixels, line = problem.patches.pixels, problem.origin.m

        def is_too_large(first: int, stop: int) -> bool:
            low, high = pixels.span(first, stop)
            return (high + 1 - low) * problem.a.element_size > self._builder.limit

        for first, stop in pixels.runs(line, line + problem.size.m, is_too_large):
            size = problem.size._replace(m=stop - first)
            self._add_blocks(problem.block(Axes(m=first - line), size))

    def _add_blocks(self, problem: Problem) -> None:
        needs = functools.partial(self._needs, problem)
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
        return self._builder.result_bindings(block) + 2 <= self._info.limits.max_storage_bindings

    def _split(self, k: int) -> tuple[int, int]:
        """Into how many runs of what depth `k` is cut."""
        step = self._step
        rounds = ceil_div(ceil_div(k, step), self._tiling.splits)
        most = max(1, _OLD_LOOP_CAP // self._tiling.loops_per_round())
        if rounds > most and self._builder.device.internal.loop_cap:
            rounds = most
        return ceil_div(k, rounds * step), rounds * step

    def _needs(self, problem: Problem, size: Axes) -> list[tuple[int, Sequence[int]]]:
        k = problem.size.k
        splits = ceil_div(k, size.k) * self._split(size.k)[0] if k else 0
        sums = 4 * problem.d.repeats * size.batch * size.m * round_up(size.n, 4)
        in_parts = splits != 1 or not self._finishes(problem)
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
        repeats = block.d.repeats
        size = max(4 * repeats * splits * layer, 16)
        sums = Window(self._builder.scratch("sums", size), 0, size)
        values: dict[str, object] = {"PARTIAL": True, "d_row": row, "d_batch": m * row}
        values["d_repeat"] = splits * layer
        done = 0
        for run in runs:
            self._multiply(run, [sums], values | {"d_offset": done * layer, "d_split": layer})
            done += self._split(run.size.k)[0]
        (target, *rest), values = self._builder.result(block)
        values |= {"m": m, "n": n, "batches": batches, "splits": splits}
        groups = ceil_div(layer // 4, _REDUCE_THREADS)
        windows = [target, sums, *rest]
        self._builder.add("reduce", groups, values, windows, finishes=block, repeats=repeats)

    def _multiply(
        self, block: Problem, result: Sequence[Window | bytes], result_values: Mapping[str, object]
    ) -> None:
        builder, tiling = self._builder, self._tiling
        batches, m, n, k = block.size
        splits, depth = self._split(k)
        values: dict[str, object] = {**tiling.constants(self._info, self._kind)}
        values |= {"m": m, "n": n, "k": k, "batches": batches, "splits": splits, "depth": depth}
        values |= {**tiling.probed_constants(builder.device, self._kind), **result_values}
        if isinstance(tiling, Packed):
            a, b, operands = packing.pack_operands(builder, tiling, block)
        else:
            a, operands = a_values(builder, block)
            b, b_values = operand_values(builder, "b", block.b, block.size)
            operands |= b_values
        values |= operands
        builder.add(
            tiling.shader_for(self._info, self._kind),
            tiling.workgroups(splits * tiling.tiles(self._info, self._kind, block.size)),
            values | tiling.launch_constants(block.size, values),
            [result[0], a, b, *result[1:]],
            finishes=None if "PARTIAL" in values else block,
            tiling=tiling,
            repeats=block.d.repeats,
        )
