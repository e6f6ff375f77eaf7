"""A process that tries candidates, so that one which crashes or hangs costs only that process.

It is a fresh interpreter rather than a `multiprocessing` child, which would import the user's
script again and which Dask's own workers may not start.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Connection, Pipe
from typing import Any

from gcrun.backends.info import DeviceInfo
from gcrun.bench.results import Result
from gcrun.bench.trials import Job, Params, Trial
from gcrun.core.errors import DeviceLostError, GCError
from gcrun.runtime import choice

_BOOT = "import sys; sys.path[:] = sys.argv[2:]; import gcrun.bench.worker as w; w.serve()"
_GRACE = 5.0  # seconds for a worker to end


class _Died(GCError):
    """The process ended without an answer."""


class Worker:
    """The parent's end. The process starts on first use, and again after each mishap."""

    def __init__(self, device: str | None) -> None:
        self._device = device
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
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
        if running := self._running:
            running[0].kill()
        with self._lock:
            self._stop()

    def _attempt(self, params: Params, request: tuple[Any, ...], timeout: float) -> Trial:
        try:
            result: Result = self._call(request, timeout)
        except TimeoutError:
            return Trial(params, "hung", message=f"no result within {timeout:g} s")
        except (_Died, DeviceLostError) as error:
            return Trial(params, "crashed", message=str(error))
        except GCError as error:
            return Trial(params, "refused", message=str(error))
        if result.timing is None:
            return Trial(params, "wrong", message=result.message)
        return Trial(params, "ok", result.timing.median, result.timing.spread)

    def _load(self, job: Job) -> DeviceInfo:
        if self._closed:
            raise GCError("the worker is closed")
        if self._running is None or self._running[0].poll() is not None:
            self._stop()
            ours, theirs = Pipe()
            with theirs:
                command = [sys.executable, "-c", _BOOT, str(theirs.fileno()), *map(str, sys.path)]
                # In a session of its own, so that Ctrl-C is the parent's alone to act on.
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            self._running = process, ours
        if self._info is None or self._loaded != job.token:
            self._info = self._call(("load", job, self._device))
            self._loaded, self._prepared = job.token, ""
        assert self._info is not None
        return self._info

    def _call(self, request: tuple[Any, ...], timeout: float | None = None) -> Any:
        assert self._running is not None
        process, connection = self._running
        try:
            connection.send(request)
            answered = connection.poll(timeout)
            reply = connection.recv() if answered else TimeoutError()
        except (EOFError, OSError):
            status = process.wait()
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise _Died(f"the worker process ended: {how}") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _stop(self) -> None:
        running, self._running, self._info = self._running, None, None
        if running:
            process, connection = running
            process.kill()
            connection.close()
            try:
                process.wait(_GRACE)
            except subprocess.TimeoutExpired:
                return  # stuck in the driver; it ends when that lets go


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def serve() -> None:
    """The process's end: answer requests until the parent goes."""
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    while True:
        try:
            action, *arguments = connection.recv()
        except EOFError:
            return
        reply: object
        try:
            if action == "load":
                job, device = arguments[0], choice.device(arguments[1])
                reply = device.info
            else:
                reply = getattr(job, action)(device, *arguments)
        except GCError as error:
            reply = error
        except Exception as error:
            reply = _Died(f"{type(error).__name__}: {error}")
        connection.send(reply)
