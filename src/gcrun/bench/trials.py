"""A tuning job, the trial of one candidate, and the journal that lets a search resume."""

from __future__ import annotations

import abc
import json
import uuid
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from gcrun import toolchain
from gcrun.bench.results import Result
from gcrun.bench.timing import duration
from gcrun.core.documents import check_version
from gcrun.core.errors import GCWarning
from gcrun.runtime.device import Device

VERSION = 1
Params: TypeAlias = Mapping[str, Any]
Status: TypeAlias = Literal["ok", "wrong", "refused", "crashed", "hung"]


@dataclass(frozen=True)
class Trial:
    """What became of one candidate. Only one whose `status` is "ok" has `seconds`.

    The others are "wrong", "refused" (it does not compile, or is over the device's limits),
    "crashed" and "hung"; `message` says more.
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


class Job(abc.ABC):
    """What a worker needs to try candidates. It is pickled once for each worker process."""

    def __init__(self) -> None:
        self.token = uuid.uuid4().hex

    def survey(self, device: Device) -> Any:
        """Whatever the search must learn from the worker's device before it starts."""
        return None

    def prepare(self, device: Device) -> None:
        """The slow work that all candidates share, which no time limit applies to."""
        return None

    @abc.abstractmethod
    def run(self, device: Device, task: Any, seconds: float) -> Result:
        """Validate a candidate, and if it is right, time it for about `seconds`."""


class Journal:
    """The trials of one problem, a line of JSON each, appended as they finish."""

    def __init__(self, problem: str) -> None:
        self._path = toolchain.cache_dir() / "trials" / f"{problem}.jsonl"
        self._broken = False

    def read(self, timeout: float) -> dict[str, tuple[Trial, bool]]:
        """By task, its latest trial and whether that was a final one.

        A line that an interruption cut short is left out, and so is a candidate that ran out of
        less time than it has now.
        """
        try:
            lines = self._path.read_bytes().splitlines()
        except OSError:
            return {}
        found = {}
        for line in lines:
            try:
                entry = json.loads(line)
                check_version(entry["version"], self._path, "tuning trials", VERSION)
                trial = Trial(**entry["trial"])
                if trial.status != "hung" or entry["timeout"] >= timeout:
                    found[identity(entry["task"])] = trial, entry["final"]
            except (ValueError, KeyError, TypeError):
                continue
        return found

    def add(self, task: object, trial: Trial, final: bool, timeout: float) -> None:
        entry = {"task": task, "trial": asdict(trial), "final": final, "timeout": timeout}
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a") as file:
                file.write("\n" + json.dumps({"version": VERSION, **entry}))
        except OSError as error:
            if not self._broken:
                warnings.warn(f"this search cannot be resumed: {error}", GCWarning, stacklevel=2)
            self._broken = True

    def clear(self) -> None:
        if self._path.is_file():
            self._path.unlink()
