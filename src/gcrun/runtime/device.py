"""An open device: its backend, its memory pool and the one way work reaches it."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Hashable, Iterator, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any

from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import Backend
from gcrun.backends.waiting import CLOSE_TIMEOUT
from gcrun.core.errors import DeviceLostError, GCError
from gcrun.runtime.command_list import CommandList, recording
from gcrun.runtime.launch import Setup, Work, hook
from gcrun.runtime.memory import Memory, Pool
from gcrun.runtime.tracing import refuse_in_trace, tracing

if TYPE_CHECKING:
    from gcrun.runtime.tensor import GCTensor


class _Driver:
    """`with` gives the backend to one thread at a time, or says why it is gone for good."""

    __slots__ = ("backend", "failure", "lock")

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.lock = threading.RLock()
        self.failure: tuple[type[GCError], str] | None = None

    def __enter__(self) -> Backend:
        self.lock.acquire()
        if self.failure:
            self.lock.release()
            raise self.failure[0](self.failure[1])
        return self.backend

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is not None and isinstance(error, DeviceLostError) and not self.failure:
            self.failure = (
                DeviceLostError,
                f"{self.backend.info.id} was lost earlier ({error}); "
                "open it again with gcrun.device()",
            )
        self.lock.release()


class Device:
    """A device that runs shaders. Get one from `gcrun.device`; any thread may use it."""

    def __init__(self, backend: Backend) -> None:
        self._driver = _Driver(backend)
        self._info = backend.info
        self._pool = Pool(backend.info)
        self._closed = False
        self._mapped: set[Memory] = set()  # held by accessors
        self._cache: dict[Hashable, Any] = {}  # kernels and plans that end with the device

    @property
    def info(self) -> DeviceInfo:
        """Name, driver, limits and features."""
        return self._info

    @property
    def name(self) -> str:
        return self._info.name

    def sync(self) -> None:
        """Wait until all work that was run so far has finished."""
        with self._driver as backend:
            backend.sync()

    def record(self) -> contextlib.AbstractContextManager[CommandList]:
        """Collect the launches and operators of a `with` block, without running them."""
        return CommandList._record(self)

    def trim(self) -> None:
        """Give the memory of freed tensors back to the driver."""
        with self._driver as backend:
            self._pool.trim(backend, 0)

    def close(self) -> None:
        """Free the device and its tensors. Happens by itself at exit."""
        if self._closed:
            return
        self._closed = True
        self._driver.failure = (GCError, f"{self._info.id} is closed; its tensors went with it")
        # Another thread may be stuck in a wait; then the process's end frees the device.
        if self._driver.lock.acquire(timeout=CLOSE_TIMEOUT):
            try:
                self._cache.clear()
                self._driver.backend.close()
            finally:
                self._driver.lock.release()

    def __repr__(self) -> str:
        return f"<Device {self._info}>"

    @property
    def _backend(self) -> Backend:
        """The backend, for a caller that holds `_lock`. Prefer `with device._driver`."""
        with self._driver as backend:
            return backend

    @property
    def _lock(self) -> threading.RLock:
        return self._driver.lock

    @property
    def _usable(self) -> bool:
        return self._driver.failure is None

    @functools.cached_property
    def _loop_cap(self) -> int | None:
        """The iterations after which this driver silently ends a shader's loops, if it does."""
        from gcrun.runtime.loop_cap import probe

        return probe(self)

    @contextlib.contextmanager
    def _held_to(self, info: DeviceInfo) -> Iterator[None]:
        """Have everything in the block take the device for a lesser one."""
        before, self._info = self._info, info
        try:
            yield
        finally:
            self._info = before

    def _disown(self, reason: str) -> None:
        """Refuse all use from now on, without touching the driver."""
        self._closed = True
        self._driver.lock = threading.RLock()
        self._driver.failure = (GCError, reason)

    def _allocate(self, size: int) -> Memory:
        with self._driver as backend:
            return self._pool.take(backend, size)

    def _run(self, work: Work, tensors: Sequence[GCTensor]) -> None:
        """Run work that uses `tensors`, or record it."""
        if tracing.get() is not None:
            refuse_in_trace("a launch, a configured operator or a command list")
        if self._mapped:  # work that was bound earlier has not looked at its tensors again
            for tensor in tensors:
                if tensor._mapped:
                    tensor._ready("a tensor of this launch")
        if (commands := recording.get()) is not None:
            commands._add(self, work, tensors)
            return
        if (intercept := hook.get()) is None:
            self._submit(work)
        else:
            intercept(self, work, tensors)
        for tensor in tensors:
            tensor._ran()

    def _set_up(self, setup: Setup) -> None:
        """Run or record work that happens once, unless it has happened."""
        if setup.work is None:
            return
        refuse_in_trace("preparing an operator")
        if (commands := recording.get()) is not None:
            commands._add_setup(self, setup)
        else:
            self._run(setup.work, setup.tensors)
            setup.finish()

    def _submit(self, work: Work) -> None:
        with self._driver as backend:
            backend.submit(work.commands)
