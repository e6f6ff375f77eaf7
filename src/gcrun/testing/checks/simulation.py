"""Running a launch of any device on the simulator, or as much of it as takes a few seconds."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from gcrun.backends.protocol import Buffer, BufferAccess, Range
from gcrun.backends.sim.lanes import Lanes
from gcrun.backends.sim.launch import EndlessError, Launch, OutOfStepsError
from gcrun.backends.sim.memory import Memory
from gcrun.backends.sim.observer import Observer
from gcrun.backends.sim.program import Program
from gcrun.backends.sim.scheduler import simulate
from gcrun.core.dtypes import Array
from gcrun.shader.compiled import Shader
from gcrun.spirv.evaluate import Number
from gcrun.testing.checks.sampling import corners, sample
from gcrun.testing.checks.sandbox import Sandbox

# A step is one instruction for a batch of invocations. Those of a narrow batch are quicker.
MAX_STEPS, MAX_NARROW_STEPS = 400_000, 1_200_000
_NARROW_INVOCATIONS = 1024
TRIAL_STEPS = 150_000  # for a run that another may take the place of
MAX_WORK = 150_000_000  # instructions of single invocations
_FEW_INVOCATIONS = 16384  # a launch of so many is run whole at once
_FIRST_INVOCATIONS = 4096  # of a larger one, so many show how much work an invocation is
_MOST_OF_WHOLE, _MOST_OF_SAMPLE = 1 << 21, 1 << 18  # invocations
_USUAL_SUBGROUP_SIZE = 32

_Observers = TypeVar("_Observers", bound=Sequence[Observer | None])


@dataclass(eq=False)
class Run(Generic[_Observers]):
    """`ending` says why it stopped early. `work` is the `steps` of an average batch."""

    subgroup_size: int
    workgroups: Sequence[int]
    memories: dict[Buffer, Memory]
    observers: _Observers
    ending: EndlessError | OutOfStepsError | None = None
    steps: int = 0
    work: float = 0


class _Batches(Observer):
    count = 0

    def begin(self, batch: Lanes) -> None:
        self.count += 1


@functools.lru_cache(maxsize=256)
def _program(shader: Shader, constants: tuple[tuple[str, Number], ...], bits: int) -> Program:
    return Program(shader, dict(constants), mediump_bits=bits)


class Simulation(Generic[_Observers]):
    """Raises UnsupportedError if the simulator cannot run the shader.

    `observers` makes those of one run, from its memories and its number of workgroups.
    `undefined` marks the bytes of some spans that nobody has written.
    """

    def __init__(
        self,
        box: Sandbox,
        observers: Callable[[dict[Buffer, Memory], int], _Observers],
        undefined: dict[Buffer, Array] | None = None,
        mediump_bits: int = 32,
    ) -> None:
        self._box, self._observers, self._undefined = box, observers, undefined or {}
        self.program = _program(box.shader, tuple(box.dispatch.constants.items()), mediump_bits)
        self.total = math.prod(box.grid)
        self.is_own_device = box.device.info.is_simulated
        self.subgroup_size = (
            box.dispatch.subgroup_size
            or box.device.internal.driver.backend.info.subgroup_size
            or _USUAL_SUBGROUP_SIZE
        )

    def affordable(self, runs: int = 1) -> Run[_Observers]:
        """The whole launch if so many runs of it are quick, or if the simulator is its device.

        Of a launch with long loops, it is better to finish a few workgroups than to start many.
        """
        size, fewest = math.prod(self.program.local_size), corners(self._box.grid)
        if len(fewest) * size > _NARROW_INVOCATIONS:
            fewest = sorted({0, self.total - 1})
        if self.is_own_device or self.total * size <= _FEW_INVOCATIONS:
            is_wide = self.total * size > _FIRST_INVOCATIONS
            first = self.run(range(self.total), steps=TRIAL_STEPS * is_wide)
        else:
            first = self._sample(max(_FIRST_INVOCATIONS // size, 2), TRIAL_STEPS)
        if isinstance(first.ending, OutOfStepsError):
            return first if self.total * size <= _NARROW_INVOCATIONS else self.run(fewest)
        most = _MOST_OF_WHOLE if self.total * size <= _MOST_OF_WHOLE else _MOST_OF_SAMPLE
        count = int(min(MAX_WORK / runs / max(first.work, 1), most) / size)
        seen = len(first.workgroups)
        if first.ending or seen == self.total or count < min(self.total, 2 * seen):
            return first
        second = self._sample(count)
        return first if isinstance(second.ending, OutOfStepsError) else second

    def _sample(self, count: int, steps: int = 0) -> Run[_Observers]:
        run = self.run(sample(self._box.grid, count), steps=steps)
        if isinstance(run.ending, EndlessError) and len(run.workgroups) < self.total:
            return self.run(range(count), steps=steps)  # they may each wait for the one before
        return run

    def run(
        self, workgroups: Sequence[int], subgroup_size: int = 0, steps: int = 0
    ) -> Run[_Observers]:
        box, batches = self._box, _Batches()
        is_narrow = len(workgroups) * math.prod(self.program.local_size) <= _NARROW_INVOCATIONS
        steps = steps or (MAX_NARROW_STEPS if is_narrow else MAX_STEPS)
        memories = {buffer: self._memory(buffer) for buffer in box.spans}

        def moved(access: BufferAccess) -> Range:
            buffer, offset, size = access.range
            return Range(memories[buffer], offset - box.spans[buffer].start, size)

        observers = self._observers(memories, len(workgroups))
        run = Run(subgroup_size or self.subgroup_size, workgroups, memories, observers)
        launch = Launch(
            box.rebound(moved),
            box.dispatch.push,
            box.grid,
            run.subgroup_size,
            workgroups,
            [memory for memory in memories.values() if memory.address],
            None if self.is_own_device else steps,
        )
        try:
            run.steps = simulate(self.program, launch, [batches, *filter(None, observers)])
            run.work = run.steps / batches.count
        except (EndlessError, OutOfStepsError) as error:
            run.ending = error.with_traceback(None)
        return run

    def _memory(self, buffer: Buffer) -> Memory:
        span, undefined = self._box.spans[buffer], self._undefined.get(buffer)
        data = span.data
        if span.undefined.any():
            data = np.where(span.undefined, np.uint8(0), data)
        elif buffer in self._box.outputs:
            data = data.copy()
        defined = None if undefined is None else ~undefined
        if buffer in self._box.write_only:  # so that it shows what the launch writes
            defined = np.zeros(data.size, bool)
        return Memory(data, defined, span.address)
