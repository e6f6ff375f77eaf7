"""Timing a list of benchmarks together, each by itself or against a baseline."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gcrun.bench.timing.calibration import Calibrator, fixed_work
from gcrun.bench.timing.noise import Change, paired_change, uncertainty_of
from gcrun.bench.timing.results import BenchResult
from gcrun.bench.timing.sampling import Rounds, Sampler, check_seconds, interleave
from gcrun.core.errors import GCError
from gcrun.runtime.choice import open_anew
from gcrun.runtime.command_list import CommandList
from gcrun.runtime.device import Device

_SETTLED = 0.015  # the uncertainty at which a benchmark has had enough samples
_USABLE = 0.04  # a larger one widens the margin of a calibrated benchmark, so it is given longer
_LONG, _LONGEST = 6, 20  # times the seconds that were asked for
_MOST_HELD_BYTES = 2**29  # of the operands of the benchmarks that are timed together


class Prepared(NamedTuple):
    """A validated benchmark that is ready to be timed; without `commands` if it failed."""

    result: BenchResult
    commands: CommandList | None = None


class Benchmark(NamedTuple):
    """`named` has only the names. `against` is a baseline to compare it with."""

    named: BenchResult
    prepare: Callable[[Device], Prepared]
    against: Benchmark | None = None


class _RunningBenchmark(Rounds[Sampler | Calibrator]):
    """A benchmark, with its baseline if it has one."""

    def __init__(self, sides: Sequence[Prepared], run: BenchRun) -> None:
        self._run, self._sides = run, sides
        self._timed = [Sampler(side.commands, run.seconds) for side in sides if side.commands]
        self._calibrator = None
        samplers: list[Sampler | Calibrator] = [*self._timed]
        if run.fixed_work and len(self._timed) == 1 and Calibrator.suits(self._timed[0]):
            self._calibrator = Calibrator(self._timed[0], run.fixed_work)
            samplers.append(self._calibrator)
        longest = run.seconds * (_LONGEST if len(samplers) > 1 else _LONG)
        super().__init__(samplers, run.seconds * len(self._timed), longest * bool(self._timed))

    def settled(self) -> bool:
        if change := self.change():
            return change.verdict != "inconclusive"
        enough = _SETTLED if self.spent < _LONG * self._run.seconds else _USABLE
        return all((result.uncertainty or 0) <= enough for result in self.results())

    def change(self) -> Change | None:
        if len(self._timed) < 2:
            return None
        (new, old), name = self._timed, self._sides[0].result.name
        return paired_change(name, old.samples, new.samples, self._run.threshold, self._run.rows)

    def results(self) -> Iterator[BenchResult]:
        samplers = iter(self._timed)
        for result, commands in self._sides:
            if commands:
                timed = next(samplers)
                result = dataclasses.replace(result, timing=timed.timing())
                if self._calibrator:
                    found, uncertainty = self._calibrator.result()
                    result = dataclasses.replace(result, calibration=found, uncertainty=uncertainty)
                elif not self._run.fixed_work:
                    result = dataclasses.replace(result, uncertainty=uncertainty_of(timed.samples))
            yield result


class BenchRun:
    """Validates and times benchmarks. `changes` compares those that have a baseline with it.

    Each is timed for `seconds`, and longer while its time or its verdict is uncertain. The error
    of a lone benchmark is raised; among several it becomes that one's result.
    """

    def __init__(
        self,
        device: Device,
        benchmarks: Sequence[Benchmark],
        seconds: float,
        threshold: float = 0.05,
        progress: Callable[[int, str], object] = lambda done, doing: None,
    ) -> None:
        check_seconds(seconds)
        self.seconds, self.threshold, self.rows = seconds, threshold, len(benchmarks)
        self._device = device
        self.fixed_work = None if device.info.is_gpu else fixed_work(device)
        self.results: list[BenchResult] = []
        self.changes: list[Change] = []
        room = min(_MOST_HELD_BYTES, device.info.memory_bytes // 8 or _MOST_HELD_BYTES)
        held: list[list[Prepared]] = []
        for done, benchmark in enumerate(benchmarks, 1):
            progress(done - 1, benchmark.named.name)
            held.append([self._prepared(side) for side in (benchmark, benchmark.against) if side])
            size = sum(side.result.bytes for sides in held for side in sides)
            if size > room or done == self.rows:
                progress(done, "timing")
                self._time(held)
                held.clear()

    def _failed(self, named: BenchResult, error: GCError) -> BenchResult:
        if self.rows == 1:
            raise error
        return dataclasses.replace(named, verdict="error", message=str(error))

    def _prepared(self, benchmark: Benchmark) -> Prepared:
        try:
            prepared = benchmark.prepare(self._device)
            if prepared.commands is not None and not len(prepared.commands):
                raise GCError("there is nothing to time: the work launched no shader")
        except GCError as error:
            return Prepared(self._failed(benchmark.named, error))
        return prepared

    def _time(self, held: Sequence[Sequence[Prepared]]) -> None:
        try:
            rows = [_RunningBenchmark(sides, self) for sides in held]
            interleave(*rows)
        except GCError as error:  # such as a lost device
            results = [side.result for sides in held for side in sides]
            self.results += [one if one.message else self._failed(one, error) for one in results]
        else:
            self.results += [result for row in rows for result in row.results()]
            self.changes += filter(None, (row.change() for row in rows))


def run_benchmarks(
    device: Device,
    benchmarks: Sequence[Benchmark],
    seconds: float,
    threshold: float,
    progress: Callable[[int, str], object],
) -> BenchRun:
    """On a CPU, the better of two runs of half the time, the second on the device opened anew.

    Now and then a software driver runs one shader at half its speed for as long as it stays open.
    """
    info = device.info
    if info.is_gpu or not seconds or any(benchmark.against for benchmark in benchmarks):
        return BenchRun(device, benchmarks, seconds, threshold, progress)
    run = BenchRun(device, benchmarks, seconds / 2, threshold, progress)
    if rows := [row for row, result in enumerate(run.results) if result.calibration]:
        device.trim()
        with contextlib.closing(open_anew(info)) as anew:
            again = [benchmarks[row] for row in rows]
            results = BenchRun(anew, again, seconds / 2, threshold, progress).results
        for row, result in zip(rows, results, strict=True):
            run.results[row] = min(run.results[row], result, key=_cost)
    return run


def _cost(result: BenchResult) -> float:
    """In runs of the fixed work. A failure is the least, so that it is the one reported."""
    if result.timing is None:
        return 0
    return result.timing.median / result.calibration.unit if result.calibration else math.inf
