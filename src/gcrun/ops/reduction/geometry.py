"""How invocations share the terms of a reduction. See shaders/reduction/frame.glsl."""

from __future__ import annotations

import math
from typing import NamedTuple

from gcrun.core.sizes import ceil_div
from gcrun.ops.plan import streaming_constants
from gcrun.ops.reduction.program import ReductionProgram
from gcrun.runtime.device import Device

_HELD_TERMS = 32  # by one invocation, in registers
_LOADS_IN_FLIGHT = 8  # of one invocation
_LINE_RUNS = 8  # neighbouring invocations should read a cache line of 128 bytes
_COLUMN_TEAMS = 32  # and in a large tensor 512 bytes
_MAX_THREADS = 1024
_THREADS_PER_UNIT = 1024  # that keep a compute unit's memory requests in flight
_USUAL_UNITS = 32  # where a GPU does not say
_CPU_THREADS = 512
_WAVES = 4  # of slices over the device, so that the last costs little
_SHORT_BATCHES = 4  # so few take less time than a second dispatch
_MAX_BATCHES = 256  # a longer chain of additions loses digits
_LOOPS_PER_TERM = 16  # besides those that locate it; at most, and with a margin


class Geometry(NamedTuple):
    threads: int
    lanes: int  # of a team
    held: int  # the runs of a batch
    batches: int  # of a lane, in one slice
    slices: int
    column_runs: int  # each of which takes a team

    @property
    def steps(self) -> int:
        """Of one slice: runs along a row, or rows of columns."""
        return self.lanes * self.held * self.batches


def line_steps(program: ReductionProgram) -> int:
    """The most steps that a line takes. A row may start in the middle of a run."""
    (outer, length, inner), run = program.extents, program.run
    if inner > 1 or not length:
        return length
    return ceil_div(length + (run - math.gcd(length, run) if outer > 1 else 0), run)


def choose_geometry(device: Device, program: ReductionProgram, longest: int) -> Geometry:
    """A slice has at most `longest` steps, which is a power of two."""
    info, (outer, _, inner), steps = device.info, program.extents, max(line_steps(program), 1)
    column_runs = ceil_div(inner, program.run)
    teams = outer * column_runs
    wanted = _CPU_THREADS  # the invocations that fill the device
    held = 1
    if info.is_gpu:
        wanted = (info.compute_units or _USUAL_UNITS) * _THREADS_PER_UNIT
        in_flight = _LOADS_IN_FLIGHT // max(len(program.before.loads), 1)
        held = max(1, min(_HELD_TERMS // program.run, in_flight))
    threads = _threads(device, program, _power_of_two(ceil_div(steps, held)))

    lanes = max(ceil_div(wanted, teams), ceil_div(steps, held * _MAX_BATCHES))
    if inner == 1:
        most = threads
        lanes = max(lanes, _LINE_RUNS, ceil_div(steps, held)) if info.is_gpu else lanes
    else:
        is_large = teams * steps >= wanted * held
        abreast = min(_COLUMN_TEAMS if is_large else _LINE_RUNS, _power_of_two(column_runs))
        most = max(threads // abreast, 1)
    lanes = min(_power_of_two(min(lanes, steps)), most, longest)
    held = min(held, ceil_div(steps, lanes), longest // lanes)

    batches = ceil_div(steps, lanes * held)
    slices = ceil_div(batches, min(_most_batches(device, program, held), longest // (lanes * held)))
    if teams * lanes < wanted and batches > _SHORT_BATCHES and program.free_binding is not None:
        # Beyond the root, reading the states of the slices costs more than reading their terms.
        slices = max(slices, min(ceil_div(_WAVES * wanted, teams * lanes), math.isqrt(steps)))
    each = ceil_div(batches, slices)
    slices = ceil_div(batches, each)
    return Geometry(threads, lanes, held, each if program.before.size else 0, slices, column_runs)


def merging(geometry: Geometry, program: ReductionProgram) -> Geometry:
    """For the dispatches that take the states of the slices."""
    if program.operation.keeps_shape:
        return geometry
    lanes = min(_power_of_two(geometry.slices), geometry.threads)
    return geometry._replace(lanes=lanes, held=1)


def _threads(device: Device, program: ReductionProgram, holding: int) -> int:
    """More than usual, if `holding` of them keep a row in registers that is needed twice."""
    info, usual = device.info, streaming_constants(device)["THREADS"]
    most = min(
        _MAX_THREADS,
        info.limits.max_workgroup_invocations,
        info.limits.max_workgroup_size[0],
        info.limits.max_shared_bytes // program.statistic.state_bytes,
    )
    is_needed_twice = program.operation.keeps_shape and program.extents.inner == 1
    # The registers of smaller GPUs do not hold so many invocations.
    return (
        holding
        if is_needed_twice and info.kind == "discrete" and usual < holding <= most
        else usual
    )


def _most_batches(device: Device, program: ReductionProgram, held: int) -> int:
    most = _MAX_BATCHES if program.free_binding is not None else 2**32
    if (cap := device.internal.loop_cap) is None:
        return most
    rounds = held * program.run * (_LOOPS_PER_TERM + 2 * (program.axes + len(program.accesses)))
    return max(1, min(most, cap // rounds))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
