"""A process that tries candidates, so that one which crashes or hangs costs only that process."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from gcrun.backends.info import DeviceInfo
from gcrun.bench.tuning.jobs import TuningJob
from gcrun.bench.tuning.trials import Status, Trial
from gcrun.bench.workloads.grids import Params
from gcrun.core.errors import DeviceLostError, GCError
from gcrun.runtime import choice
from gcrun.runtime.child import Child, DiedError
from gcrun.testing.checks import check


class Worker:
    """The parent's end. The process starts on first use, and again after each mishap."""

    def __init__(self, device: str | None) -> None:
        self._device = device
        self._child: Child | None = None
        self._loaded = self._set_up = ""
        self._info: DeviceInfo | None = None
        self._closed = False
        self._lock = threading.Lock()

    def survey(self, job: TuningJob) -> tuple[DeviceInfo, Any]:
        with self._lock:
            return self._load(job), self._call("survey")

    def trials(
        self,
        job: TuningJob,
        params: Sequence[Params],
        tasks: Sequence[Any],
        final: bool,
        timeout: float,
    ) -> tuple[DeviceInfo, list[Trial]]:
        """Of candidates that are timed together."""
        with self._lock:
            info = self._load(job)
            if self._set_up != job.token:
                self._call("set_up")
                self._set_up = job.token
            trials = self._attempt(params, tasks, final, timeout)
            if any(trial.status not in ("ok", "refused") for trial in trials):
                self._stop()  # even a wrong result may come from a write into other memory
            return info, trials

    def close(self) -> None:
        """End the process, from any thread, whatever it is doing."""
        self._closed = True
        if child := self._child:
            child.kill()
        with self._lock:
            self._stop()

    def _attempt(
        self, params: Sequence[Params], tasks: Sequence[Any], final: bool, timeout: float
    ) -> list[Trial]:
        status: Status
        try:
            return list(self._call("run", params, tasks, final, timeout=timeout))
        except TimeoutError:
            status, message = "hung", f"no result within {timeout:g} s"
        except (DiedError, DeviceLostError) as error:
            status, message = "crashed", str(error)
        except GCError as error:
            status, message = "refused", str(error)
        return [Trial(each, status, message=message) for each in params]

    def _load(self, job: TuningJob) -> DeviceInfo:
        if self._closed:
            raise GCError("the worker is closed")
        if self._child is None or not self._child.is_alive:
            self._stop()
            self._child = Child(_JobRunner())
        if self._info is None or self._loaded != job.token:
            self._info = self._child.call("load", job, self._device)
            self._loaded, self._set_up = job.token, ""
        assert self._info is not None
        return self._info

    def _call(self, *request: Any, timeout: float | None = None) -> Any:
        assert self._child is not None
        return self._child.call("perform", *request, timeout=timeout)

    def _stop(self) -> None:
        child, self._child, self._info = self._child, None, None
        if child:
            child.close()


class _JobRunner:
    """The process's end."""

    def load(self, job: TuningJob, device: str | None) -> DeviceInfo:
        self._job, self._device = job, choice.device(device)
        with check(profile=job.checks.profile, only=()):
            return self._device.info

    def perform(self, action: str, *arguments: Any) -> Any:
        with check(profile=self._job.checks.profile, only=()):
            return getattr(self._job, action)(self._device, *arguments)
