"""Timing work on a device so that the figure holds up."""

from __future__ import annotations

import math
import statistics
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gcrun.core.errors import GCError
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.command_list import CommandList
from gcrun.runtime.device import Device
from gcrun.testing.tolerances import non_negative

_SAMPLES, _FEWEST_SAMPLES = 15, 3
_MOST_REPEATS = 10_000  # in one sample
_GPU_WARM_UP = 0.3  # seconds that a GPU takes to raise its clocks
_STILL_WARM = 0.1  # seconds of rest after which it needs that again
_WALL_SHARE = 0.25  # of the time, for single runs by the host's clock
_MAD_TO_DEVIATION = 1.4826

_last_busy: weakref.WeakKeyDictionary[Device, float] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Timing:
    """Seconds per run.

    Each of `samples` is the mean of `repeats` runs in a row, by the device's own clock if
    `on_device`, else by the host's. `wall` is the median of lone runs, from submit to the end of
    the wait, and `cpu` is the calling thread's share of that.
    """

    samples: tuple[float, ...]
    repeats: int
    on_device: bool
    wall: float
    cpu: float

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The samples' standard deviation over their median, estimated so as to ignore outliers."""
        return spread_of(self.samples)

    def __str__(self) -> str:
        return f"{duration(self.median)} +- {self.spread:.1%} (wall {duration(self.wall)})"


def spread_of(samples: Sequence[float]) -> float:
    middle = statistics.median(samples)
    return _MAD_TO_DEVIATION * statistics.median(abs(one - middle) for one in samples) / middle


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{figure(seconds * scale)} {unit}"


def figure(value: float) -> str:
    """Three significant digits or more, and no exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0}f}"


def measure(
    work: Callable[[], object] | CommandList, *, device: DeviceLike = None, seconds: float = 0.3
) -> Timing:
    """Time a command list, or the launches and operators that `work()` runs on `device`.

    `work` is called once, to record them; they are then replayed many times, for about `seconds`
    after a warm-up. Give them GCTensors, so that no transfer is timed.
    """
    if not math.isfinite(non_negative(seconds, "seconds")):
        raise GCError("seconds must be finite")
    commands = work if isinstance(work, CommandList) else _recorded(work, as_device(device))
    if not len(commands):
        raise GCError("there is nothing to time: the work launched no shader")
    opened = commands._device
    cold = time.monotonic() - _last_busy.get(opened, -math.inf) > _STILL_WARM
    warm_up = _GPU_WARM_UP if opened.info.is_gpu and cold else seconds / 10

    _batch(commands, 1)  # some drivers compile at the first launch
    repeats = _warm_up(commands, warm_up, seconds / _SAMPLES)
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < _FEWEST_SAMPLES or time.perf_counter() < end:
        samples.append(_batch(commands, repeats) / repeats)
    wall, cpu = _lone_runs(commands, seconds * _WALL_SHARE)
    _last_busy[opened] = time.monotonic()
    return Timing(tuple(samples), repeats, opened.info.has_timer, wall, cpu)


def _recorded(work: Callable[[], object], device: Device) -> CommandList:
    if not callable(work):
        raise GCError(f"measure takes a function or a command list, not {type(work).__name__}")
    with device.record() as commands:
        work()
    return commands


def _batch(commands: CommandList, repeats: int) -> float:
    """Seconds for `repeats` runs in a row; never 0, which a coarse clock can give."""
    if commands._device.info.has_timer:
        return max(commands.time(repeats), 1e-9)
    start = time.perf_counter()
    for _ in range(repeats):
        commands.run()
    commands._device.sync()
    return time.perf_counter() - start


def _warm_up(commands: CommandList, seconds: float, sample_seconds: float) -> int:
    """Keep the device busy for `seconds`; return how many runs take `sample_seconds`."""
    repeats, end = 1, time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        _batch(commands, repeats)
        now = time.perf_counter()
        fitting = min(_MOST_REPEATS, max(1, round(repeats * sample_seconds / (now - start))))
        if fitting > 1.5 * repeats:
            repeats = min(fitting, 10 * repeats)
        elif now >= end:
            return repeats


def _lone_runs(commands: CommandList, seconds: float) -> tuple[float, float]:
    """The median wall time and the mean CPU time of one run with its wait."""
    walls: list[float] = []
    cpu_start, end = time.thread_time(), time.perf_counter() + seconds
    while not walls or time.perf_counter() < end:
        start = time.perf_counter()
        commands.run()
        commands._device.sync()
        walls.append(time.perf_counter() - start)
    return statistics.median(walls), (time.thread_time() - cpu_start) / len(walls)
