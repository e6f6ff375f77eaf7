"""The thread that makes all calls into a GLES driver.

A context is current on one thread, and a thread has one context. With a thread of its own, any
thread can use the device and the host program's context stays current. It also keeps callers free
to honour Ctrl-C and timeouts, although software drivers run a whole dispatch inside one call.
"""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from gcrun.backends.waiting import CLOSE_TIMEOUT, wait_until

T = TypeVar("T")


class Abandoned(Exception):
    """Ends a job whose caller has stopped waiting."""


class _Job(Generic[T]):
    __slots__ = ("abandoned", "done", "error", "function", "result")
    result: T

    def __init__(self, function: Callable[[], T]) -> None:
        self.function = function
        self.error: BaseException | None = None
        self.abandoned = False
        self.done = threading.Lock()
        self.done.acquire()

    def wait(self, seconds: float) -> bool:
        return self.done.acquire(timeout=seconds)


class DriverThread:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job[Any] | None] = queue.SimpleQueue()
        self._current: _Job[Any] | None = None
        self._thread = threading.Thread(target=self._serve, name="gcrun-gles", daemon=True)
        self._thread.start()

    def call(self, function: Callable[[], T], *, timed: bool = True) -> T:
        """Run `function` on the thread, after all earlier jobs. $GCRUN_TIMEOUT holds if `timed`."""
        job = _Job(function)
        try:
            self._jobs.put(job)
            if timed:
                wait_until(job.wait)
            else:
                job.done.acquire()
        except BaseException:
            job.abandoned = True
            raise
        if job.error is not None:
            raise job.error
        return job.result

    def checkpoint(self) -> None:
        """Called by a job wherever it can stop early without harm."""
        if self._current is not None and self._current.abandoned:
            raise Abandoned

    def close(self, last: Callable[[], object] | None = None) -> None:
        """End the thread after `last`. One that is stuck in the driver is left behind."""
        if last is not None:
            self._jobs.put(_Job(last))
        self._jobs.put(None)
        self._thread.join(CLOSE_TIMEOUT)

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        job = self._current = self._jobs.get()
        if job is None:
            return False
        try:
            self.checkpoint()
            job.result = job.function()
        except BaseException as error:
            job.error = error
        self._current = None
        job.done.release()
        return True
