"""Fixed work that is timed between a benchmark's samples, on a device that shares the host's CPU.

There, load, clock and the placement of threads change a time twofold from one run to the next.
They change that of the fixed work alike, so two runs can still be compared by the ratio.
"""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gcrun.bench.timing.sampling import Sampler
from gcrun.core.resources import SHADERS
from gcrun.runtime.command_list import CommandList
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import Kernel
from gcrun.runtime.tensor import tensor

VERSION = 1  # of the fixed work; stored calibrations compare only within one
_LAUNCH_SAMPLE_SECONDS, _LONGEST_SAMPLE_SECONDS = 0.0005, 0.05


class Calibration(NamedTuple):
    """The seconds of an all but empty `launch` and of some `work`, at a benchmark's median."""

    launch: float
    work: float

    def launch_share(self, seconds: float) -> float:
        """How much of a benchmark's time is the launch's, which load affects in its own way."""
        return min(1, self.launch / seconds)

    def blend(self, launch_share: float) -> float:
        return float(self.launch**launch_share * self.work ** (1 - launch_share))


class Calibrator:
    def __init__(self, device: Device) -> None:
        kernel = Kernel(SHADERS / "bench" / "calibration.comp", device=device)
        table = tensor(np.full(2**16, 0.5, np.float32), device=device)
        sums = tensor(np.zeros(64 * 64, np.float32), device=device)

        def recorded(groups: int, rounds: int) -> CommandList:
            with device.record() as commands:
                kernel[groups](table=table, sums=sums, rounds=rounds)
            return commands

        self._launch, self._work = recorded(4, 1), recorded(64, 64)

    def samplers_beside(self, timed: Sampler) -> list[Sampler]:
        """The work's samples are as long as the benchmark's, to be interrupted as often."""
        as_long = min(timed.sample_seconds, _LONGEST_SAMPLE_SECONDS)
        return [
            Sampler(self._launch, 0.02, sample_seconds=_LAUNCH_SAMPLE_SECONDS),
            Sampler(self._work, 0.02, sample_seconds=as_long),
        ]


def calibrated(timed: Sampler, beside: Sequence[Sampler]) -> tuple[Calibration, list[float]]:
    """A benchmark's calibration, and each of its samples relative to that round's."""
    samples, median = np.array(timed.samples), statistics.median(timed.samples)
    found = Calibration(*(float(median / np.median(samples / each.samples)) for each in beside))
    share = found.launch_share(median)
    rounds = zip(timed.samples, *(each.samples for each in beside), strict=True)
    return found, [sample / Calibration(*others).blend(share) for sample, *others in rounds]
