"""What lies behind a GCTensor: its memory, and when the device and the host may use it."""

from __future__ import annotations

import numpy as np

from gcrun.backends.protocol import Range
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.tensor_info import TensorInfo
from gcrun.runtime.command_list import recording
from gcrun.runtime.device import Device
from gcrun.runtime.memory import Memory
from gcrun.runtime.tracing import refuse_in_trace, tracing


class TensorState:
    __slots__ = ("device", "epoch", "info", "memory")

    def __init__(self, info: TensorInfo, device: Device, allocated: bool) -> None:
        self.memory = device.internal.allocate(info.internal.total_size) if allocated else None
        self.info = info.copy()
        self.info._resizable = not allocated  # noqa: SLF001
        self.device = device
        # It moves whenever work that was bound to this tensor must be checked again.
        self.epoch = 1 if allocated else 0

    @property
    def mapped(self) -> bool:
        """Whether an accessor holds the memory, through this tensor or another view of it."""
        return self.memory in self.device.internal.mapped

    def attach(self, memory: Memory) -> None:
        """Use `memory`, which another tensor may share."""
        self.memory = memory
        self.info._resizable = False  # noqa: SLF001
        self.epoch += 1

    def free(self) -> None:
        if self.memory is not None:
            self.check_not_traced("freeing a tensor")
            self.memory = None
            self.info.internal = self.info.internal.compact()
            self.info._resizable = True  # noqa: SLF001
            self.epoch += 1

    def ready(self, what: str = "the tensor") -> Memory:
        """The memory, if the device may use it now. `what` names the tensor in a refusal."""
        if self.memory is None:
            state = "was freed" if self.epoch else "is not allocated"
            raise GCError(f"{what} {state}; call allocate() on it first")
        if self.mapped:
            raise GCError(f"{what} is mapped by a GCAccessor; leave that `with` block first")
        return self.memory

    def ran(self) -> None:
        """Told after work that uses the tensor was queued."""
        if self.memory is not None:
            self.memory.fresh = False

    def range(self, what: str = "the tensor") -> Range:
        """Exactly the tensor's bytes, padding included; a view's from its lowest to its highest."""
        spec = self.info.internal
        start, stop = spec.byte_span() if spec.is_view else (0, spec.total_size)
        return Range(self.ready(what).buffer, start, stop - start)

    @property
    def bound_size(self) -> int:
        """The bytes that a kernel is given: a view's elements, or all of any other tensor."""
        spec = self.info.internal
        return spec.size * spec.dtype.itemsize if spec.is_view else spec.total_size

    def address(self, what: str = "the tensor") -> int:
        """From now on, every shader with buffer references is taken to use the memory."""
        refuse_in_trace("a tensor's address")
        memory, device = self.ready(what), self.device
        if "bufferDeviceAddress" not in device.info.features:
            raise UnsupportedError(f"{device.info} lacks bufferDeviceAddress, so {what} has none")
        if self.info.internal.is_view and not self.info.internal.is_contiguous:
            raise GCError(f"{what} is a view with gaps or another order, so it has no one address")
        with device.internal.driver as backend:
            start = backend.address(memory.buffer)
            device.internal.addressed[memory] = (start, self.info.total_size)
        return start + self.range().offset

    def check_not_traced(self, what: str) -> None:
        if (trace := tracing.get()) is not None and self.memory not in trace.allocated:
            refuse_in_trace(what)

    def check_writable(self) -> None:
        """A write happens at once, so it would overtake launches that were recorded before it."""
        self.check_not_traced("a write from the host")
        if (commands := recording.get()) is not None and commands.uses(self.ready()):
            raise GCError(
                "writes from the host are not recorded, and the command list already uses this "
                "tensor; write it after the `with` block, or use a second tensor"
            )

    def check_readable(self) -> Memory:
        memory = self.ready()
        if (trace := tracing.get()) is not None and memory in trace.written:
            raise GCError(
                "the tensor is written by the graph that is being built, which has not run yet; "
                "make it an output to read it"
            )
        if (commands := recording.get()) is not None and commands.writes(memory):
            raise GCError(
                "the tensor is written by the command list that is being recorded, which has not "
                "run yet; read it after run()"
            )
        return memory

    def read_storage(self, start: int = 0, stop: int | None = None) -> Array:
        """Bytes of the memory: by default all, padding included."""
        memory = self.check_readable()
        storage = np.empty((self.info.total_size if stop is None else stop) - start, np.uint8)
        with self.device.internal.driver as backend:
            if storage.size:
                backend.read(memory.buffer, start, storage)
        return storage

    def write_storage(self, storage: Array, start: int = 0) -> None:
        memory = self.ready()
        with self.device.internal.driver as backend:
            if storage.size:
                backend.write(memory.buffer, start, storage)
        memory.fresh = False
