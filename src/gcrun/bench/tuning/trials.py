"""The trial of one candidate, and the log that lets a search resume."""

from __future__ import annotations

import contextlib
import json
import math
import warnings
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple, TypeAlias

from gcrun import toolchain
from gcrun.bench.timing.formats import duration
from gcrun.bench.workloads.grids import Params
from gcrun.core.documents import check_version
from gcrun.core.errors import GCWarning

VERSION = 1
Status: TypeAlias = Literal["ok", "wrong", "refused", "crashed", "hung"]


@dataclass(frozen=True)
class Trial:
    """What became of one candidate. Only one whose `status` is "ok" has `seconds`.

    The others are "wrong" (in its result, or by the shader checks), "refused" (it does not compile,
    or is over the device's limits), "crashed" and "hung"; `message` says more.
    """

    params: Params
    status: Status
    seconds: float | None = None
    spread: float | None = None
    message: str = ""

    def __str__(self) -> str:
        outcome = self.status if self.seconds is None else duration(self.seconds)
        return f"{describe(self.params)}: {outcome}"


def describe(params: Params) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


def identity(value: object) -> str:
    """Equal for equal JSON values."""
    return json.dumps(value, sort_keys=True)


class Logged(NamedTuple):
    """By task: its trial by itself, and that in the latest final.

    `doubtful` tasks were found wrong by another tolerance, such as the first release's default.
    """

    trials: dict[str, Trial]
    final: dict[str, Trial]
    doubtful: set[str]


class ResumeLog:
    """The trials of one problem, a line of JSON each, appended as they finish."""

    def __init__(self, problem: str, *stricter: str) -> None:
        """The `stricter` problems differ only in their tolerance, so their "ok" holds here too."""
        folder = toolchain.cache_dir() / "trials"
        self._paths = [folder / f"{name}.jsonl" for name in (*stricter, problem)]
        self._path = self._paths[-1]
        self._broken = False

    def read(self, timeout: float) -> Logged:
        """Without a line that an interruption cut short, or a candidate that now has more time."""
        found, latest = Logged({}, {}, set()), None
        lines = []
        for path in self._paths:
            with contextlib.suppress(OSError):
                lines += [(line, path == self._path) for line in path.read_bytes().splitlines()]
        for line, is_own in lines:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                check_version(entry["version"], self._path, "tuning trials", VERSION)
                task, trial = identity(entry["task"]), Trial(**entry["trial"])
                if trial.seconds is not None and not 0 < trial.seconds < math.inf:
                    continue
                if final := entry.get("final_id"):
                    if final != latest:
                        found.final.clear()
                    found.final[task], latest = trial, final
                elif trial.status != "hung" or entry["timeout"] >= timeout:
                    found.trials[task] = trial
                    found.doubtful.discard(task)
                    if trial.status == "wrong" and not (is_own and "final_id" in entry):
                        found.doubtful.add(task)
        return found

    def add(self, task: object, trial: Trial, timeout: float, final_id: str = "") -> None:
        """The trials of one final share a `final_id`."""
        entry = {"task": task, "trial": asdict(trial), "timeout": timeout}
        entry |= {"final": bool(final_id), "final_id": final_id}
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a") as file:
                file.write("\n" + json.dumps({"version": VERSION, **entry}))
        except OSError as error:
            if not self._broken:
                warnings.warn(f"this search cannot be resumed: {error}", GCWarning, stacklevel=2)
            self._broken = True

    def clear(self) -> None:
        for path in self._paths:
            if path.is_file():
                path.unlink()
