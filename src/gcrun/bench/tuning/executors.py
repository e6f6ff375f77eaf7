"""Where candidates run: in worker processes on this machine, or on a Dask cluster."""

from __future__ import annotations

import abc
import contextlib
import queue
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

from gcrun.bench.tuning.jobs import TuningJob
from gcrun.bench.tuning.worker import Worker
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.runtime.choice import DeviceLike
from gcrun.runtime.device import Device

Devices: TypeAlias = DeviceLike | Sequence[Device | str]
_CONNECT_SECONDS = 20


class Executor(abc.ABC):
    """Calls methods of Workers, up to `width` at a time."""

    width: int

    @abc.abstractmethod
    def submit(self, method: str, job: TuningJob, *arguments: Any) -> Future[Any]: ...

    @abc.abstractmethod
    def close(self) -> None: ...


class _Local(Executor):
    """One worker for each device, since two on one device would spoil each other's timings."""

    def __init__(self, devices: Sequence[str | None]) -> None:
        self.width = len(devices)
        self._workers = [Worker(device) for device in devices]
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(self.width)

    def submit(self, method: str, job: TuningJob, *arguments: Any) -> Future[Any]:
        def call() -> Any:
            worker = self._idle.get()
            try:
                return getattr(worker, method)(job, *arguments)
            finally:
                self._idle.put(worker)

        return self._threads.submit(call)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._threads.shutdown(cancel_futures=True)


# In a Dask worker: the process that it keeps, by the search's name and its own address.
_dask_processes: dict[tuple[str, str], Worker] = {}


def _on_dask_worker(search: str, device: str | None, method: str, *arguments: Any) -> Any:
    from distributed import get_worker

    worker = _dask_processes.setdefault((search, get_worker().address), Worker(device))
    return getattr(worker, method)(*arguments)


def _close_process(search: str, dask_worker: Any) -> None:
    if worker := _dask_processes.pop((search, dask_worker.address), None):
        worker.close()


class _Dask(Executor):
    """Each Dask worker takes one candidate at a time, and keeps a process of its own for them."""

    def __init__(self, scheduler: Any, device: str | None) -> None:
        try:
            import distributed
        except ImportError:
            raise UnsupportedError("a scheduler needs Dask: pip install 'gcrun[dask]'") from None
        self._device, self._own = device, not isinstance(scheduler, distributed.Client)
        self._client, self._name = scheduler, uuid.uuid4().hex
        try:
            if self._own:
                options = {"timeout": _CONNECT_SECONDS, "set_as_default": False}
                self._client = distributed.Client(scheduler, **options)
        except (OSError, ValueError, TypeError) as error:
            raise GCError(f"cannot reach the Dask scheduler {scheduler}: {error}") from error
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except (TimeoutError, RuntimeError) as error:
            self._disconnect()
            raise GCError(f"the Dask scheduler {scheduler} has no workers") from error
        self._idle: queue.SimpleQueue[str] = queue.SimpleQueue()
        for address in self._client.nthreads():
            self._idle.put(address)
        self.width = self._idle.qsize()
        self._shipped: dict[str, Any] = {}

    def submit(self, method: str, job: TuningJob, *arguments: Any) -> Future[Any]:
        if job.token not in self._shipped:
            self._shipped = {job.token: self._client.scatter(job, hash=False, direct=False)}
        address = self._idle.get()
        executor = self._client.get_executor(
            workers=[address], allow_other_workers=True, pure=False
        )
        future: Future[Any] = executor.submit(
            _on_dask_worker, self._name, self._device, method, self._shipped[job.token], *arguments
        )
        future.add_done_callback(lambda _: self._idle.put(address))
        return future

    def close(self) -> None:
        self._shipped.clear()
        with contextlib.suppress(OSError):  # a cluster that is gone took the processes with it
            self._client.run(_close_process, self._name, on_error="ignore")
        self._disconnect()

    def _disconnect(self) -> None:
        if self._own:
            self._client.close()


@contextlib.contextmanager
def open_executor(device: Devices, scheduler: Any) -> Iterator[Executor]:
    several = isinstance(device, Sequence) and not isinstance(device, str)
    given: Any = device if several else [device]
    names = [each.info.id if isinstance(each, Device) else each for each in given] or [None]
    if scheduler is not None and len(names) > 1:
        raise GCError("with a scheduler, name one device, or set GCRUN_DEVICE for each Dask worker")
    executor = _Local(names) if scheduler is None else _Dask(scheduler, names[0])
    with contextlib.closing(executor):
        yield executor
