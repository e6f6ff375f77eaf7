"""A process for work that may crash or hang a driver, so that it costs only that process.

It is a fresh interpreter rather than a `multiprocessing` child, which would import the user's
script again and which Dask's own workers may not start.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Connection, Pipe
from typing import Any

from gcrun.core.errors import GCError

_BOOT = "import sys; sys.path[:] = sys.argv[2:]; import gcrun.runtime.child as c; c.serve()"
_GRACE = 5.0  # seconds for a process to end


class DiedError(GCError):
    """The process ended without an answer."""


class Child:
    """A copy of `target` in a new process. For one thread at a time, but for `kill`."""

    def __init__(self, target: object) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            # In a session of its own, so that Ctrl-C is the parent's alone to act on.
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._target: bytes | None = pickle.dumps(target)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        """What the target's method returns, or its GCError. Else DiedError or TimeoutError."""
        try:
            self._connection.send((self._target, method, arguments))
            self._target = None
            answered = self._connection.poll(timeout)
            reply = self._connection.recv() if answered else TimeoutError()
        except (EOFError, OSError):
            status = self._process.wait()
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise DiedError(f"the worker process ended: {how}") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._connection.close()
        # One that is stuck in the driver ends when that lets go.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE)


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def serve() -> None:
    """The process's end: answer calls until the parent goes."""
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # its crashes are expected, and reported
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    target = None
    while True:
        try:
            first, method, arguments = connection.recv()
        except EOFError:
            return
        reply: object
        try:
            target = pickle.loads(first) if first else target
            reply = getattr(target, method)(*arguments)
        except GCError as error:
            reply = error
        except Exception as error:
            reply = DiedError(f"{type(error).__name__}: {error}")
        connection.send(reply)
