"""Timing work on a device so that the figure holds up."""

from __future__ import annotations

import math
import operator
import random
import statistics
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from gcrun.bench.timing.formats import duration
from gcrun.bench.timing.noise import spread_of
from gcrun.core.errors import GCError
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.command_list import CommandList
from gcrun.runtime.device import Device
from gcrun.runtime.launch import hook
from gcrun.testing.validation.tolerances import non_negative

_GPU_SAMPLES = 30
_CPU_SAMPLE_SECONDS = 0.002  # shorter than a time slice, so that most samples escape other tasks
_FEWEST_ROUNDS, _ROUNDS_TO_SETTLE = 3, 12
_MOST_REPEATS = 10_000  # in one sample
_TRIES, _SURELY_SLOW = 4, 0.05  # at a number of repeats; seconds of one try
_GPU_WARM_UP = 0.3  # seconds that a GPU takes to raise its clocks
_STILL_WARM = 0.1  # seconds of rest after which it needs that again

_last_busy: weakref.WeakKeyDictionary[Device, float] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Timing:
    """Seconds per run.

    Each of `samples` is the mean of `repeats` runs in a row, by the device's own clock if
    `on_device`, else by the host's. `wall` is the median plus what a lone run takes more, from its
    submit to the end of the wait, and `cpu` is the calling thread's share of that.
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


class Sampled(Protocol):
    def take(self) -> None: ...


class Sampler:
    """A command list, warmed up to be timed for about `seconds`, and its samples so far."""

    def __init__(
        self, commands: CommandList, seconds: float, *, sample_seconds: float | None = None
    ) -> None:
        """A sampler with its own `sample_seconds` serves another one, and times no lone runs."""
        if not len(commands):
            raise GCError("there is nothing to time: the work launched no shader")
        commands.internal.device.info.check_timing()
        self.samples: list[float] = []
        self._commands, self._device = commands, commands.internal.device
        self._times_lone_runs = sample_seconds is None
        self._lone: list[tuple[float, float]] = []  # what it took more than a sample; its CPU time
        is_gpu = self._device.info.is_gpu
        if sample_seconds is None:
            sample_seconds = min(
                seconds / _GPU_SAMPLES, math.inf if is_gpu else _CPU_SAMPLE_SECONDS
            )
        cold = time.monotonic() - _last_busy.get(self._device, -math.inf) > _STILL_WARM
        commands.run()  # which the shader checks see, and at which some drivers compile
        self._device.sync()
        self._warm_up(_GPU_WARM_UP if is_gpu and cold else seconds / 10, sample_seconds)

    def take(self) -> None:
        seconds, wall, cpu = self.run(self.repeats)
        self.samples.append(seconds / self.repeats)
        if self.repeats > 1 and self._times_lone_runs:
            _, wall, cpu = self.run(1, by_host=True)
        self._lone.append((wall - self.samples[-1], cpu))

    def timing(self) -> Timing:
        longer, cpu = map(statistics.median, zip(*self._lone, strict=True))
        wall = statistics.median(self.samples) + max(longer, 0)
        has_timer = self._device.info.has_timer
        return Timing(tuple(self.samples), self.repeats, has_timer, wall, min(cpu, wall))

    def run(self, repeats: int, *, by_host: bool = False) -> tuple[float, float, float]:
        """The seconds of so many runs in a row, those that the host waited, and its CPU time."""
        on_device = self._device.info.has_timer and not by_host
        token = hook.set(None)
        try:
            cpu, start = time.thread_time(), time.perf_counter()
            if on_device:
                seconds = max(self._commands.time(repeats), 1e-9)  # a coarse clock can give 0
            else:
                for _ in range(repeats):
                    self._commands.run()
                self._device.sync()
            wall, cpu = time.perf_counter() - start, time.thread_time() - cpu
        finally:
            hook.reset(token)
        _last_busy[self._device] = time.monotonic()
        return seconds if on_device else wall, wall, cpu

    def _warm_up(self, seconds: float, sample_seconds: float) -> None:
        """Keep the device busy for `seconds`, and find how many runs take `sample_seconds`."""
        self.repeats, end, tries = 1, time.perf_counter() + seconds, 0
        while True:
            self.sample_seconds, tries = self.run(self.repeats)[1], tries + 1
            fitting = min(_MOST_REPEATS, round(self.repeats * sample_seconds / self.sample_seconds))
            # One slow try may only have waited for a core.
            is_sure = tries >= _TRIES or self.sample_seconds > _SURELY_SLOW or not seconds
            if fitting > 1.5 * self.repeats:
                self.repeats, tries = min(fitting, 10 * self.repeats), 0
            elif is_sure and time.perf_counter() >= end:
                return


_S = TypeVar("_S", bound=Sampled)


class Rounds(Generic[_S]):
    """Samplers that are compared, and so take one sample each in every round.

    They go on for `seconds`, and then until they are `settled` or have had `longest` seconds.
    """

    def __init__(self, samplers: Sequence[_S], seconds: float, longest: float = 0) -> None:
        self.samplers = list(samplers)
        self.spent = 0.0
        self._seconds, self._longest = seconds, longest
        self._count, self._next_look = 0, _ROUNDS_TO_SETTLE
        self._random = random.Random(0)

    def settled(self) -> bool:
        return True

    def advance(self) -> bool:
        """Take a round, in an order that favours nobody. Returns whether more are needed."""
        start = time.perf_counter()
        for sampler in self._random.sample(self.samplers, len(self.samplers)):
            sampler.take()
        self.spent += time.perf_counter() - start
        self._count += 1
        if self._count < _FEWEST_ROUNDS or self.spent < self._seconds:
            return True
        if self._count >= self._next_look:
            self._next_look = self._count * 4 // 3
            if self.settled():
                return False
        return self.spent < self._longest


def interleave(*all_rounds: Rounds[Any]) -> None:
    """Run all to their ends in turn, so that a spell of load hits each a little and none wholly."""
    waiting = list(all_rounds)
    while waiting:
        rounds = min(waiting, key=operator.attrgetter("spent"))
        if not rounds.advance():
            waiting.remove(rounds)


def check_seconds(seconds: float) -> None:
    if not math.isfinite(non_negative(seconds, "seconds")):
        raise GCError("seconds must be finite")


def measure(
    work: Callable[[], object] | CommandList, *, device: DeviceLike = None, seconds: float = 0.3
) -> Timing:
    """Time a command list, or the launches and operators that `work()` runs on `device`.

    `work` is called once, to record them; they are then replayed many times, for about `seconds`
    after a warm-up. Give them GCTensors, so that no transfer is timed.
    """
    check_seconds(seconds)
    commands = work if isinstance(work, CommandList) else _recorded(work, as_device(device))
    sampler = Sampler(commands, seconds)
    interleave(Rounds([sampler], seconds))
    return sampler.timing()


def _recorded(work: Callable[[], object], device: Device) -> CommandList:
    if not callable(work):
        raise GCError(f"measure takes a function or a command list, not {type(work).__name__}")
    with device.record() as commands:
        work()
    return commands
