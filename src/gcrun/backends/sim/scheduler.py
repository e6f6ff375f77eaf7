"""Running a launch in batches of workgroups, so that its memory stays bounded."""

from __future__ import annotations

import functools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gcrun.backends import waiting
from gcrun.backends.sim.batch import Batch, LaunchState
from gcrun.backends.sim.bindings import Globals
from gcrun.backends.sim.execution import MAX_ROUNDS, Execution, Pause
from gcrun.backends.sim.functions import Block
from gcrun.backends.sim.lanes import Lanes, Mask
from gcrun.backends.sim.launch import EndlessError, Launch, OutOfStepsError
from gcrun.backends.sim.observer import Observer
from gcrun.backends.sim.program import Program
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Op

# The most lanes and bytes of one batch, and of all that wait for later workgroups.
_BATCH_LANES, _BATCH_BYTES = 1 << 14, 1 << 27
_RESIDENT_LANES, _RESIDENT_BYTES = 1 << 18, 1 << 30
# Lanes that contend for a word or wait for each other take turns, and the rest of a batch idles.
_CONTENDING_LANES = 1 << 10
_CONTENDING = (Op.AtomicCompareExchange, Op.AtomicExchange, Op.AtomicLoad)
_POLLS_BEFORE_NEXT_BATCH = 4096
_STEPS_BETWEEN_CHECKS = 1000


def simulate(program: Program, launch: Launch, observers: Sequence[Observer] = ()) -> int:
    """Run a launch to its end, and return the steps that it took."""
    scheduler = _Scheduler(program, launch, observers)
    with np.errstate(all="ignore"):
        scheduler.run()
    return scheduler.state.steps


class _Paused(NamedTuple):
    execution: Execution
    stuck_at: int | None = None  # it is no use to go on before memory has changed since then
    wants_next_batch: bool = False


