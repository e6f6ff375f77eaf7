"""A figure by which two runs can be compared, on a device that is the host's own CPU.

There, load, clock and the placement of threads can double a time from one run to the next. So
between a benchmark's samples, it and a fixed shader also run on a single core, by CPU time. That
leaves out other tasks and the placement, and the ratio of the two leaves out the clock.
"""

from __future__ import annotations

import contextlib
import math
import os
import statistics
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gcrun.bench.timing.noise import uncertainty_of
from gcrun.bench.timing.sampling import Sampler
from gcrun.core.resources import SHADERS
from gcrun.runtime.command_list import CommandList
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import Kernel
from gcrun.runtime.tensor import tensor

VERSION = 1  # of the fixed work; stored calibrations compare only within one
_SHORTEST_SAMPLE_SECONDS, _LONGEST_SAMPLE_SECONDS = 0.001, 0.02
_CPU_SAMPLE_SECONDS = 0.002
_LONGEST_ON_ONE_CORE = 5.0  # seconds of a run, beyond which it goes without calibration
# Until samples say otherwise, a benchmark's samples are taken to follow those of the fixed work.
_PRIOR_VARIANCE, _SLOPE_UNCERTAINTY = 0.002, 0.25
# The noise of single samples flattens the slope between them; that between whole runs is steeper.
_FLATTENING, _STEEPEST = 1.5, 2.5
_WIDEST_SHIFT = 0.5  # of the fixed work's log time; a larger one comes from another clock or CPU
_CORES_LOST = 1.6  # the factor from which a loss of parallelism is no accident


class Calibration(NamedTuple):
    """`unit` is the benchmark's median over its cost in runs of the fixed work, which took `fixed`.

    Work that shares a physical core slows some code far more than other code. The `variance` of
    the fixed work's log times, and their `covariance` with the benchmark's, say how much more.
    `cores` is how many the benchmark kept busy, and `free_cores` how many the fixed work did.
    """

    unit: float
    fixed: float
    variance: float
    covariance: float
    cores: float
    free_cores: float

    def slowdown_since(self, old: Calibration) -> tuple[float, float]:
        """What the machine, and not the code, has done to the time, and the uncertainty of that."""
        shift = math.log(self.fixed / old.fixed)
        variance = old.variance + self.variance + _PRIOR_VARIANCE
        covariance = old.covariance + self.covariance + _PRIOR_VARIANCE
        slope = np.clip(_FLATTENING * covariance / variance, 0, _STEEPEST)
        beyond_fixed = math.exp((slope - 1) * np.clip(shift, -_WIDEST_SHIFT, _WIDEST_SHIFT))
        lost = min(old.cores, self.free_cores) / max(self.cores, 1)
        gained = min(self.cores, old.free_cores) / max(old.cores, 1)
        by_code = lost if lost > _CORES_LOST else 1 / gained if gained > _CORES_LOST else 1
        return self.unit / old.unit * beyond_fixed / by_code, _SLOPE_UNCERTAINTY * abs(shift)

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> Calibration:
        found = cls(*(float(fields[name]) for name in cls._fields))
        positive = (found.unit, found.fixed, found.cores, found.free_cores)
        if not np.isfinite(found).all() or min(positive) <= 0 or found.variance < 0:
            raise ValueError
        return found


def fixed_work(device: Device) -> CommandList:
    kernel = Kernel(SHADERS / "bench" / "calibration.comp", device=device)
    table = tensor(np.full(2**16, 0.5, np.float32), device=device)
    sums = tensor(np.zeros(64 * 64, np.float32), device=device)
    with device.record() as commands:
        kernel[64](table=table, sums=sums, rounds=64)
    return commands


@contextlib.contextmanager
def _on_one_core() -> Iterator[None]:
    """Hold all threads of this process, and so the driver's, to one core."""
    core = {max(os.sched_getaffinity(0))}
    with contextlib.ExitStack() as stack:
        for thread in (int(task.name) for task in Path("/proc/self/task").iterdir()):
            stack.callback(_move, thread, _move(thread, core))
        yield


def _move(thread: int, cores: set[int]) -> set[int]:
    """Returns the cores that it had."""
    before = cores
    with contextlib.suppress(OSError):  # it has ended
        before = os.sched_getaffinity(thread)
        os.sched_setaffinity(thread, cores)
    return before


class _CpuSamples(list[float]):
    """The seconds of one run, in the driver's threads."""

    def take(self, sampler: Sampler) -> None:
        last = self[-1] if self else sampler.sample_seconds / sampler.repeats
        repeats = max(1, round(_CPU_SAMPLE_SECONDS / max(last, 1e-6)))
        if last < _LONGEST_SAMPLE_SECONDS:
            sampler.run(1)  # brings its data into this core's caches
        process, own = time.process_time(), time.thread_time()
        sampler.run(repeats)
        seconds = time.process_time() - process - (time.thread_time() - own)
        self.append(max(seconds, 1e-9) / repeats)


class Calibrator:
    """Takes its samples in the same rounds as the benchmark that `timed` samples."""

    def __init__(self, timed: Sampler, fixed: CommandList) -> None:
        # As long as the benchmark's samples, so that other tasks interrupt them as often.
        length = min(max(timed.sample_seconds, _SHORTEST_SAMPLE_SECONDS), _LONGEST_SAMPLE_SECONDS)
        self._timed, self._fixed = timed, Sampler(fixed, 0.02, sample_seconds=length)
        self._timed_cpu, self._fixed_cpu = _CpuSamples(), _CpuSamples()

    @staticmethod
    def suits(timed: Sampler) -> bool:
        return timed.sample_seconds * len(os.sched_getaffinity(0)) <= _LONGEST_ON_ONE_CORE

    def take(self) -> None:
        self._fixed.take()
        with _on_one_core():
            self._fixed_cpu.take(self._fixed)
            self._timed_cpu.take(self._timed)

    def result(self) -> tuple[Calibration, float]:
        """With its uncertainty."""
        fixed, timed = np.array(self._fixed_cpu), np.array(self._timed_cpu)
        costs = list(timed / fixed)
        (variance, covariance), _ = np.cov(np.log([fixed, timed]))
        found = Calibration(
            statistics.median(self._timed.samples) / float(np.median(costs)),
            float(np.median(fixed)),
            float(variance),
            float(covariance),
            float(np.quantile(timed / self._timed.samples, 0.75)),  # both err toward no loss
            float(np.quantile(fixed / self._fixed.samples, 0.25)),
        )
        return found, uncertainty_of(costs)
