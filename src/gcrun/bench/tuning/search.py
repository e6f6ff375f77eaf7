"""Searching a list of candidates for the fastest that is right, and storing it."""

from __future__ import annotations

import math
import random
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass
from typing import Any, NamedTuple

from gcrun.backends.info import DeviceInfo
from gcrun.bench.tuning.executors import Executor
from gcrun.bench.tuning.jobs import FINAL_SECONDS, TuningJob
from gcrun.bench.tuning.trials import ResumeLog, Trial, identity
from gcrun.bench.workloads.grids import Params
from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError
from gcrun.glsl.cache import digest
from gcrun.runtime import tunings
from gcrun.testing.validation.tolerances import non_negative

_FINALISTS = 12
# Times the best first timing. On a CPU, load alone can double the time of the fastest candidate.
_CONTENDS_ON_GPU, _CONTENDS_ON_CPU = 1.25, 2.5


class Candidate(NamedTuple):
    """`task` is what the job's `prepare` gets, and consists of JSON values."""

    params: Params
    task: Any


@dataclass(frozen=True)
class TuneResult:
    """`best` holds the parameters of the fastest right candidate, or is None if none was right.

    `trials` lists those tried so far: the finalists and then the others, each the fastest first.
    `untried` counts the rest.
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
    """One problem, on workers whose devices are like `info`."""

    def __init__(
        self, job: TuningJob, info: DeviceInfo, executor: Executor, settings: Settings
    ) -> None:
        info.check_timing()
        tunings.read(tunings.path())  # refuse a file that cannot be updated before the work
        self._job, self._info, self._executor, self._settings = job, info, executor, settings
        self._key = job.key(info)
        self._log = ResumeLog(*(digest(identity(self._key), f)[:32] for f in job.fingerprints()))
        self._trials: dict[int, Trial] = {}

    def run(self, name: str, candidates: Sequence[Candidate]) -> TuneResult:
        settings = self._settings
        if not settings.resume:
            self._log.clear()
        logged = self._log.read(settings.timeout)
        indexes = {identity(candidate.task): index for index, candidate in enumerate(candidates)}
        self._trials, final = (
            {indexes[task]: trial for task, trial in trials.items() if task in indexes}
            for trials in (logged.trials, logged.final)
        )
        list(self._try(candidates, [indexes[task] for task in logged.doubtful & indexes.keys()]))
        planned = min(len(candidates), len(self._trials) + (settings.budget or len(candidates)))
        for trial in self._try(candidates, self._order(candidates, planned)):
            if settings.progress:
                settings.progress(trial, len(self._trials), planned)
        finalists = self._finalists()
        while not final.keys() >= set(finalists):
            final = self._final(candidates, finalists)
            finalists = self._finalists()

        trials = self._trials | {index: final[index] for index in finalists}
        order = sorted(trials, key=lambda i: (i not in finalists, trials[i].seconds or math.inf, i))
        ranked, untried = tuple(trials[index] for index in order), len(candidates) - len(trials)
        result = TuneResult(name, self._key.device, self._key.driver, ranked, untried)
        if (best := result.best) is not None:
            tunings.store(self._key, best, result.seconds, **self._job.stored_with(best))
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
        factor = _CONTENDS_ON_GPU if self._info.is_gpu else _CONTENDS_ON_CPU
        return [index for seconds, index in ranking if seconds <= factor * ranking[0][0]]

    def _final(self, candidates: Sequence[Candidate], finalists: Sequence[int]) -> dict[int, Trial]:
        """Validate them again and time them in turn. Returns nothing if one has to drop out."""
        timeout, final_id = self._settings.timeout, uuid.uuid4().hex
        trials = self._trials_of(self._submit(candidates, finalists, final=True))
        if all(trial.status == "ok" for trial in trials):
            for index, trial in zip(finalists, trials, strict=True):
                self._log.add(candidates[index].task, trial, timeout, final_id)
            return dict(zip(finalists, trials, strict=True))
        # A crash or a hang fails them all. To find whose it was, each then runs by itself.
        failed = {i: t for i, t in zip(finalists, trials, strict=True) if t.status != "ok"}
        if len(finalists) == 1 or len(failed) < len(finalists):
            for index, trial in failed.items():
                self._record(candidates, index, trial)
            return {}
        statuses = {trial.status for trial in self._try(candidates, finalists)}
        # They may fail only together, as for want of memory. Then those trials decide.
        return dict(self._trials) if statuses == {"ok"} else {}

    def _try(self, candidates: Sequence[Candidate], indexes: Iterable[int]) -> Iterator[Trial]:
        """Keep every worker busy with one candidate, and record each trial as it ends."""
        waiting = iter(indexes)
        running: dict[Future[Any], int] = {}
        while True:
            while len(running) < self._executor.width and (i := next(waiting, None)) is not None:
                running[self._submit(candidates, [i], final=False)] = i
            if not running:
                return
            future = next(as_completed(running))
            (trial,) = self._trials_of(future)
            self._record(candidates, running.pop(future), trial)
            yield trial

    def _record(self, candidates: Sequence[Candidate], index: int, trial: Trial) -> None:
        self._trials[index] = trial
        self._log.add(candidates[index].task, trial, self._settings.timeout)

    def _submit(
        self, candidates: Sequence[Candidate], indexes: Sequence[int], *, final: bool
    ) -> Future[Any]:
        params, tasks = zip(*(candidates[index] for index in indexes), strict=True)
        timeout = self._settings.timeout * len(tasks) + final * FINAL_SECONDS
        return self._executor.submit("trials", self._job, params, tasks, final, timeout)

    def _trials_of(self, future: Future[Any]) -> list[Trial]:
        info, trials = future.result()
        if (info.backend, info.name, info.driver) != self._key[:3]:
            raise GCError(
                f"the workers' devices differ, so their times cannot be compared: {info} and "
                f"{self._key.device} ({self._key.driver}); tune each kind by itself"
            )
        return list(trials)


def _differences(one: Params, other: Params) -> int:
    return sum(one.get(name) != other.get(name) for name in {*one, *other})
