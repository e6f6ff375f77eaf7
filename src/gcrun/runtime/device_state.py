"""What lies behind a Device: its backend, its memory pool and the one way work reaches it."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any

from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import Backend
from gcrun.backends.waiting import CLOSE_TIMEOUT
from gcrun.core.errors import DeviceLostError, GCError
from gcrun.runtime.command_list import recording
from gcrun.runtime.launch import Setup, Work, hook
from gcrun.runtime.memory import Memory, Pool
from gcrun.runtime.tracing import refuse_in_trace, tracing

if TYPE_CHECKING:
    from gcrun.runtime.device import Device
    from gcrun.runtime.tensor import GCTensor


class Driver:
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


class DeviceState:
    def __init__(self, device: Device, backend: Backend) -> None:
        self._device = device
        self.driver = Driver(backend)
        self.info = backend.info
        self.pool = Pool(backend.info)
        self.closed = False
        self.mapped: set[Memory] = set()  # held by accessors
        # Memory that buffer references may lead to, with its address and size.
        self.addressed = weakref.WeakKeyDictionary[Memory, tuple[int, int]]()
        self.cache: dict[Hashable, Any] = {}  # kernels and plans that end with the device

    @property
    def backend(self) -> Backend:
        """The backend, for a caller that holds `lock`. Prefer `with driver`."""
        with self.driver as backend:
            return backend

    @property
    def lock(self) -> threading.RLock:
        return self.driver.lock

    @property
    def usable(self) -> bool:
        return self.driver.failure is None

    @functools.cached_property
    def loop_cap(self) -> int | None:
        """The iterations after which this driver silently ends a shader's loops, if it does."""
        from gcrun.runtime.loop_check import probe

        return probe(self._device)

    @contextlib.contextmanager
    def held_to(self, info: DeviceInfo) -> Iterator[None]:
        """Have everything in the block take the device for a lesser one."""
        before, self.info = self.info, info
        try:
            yield
        finally:
            self.info = before

    def disown(self, reason: str) -> None:
        """Refuse all use from now on, without touching the driver."""
        self.closed = True
        self.driver.lock = threading.RLock()
        self.driver.failure = (GCError, reason)

    def allocate(self, size: int) -> Memory:
        with self.driver.lock:  # quicker than `with self.driver`
            if not self.driver.failure and (memory := self.pool.take_dropped(size)):
                return memory
        with self.driver as backend:
            return self.pool.take(backend, size)

    def run(self, work: Work, tensors: Sequence[GCTensor]) -> None:
        """Run work that uses `tensors`, or record it."""
        if tracing.get() is not None:
            refuse_in_trace("a configured operator or a command list")
        if self.mapped:  # work that was bound earlier has not looked at its tensors again
            for tensor in tensors:
                if tensor.internal.mapped:
                    tensor.internal.ready("a tensor of this launch")
        if (commands := recording.get()) is not None:
            commands.add(self._device, work, tensors)
            return
        if (intercept := hook.get()) is None:
            self.submit(work)
        else:
            intercept(self._device, work, tensors)
        for tensor in tensors:
            tensor.internal.ran()

    def set_up(self, setup: Setup) -> None:
        """Run or record work that happens once, unless it has happened."""
        if setup.work is None:
            return
        refuse_in_trace("preparing an operator")
        if (commands := recording.get()) is not None:
            commands.add_setup(self._device, setup)
        else:
            self.run(setup.work, setup.tensors)
            setup.finish()

    def submit(self, work: Work) -> None:
        with self.driver as backend:
            backend.submit(work.commands)

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        self.driver.failure = (GCError, f"{self.info.id} is closed; its tensors went with it")
        # Another thread may be stuck in a wait; then the process's end frees the device.
        if self.driver.lock.acquire(timeout=CLOSE_TIMEOUT):
            try:
                self.cache.clear()
                self.driver.backend.close()
            finally:
                self.driver.lock.release()