class _Scheduler:
    def __init__(self, program: Program, launch: Launch, observers: Sequence[Observer]) -> None:
        self._program = program
        self._launch = launch
        self._code = code = program.code(launch.subgroup_size)
        self.state = LaunchState(observers)
        self._globals = Globals(program, code, launch, self.state)
        self._seconds = waiting.timeout()
        self._deadline = time.monotonic() + self._seconds
        everything = range(math.prod(launch.grid))
        self._workgroups = everything if launch.workgroups is None else launch.workgroups
        self._started = 0
        self._paused: list[_Paused] = []
        self._executions = Counter[Batch]()
        # A workgroup with barriers runs as one, unless nothing else can go on.
        self._splits_workgroups = False
        self._parts = Counter[object]()
        self._at_barriers = defaultdict[object, list[tuple[Execution, Mask]]](list)

        group_size = math.prod(program.local_size)
        group_bytes = group_size * code.lane_bytes + 4 * self._globals.shared_bytes()
        contends = program.interface.has_loops and not code.ops.isdisjoint(_CONTENDING)
        lanes = _CONTENDING_LANES if contends else _BATCH_LANES
        self._batch_groups = max(1, min(lanes // group_size, _BATCH_BYTES // group_bytes))
        self._resident_groups = min(_RESIDENT_LANES // group_size, _RESIDENT_BYTES // group_bytes)

    def run(self) -> None:
        while execution := self._next():
            pause, batch = execution.run(), execution.batch
            if pause is Pause.BARRIER:
                self._at_barriers[execution.part_of].append((execution, batch.mask))
                self._meet(execution.part_of)
            elif pause is None:
                self._parts[execution.part_of] -= 1
                self._meet(execution.part_of)
                self._executions[batch] -= 1
                if not self._executions[batch]:
                    del self._executions[batch]
                    batch.tell(batch.listeners.end)
            elif pause is Pause.ENDLESS:
                raise self._endless(execution, "never ends, since nothing in it leads to its exit")
            elif pause is Pause.TOO_LONG:
                why = f"has not ended after {MAX_ROUNDS} rounds, the most that the simulator runs"
                raise self._endless(execution, why)
            else:
                self._put_aside(execution, is_stuck=pause is Pause.STUCK)

    def _put_aside(self, execution: Execution, *, is_stuck: bool) -> None:
        """The other workgroups go on, and the other subgroups too if these lanes are stuck."""
        batch, lanes, looping = execution.batch, execution.batch.lanes, execution.loop[1].lanes
        if is_stuck and self._splits_workgroups and not execution.part_of:
            group = int(lanes.group[looping[0]])
            self._split(execution, lanes.group == group)
            execution.part_of, self._parts[batch, group] = (batch, group), 1
        by_subgroup = is_stuck and (execution.part_of or not self._code.has_workgroup_barriers)
        units = lanes.subgroup if by_subgroup else lanes.group
        self._split(execution, np.isin(units, units[looping]))
        has_waited = execution.loop[2] >= _POLLS_BEFORE_NEXT_BATCH
        self._paused.append(
            _Paused(execution, self.state.changes if is_stuck else None, has_waited)
        )

    def _split(self, execution: Execution, stays: Array) -> None:
        if others := execution.split_off(stays):
            self._executions[execution.batch] += 1
            self._parts[execution.part_of] += 1
            self._paused.append(_Paused(others))

    def _meet(self, workgroup: object) -> None:
        """Once all parts of a workgroup are at a barrier, they pass it together."""
        if len(self._at_barriers[workgroup]) != self._parts[workgroup]:
            return
        masks = defaultdict[tuple[Batch, tuple[Block, ...]], list[Mask]](list)
        for execution, mask in self._at_barriers.pop(workgroup):
            masks[execution.batch, execution.last_blocks].append(mask)
            self._paused.append(_Paused(execution))
        for (batch, blocks), arrived in masks.items():
            batch.mask = functools.reduce(Mask.joined, arrived)
            assert blocks[-1].barrier is not None
            blocks[-1].barrier(batch)

    def _next(self) -> Execution | None:
        ready = [each for each in self._paused if each.stuck_at != self.state.changes]
        if all(each.wants_next_batch for each in ready) and (started := self._start_batch()):
            return started
        if ready:
            self._paused.remove(ready[0])
            return ready[0].execution
        if not self._paused:
            return None
        if self._code.has_workgroup_barriers and not self._splits_workgroups:
            self._splits_workgroups = True
            self._paused = [_Paused(each.execution) for each in self._paused]
            return self._next()
        stuck = self._paused[0].execution
        why = "waits for a change of memory that never comes"
        if self._started < len(self._workgroups):
            why += f", while {self._started} workgroups are started and no more fit on the device"
        elif stuck.batch.lanes.group_size > 1:
            why += ". The invocations of one subgroup cannot count on overtaking each other"
        raise self._endless(stuck, why)

    def _start_batch(self) -> Execution | None:
        resident = sum(len(batch.lanes.workgroups) for batch in self._executions)
        chosen = self._workgroups[self._started : self._started + self._batch_groups]
        if not len(chosen) or (resident and resident + len(chosen) > self._resident_groups):
            return None
        self._started += len(chosen)
        launch = self._launch
        lanes = Lanes(np.array(chosen), launch.grid, self._program.local_size, launch.subgroup_size)
        batch = Batch(self.state, lanes)
        self._executions[batch] = 1
        batch.tell(batch.listeners.begin)
        return Execution(self._code, batch, self._globals.of_batch(batch), self._check_limits)

    def _check_limits(self) -> None:
        state, name, most = self.state, self._program.shader.name, self._launch.max_steps
        state.next_check = state.steps + _STEPS_BETWEEN_CHECKS
        if most is not None and state.steps > most:
            raise OutOfStepsError(f"{name} takes more than {most} steps on the simulator")
        if time.monotonic() > self._deadline:
            raise EndlessError(
                f"the simulator did not finish {name} within {self._seconds:g} s. It may be in an "
                "endless loop; if the work is just long, raise GCRUN_TIMEOUT"
            )

    def _endless(self, execution: Execution, why: str) -> EndlessError:
        loop, mask, _ = execution.loop
        shader, where = self._program.shader, self._program.shader.name
        if shader.source is not None and loop.line:
            where = str(shader.source.line(loop.line))
        invocation = execution.batch.lanes.invocation(int(mask.lanes[0]))
        message = f"{where}: the launch cannot end: in invocation {invocation}, this loop {why}"
        return EndlessError(message, loop.line)
