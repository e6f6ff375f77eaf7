"""A reduction program as dispatches: one, or two if its lines are cut into slices.

Each becomes several where a tensor is larger than a binding.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from typing import TypeAlias

from gcrun.core.errors import UnsupportedError
from gcrun.core.sizes import ceil_div
from gcrun.ops.codegen.launching import ProgramLauncher
from gcrun.ops.plan import VECTOR_BYTES, Plan, Step, Window, binding_bytes, window
from gcrun.ops.reduction.geometry import Geometry, choose_geometry, line_steps, merging
from gcrun.ops.reduction.program import ReductionProgram
from gcrun.ops.reduction.source import reduction_source
from gcrun.runtime.device import Device

_MAX_TERMS = 2**32 - 2**20  # they are numbered in 32 bits, and so are the steps beyond the last
_MAX_TEAMS = 2**31

Teams: TypeAlias = tuple[range, range, range]  # their outer indices, slices and runs of columns


class _Stage(enum.IntEnum):
    WHOLE, SLICES, MERGE = range(3)


class _SliceTooLongError(Exception):
    """One team's part of a tensor is larger than a binding."""


def plan_reduction(device: Device, program: ReductionProgram, scratch: int) -> Plan:
    """`scratch` is the operand that the plan's temporary buffer will be, if it needs one."""
    name, terms = program.operation.name, max(program.before.size, program.after.size)
    if terms > _MAX_TERMS:
        raise UnsupportedError(f"{name} takes at most {_MAX_TERMS:,} elements, not {terms:,}")
    for bits in range(line_steps(program).bit_length() + 4, -1, -1):
        geometry = choose_geometry(device, program, 1 << bits)
        if geometry.slices > 1 and program.free_binding is None:
            break
        try:
            return _Planner(device, program, geometry, scratch).plan()
        except _SliceTooLongError:
            continue
    raise UnsupportedError(
        f"{name} along {program.extents.length:,} elements needs more or larger storage bindings "
        f"than {device.info.name} has"
    )


class _Planner:
    def __init__(
        self, device: Device, program: ReductionProgram, geometry: Geometry, scratch: int
    ) -> None:
        self._device, self._program, self._geometry = device, program, geometry
        self._scratch, self._is_sliced = scratch, geometry.slices > 1
        source = reduction_source(program, self._is_sliced)
        self._launcher = ProgramLauncher(device, program, program.operation.name, source)

    def plan(self) -> Plan:
        program, geometry, (outer, _, inner) = self._program, self._geometry, self._program.extents
        teams = (range(outer), range(geometry.slices), range(geometry.column_runs))
        if not self._is_sliced:
            return Plan([*self._steps(_Stage.WHOLE, geometry, teams)])
        steps = [*self._steps(_Stage.SLICES, geometry, teams)]
        if not program.operation.keeps_shape:
            teams = (teams[0], range(1), teams[2])
        steps += self._steps(_Stage.MERGE, merging(geometry, program), teams)
        return Plan(steps, [outer * inner * geometry.slices * program.statistic.state_bytes])

    def _steps(self, stage: _Stage, geometry: Geometry, teams: Teams) -> Iterator[Step]:
        """One dispatch, or else those for two halves of the teams."""
        limits, count = self._program.limits, math.prod(map(len, teams))
        groups = ceil_div(count * geometry.lanes, geometry.threads)
        fits_grid = groups <= math.prod(limits.max_workgroup_count[:2]) and count <= _MAX_TEAMS
        if fits_grid and self._largest_window(stage, teams) <= binding_bytes(limits):
            yield self._step(stage, geometry, teams, groups)
            return
        cuts = [_halves(teams, axis) for axis in range(3) if len(teams[axis]) > 1]
        if not cuts:
            raise _SliceTooLongError
        for half in min(cuts, key=lambda halves: self._largest_window(stage, halves[0])):
            yield from self._steps(stage, geometry, half)

    def _step(self, stage: _Stage, geometry: Geometry, teams: Teams, groups: int) -> Step:
        program, (_, length, inner) = self._program, self._program.extents
        windows = self._windows(stage, teams)
        first_state = 0
        if self._is_sliced:
            first_state = [*windows.values()][-1].offset // program.statistic.state_bytes
        parts = [length, inner, geometry.lanes.bit_length() - 1, geometry.batches]
        parts += [*(each.start for each in teams), geometry.slices]
        parts += [*map(len, teams), first_state & 0xFFFFFFFF]
        values = {
            "THREADS": geometry.threads,
            "STAGE": int(stage),
            "HELD": geometry.held,
            "WIDTH": 1 if inner == 1 else program.run,
            "WHOLE_RUNS": (length if inner == 1 else inner) % program.run == 0,
            "ONE_BATCH": geometry.batches == 1,
        }
        return self._launcher.step(windows, parts, groups, values, program.has_aligned_runs)

    def _largest_window(self, stage: _Stage, teams: Teams) -> int:
        return max(each.size for each in self._windows(stage, teams).values())

    def _windows(self, stage: _Stage, teams: Teams) -> dict[int, Window]:
        """What each binding must hold, in their order."""
        program, keeps_shape = self._program, self._program.operation.keeps_shape
        terms, lines = self._terms(teams), self._lines(teams)
        windows = {}
        for access in program.accesses:
            if access in program.before.loads:
                is_used, (first, last) = keeps_shape or stage != _Stage.MERGE, terms
            else:
                is_used, (first, last) = stage != _Stage.SLICES, terms if keeps_shape else lines
            if is_used:
                windows[access.binding] = self._launcher.window(access, first, last)
            else:
                windows.setdefault(access.binding, Window(access.tensor.operand, 0, VECTOR_BYTES))
        if self._is_sliced:
            size = program.statistic.state_bytes
            start, stop = (line * self._geometry.slices * size for line in (lines[0], lines[1] + 1))
            start -= start % math.lcm(size, VECTOR_BYTES, program.limits.binding_alignment)
            windows[len(windows)] = window(self._device, self._scratch, start, stop)
        return windows

    def _lines(self, teams: Teams) -> tuple[int, int]:
        """The numbers of the first and last line of these teams."""
        (outer, _, runs), inner, run = teams, self._program.extents.inner, self._program.run
        last_column = min(runs.stop * run, inner) - 1
        return outer.start * inner + runs.start * run, outer[-1] * inner + last_column

    def _terms(self, teams: Teams) -> tuple[int, int]:
        """The numbers of the first and last term that these teams may load."""
        (outer, slices, _), (_, length, inner) = teams, self._program.extents
        start, stop = slices.start * self._geometry.steps, slices.stop * self._geometry.steps
        if inner == 1:  # a row may start within a run, and a lane past its end repeats the last run
            start, stop = max(start - 2, 0) * self._program.run, stop * self._program.run
        first, last = (line % inner for line in self._lines(teams))
        return (
            (outer.start * length + start) * inner + first,
            (outer[-1] * length + min(stop, length) - 1) * inner + last,
        )


def _halves(teams: Teams, axis: int) -> list[Teams]:
    whole, middle = teams[axis], ceil_div(len(teams[axis]), 2)
    halves = (
        (*teams[:axis], half, *teams[axis + 1 :]) for half in (whole[:middle], whole[middle:])
    )
    return [(outer, slices, runs) for outer, slices, runs in halves]
