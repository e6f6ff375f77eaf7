"""Searching a list of candidates for the fastest that is right, and storing it."""

from __future__ import annotations

import concurrent.futures
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gcrun.bench.executors import Executor
from gcrun.bench.trials import Job, Journal, Params, Trial, identity
from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError
from gcrun.runtime import tunings
from gcrun.shader.cache import digest
from gcrun.testing.tolerances import non_negative

_FIRST_SECONDS, _FINAL_SECONDS = 0.04, 0.25  # that a candidate is timed for
_FINALISTS = 3
_IN_CONTENTION = 1.15  # times the best time


class Candidate(NamedTuple):
    """`task` is what the job's `run` gets, and consists of JSON values."""

    params: Params
    task: Any


@dataclass(frozen=True)
class TuneResult:
    """`best` holds the parameters of the fastest right candidate, or is None if none was right.

    `trials` lists those tried so far, the fastest first; `untried` counts the rest.
    """

    name: str
    device: str
    driver: str
    trials: tuple[Trial, ...]
    untried: int

    @property
    def best(self) -> dict[str, Any] | None:
        return None if self.seconds is None else dict(self.trials[0].params)

    @property
    def seconds(self) -> float | None:
        return self.trials[0].seconds if self.trials else None


@dataclass(frozen=True)
class Settings:
    """`progress` gets each new trial, with how many candidates are done and how many planned."""

    budget: int | None
    time_limit: float | None
    timeout: float
    resume: bool
    progress: Callable[[Trial, int, int], object] | None

    def __post_init__(self) -> None:
        if self.budget is not None:
            as_int(self.budget, "the budget", 1)
        if self.time_limit is not None:
            non_negative(self.time_limit, "the time limit")
        if not 0 < non_negative(self.timeout, "the timeout") < 1e6:
            raise GCError(
                f"the timeout must be above 0 and below a million seconds: {self.timeout}"
            )


class Search:
    """One problem. `fingerprint` covers whatever else than `key` decides a trial's outcome."""

    def __init__(
        self, job: Job, key: tunings.Key, fingerprint: str, executor: Executor, settings: Settings
    ) -> None:
        tunings.read(tunings.path())  # refuse a file that cannot be updated before the work
        self._job, self._key, self._executor, self._settings = job, key, executor, settings
        self._journal = Journal(digest(identity(key), fingerprint)[:32])
        self._trials: dict[int, Trial] = {}
        self._finals: set[int] = set()

    def run(self, name: str, candidates: Sequence[Candidate]) -> TuneResult:
        settings = self._settings
        if not settings.resume:
            self._journal.clear()
        earlier = self._journal.read(settings.timeout)
        for index, candidate in enumerate(candidates):
            if found := earlier.get(identity(candidate.task)):
                self._trials[index] = found[0]
                self._finals |= {index} if found[1] else set()
        planned = min(len(candidates), len(self._trials) + (settings.budget or len(candidates)))
        for trial in self._try(candidates, self._order(candidates, planned), final=False):
            if settings.progress:
                settings.progress(trial, len(self._trials), planned)
        while finalists := self._finalists():
            list(self._try(candidates, finalists, final=True))

        ranked = sorted(self._trials.values(), key=lambda trial: trial.seconds or math.inf)
        untried = len(candidates) - len(ranked)
        result = TuneResult(name, self._key.device, self._key.driver, tuple(ranked), untried)
        if result.best is not None:
            tunings.store(self._key, result.best, result.seconds)
        return result

    def _ranking(self) -> list[tuple[float, int]]:
        return sorted((t.seconds, i) for i, t in self._trials.items() if t.seconds is not None)

    def _order(self, candidates: Sequence[Candidate], planned: int) -> Iterator[int]:
        """The first candidate; then in turn any other, and one nearest to the best so far."""
        left = [index for index in range(len(candidates)) if index not in self._trials]
        limit = self._settings.time_limit
        end = math.inf if limit is None else time.monotonic() + limit
        if limit is None and planned == len(candidates):
            yield from left
            return
        random.Random(0).shuffle(left)
        for turn in range(planned - len(self._trials)):
            if turn and time.monotonic() > end:
                return
            index = 0 if 0 in left else left[0]
            if turn % 2 and (ranking := self._ranking()):
                best = candidates[ranking[0][1]].params
                index = min(left, key=lambda i: _differences(candidates[i].params, best))
            left.remove(index)
            yield index

    def _finalists(self) -> list[int]:
        """Those whose brief first timing is too close to the best to decide by."""
        ranking = self._ranking()[:_FINALISTS]
        close = [index for seconds, index in ranking if seconds <= _IN_CONTENTION * ranking[0][0]]
        settled = len(self._finals) >= _FINALISTS and ranking and ranking[0][1] in self._finals
        return [] if settled else [index for index in close if index not in self._finals]

    def _try(
        self, candidates: Sequence[Candidate], indexes: Iterable[int], *, final: bool
    ) -> Iterator[Trial]:
        """Keep every worker busy, and record each trial as it ends."""
        seconds, timeout = _FINAL_SECONDS if final else _FIRST_SECONDS, self._settings.timeout
        waiting = iter(indexes)
        running: dict[concurrent.futures.Future[Any], int] = {}
        while True:
            while len(running) < self._executor.width and (i := next(waiting, None)) is not None:
                future = self._executor.submit("trial", self._job, *candidates[i], seconds, timeout)
                running[future] = i
            if not running:
                return
            future = next(concurrent.futures.as_completed(running))
            index, (info, trial) = running.pop(future), future.result()
            if (info.backend, info.name, info.driver) != self._key[:3]:
                raise GCError(
                    f"the workers' devices differ, so their times cannot be compared: {info} and "
                    f"{self._key.device} ({self._key.driver}); tune each kind by itself"
                )
            self._trials[index] = trial
            self._finals |= {index} if final else set()
            self._journal.add(candidates[index].task, trial, final, timeout)
            yield trial


def _differences(one: Params, other: Params) -> int:
    return sum(one.get(name) != other.get(name) for name in {*one, *other})
