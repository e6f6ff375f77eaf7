"""A process that tries candidates, so that one which crashes or hangs costs only that process."""

from __future__ import annotations

import threading
from typing import Any

from gcrun.backends.info import DeviceInfo
from gcrun.bench.results import Result
from gcrun.bench.trials import Job, Params, Trial
from gcrun.core.errors import DeviceLostError, GCError
from gcrun.runtime import choice
from gcrun.runtime.child import Child, DiedError


class Worker:
    """The parent's end. The process starts on first use, and again after each mishap."""

    def __init__(self, device: str | None) -> None:
        self._device = device
        self._child: Child | None = None
        self._loaded = self._prepared = ""
        self._info: DeviceInfo | None = None
        self._closed = False
        self._lock = threading.Lock()

    def survey(self, job: Job) -> tuple[DeviceInfo, Any]:
        with self._lock:
            return self._load(job), self._call(("survey",))

    def trial(
        self, job: Job, params: Params, task: Any, seconds: float, timeout: float
    ) -> tuple[DeviceInfo, Trial]:
        with self._lock:
            info = self._load(job)
            if self._prepared != job.token:
                self._call(("prepare",))
                self._prepared = job.token
            trial = self._attempt(params, ("run", task, seconds), timeout)
            if trial.status not in ("ok", "refused"):
                self._stop()  # even a wrong result may come from a write into other memory
            return info, trial

    def close(self) -> None:
        """End the process, from any thread, whatever it is doing."""
        self._closed = True
        if child := self._child:
            child.kill()
        with self._lock:
            self._stop()

    def _attempt(self, params: Params, request: tuple[Any, ...], timeout: float) -> Trial:
        try:
            result: Result = self._call(request, timeout)
        except TimeoutError:
            return Trial(params, "hung", message=f"no result within {timeout:g} s")
        except (DiedError, DeviceLostError) as error:
            return Trial(params, "crashed", message=str(error))
        except GCError as error:
            return Trial(params, "refused", message=str(error))
        if result.timing is None:
            return Trial(params, "wrong", message=result.message)
        return Trial(params, "ok", result.timing.median, result.timing.spread)

    def _load(self, job: Job) -> DeviceInfo:
        if self._closed:
            raise GCError("the worker is closed")
        if self._child is None or not self._child.is_alive:
            self._stop()
            self._child = Child(_Servant())
        if self._info is None or self._loaded != job.token:
            self._info = self._child.call("load", job, self._device)
            self._loaded, self._prepared = job.token, ""
        assert self._info is not None
        return self._info

    def _call(self, request: tuple[Any, ...], timeout: float | None = None) -> Any:
        assert self._child is not None
        return self._child.call("perform", *request, timeout=timeout)

    def _stop(self) -> None:
        child, self._child, self._info = self._child, None, None
        if child:
            child.close()


class _Servant:
    """The process's end."""

    def load(self, job: Job, device: str | None) -> DeviceInfo:
        self._job, self._device = job, choice.device(device)
        return self._device.info

    def perform(self, action: str, *arguments: Any) -> Any:
        return getattr(self._job, action)(self._device, *arguments)
