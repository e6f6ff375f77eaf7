"""Work recorded once and replayed with one submit."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.runtime.launch import Launch, Work
from gcrun.runtime.memory import Memory

if TYPE_CHECKING:
    from gcrun.runtime.device import Device
    from gcrun.runtime.tensor import GCTensor

recording: ContextVar[CommandList | None] = ContextVar("gcrun recording", default=None)


class CommandList:
    """The launches of a `with device.record()` block. It keeps their tensors alive.

    Scalars are fixed when they are recorded; tensors are read afresh by every run.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._launches: list[Launch] = []
        self._tensors: list[GCTensor] = []
        self._memories: dict[int, Memory] = {}  # by the tensor's id, in the tensors' order
        self._work: Work | None = None

    def __len__(self) -> int:
        """The number of dispatches."""
        return len(self._launches)

    def run(self) -> None:
        """Queue the whole list."""
        self._device._run(self._ready(), self._tensors)

    def time(self, repeats: int = 1) -> float:
        """Run the list `repeats` times in a row; return the total seconds by the device's clock."""
        work, repeats = self._ready(), as_int(repeats, "repeats", 1)
        if not self._device.info.has_timer:
            raise UnsupportedError(f"{self._device.info} has no timer; time run() and sync()")
        with self._device._driver as backend:
            seconds = backend.time(work.commands, repeats)
        for tensor in self._tensors:
            tensor._ran()
        return seconds

    @classmethod
    @contextlib.contextmanager
    def _record(cls, device: Device) -> Iterator[CommandList]:
        commands = cls(device)
        token = recording.set(commands)
        try:
            yield commands
        finally:
            recording.reset(token)
        with device._driver as backend:
            listed = backend.commands([launch.command for launch in commands._launches])
        commands._work = Work(tuple(commands._launches), listed)

    def _add(self, device: Device, work: Work, tensors: Sequence[GCTensor]) -> None:
        if device is not self._device:
            raise GCError(f"a list for {self._device.info.id} cannot record on {device.info.id}")
        self._launches += work.launches
        for tensor in tensors:
            if id(tensor) not in self._memories:
                self._memories[id(tensor)] = tensor._ready("a recorded tensor")
                self._tensors.append(tensor)

    def _uses(self, memory: Memory) -> bool:
        return memory in self._memories.values()

    def _writes(self, memory: Memory) -> bool:
        return any(
            slot.writable and not isinstance(binding, bytes) and binding.buffer is memory.buffer
            for launch in self._launches
            for slot, binding in zip(
                launch.dispatch.shader.interface.slots, launch.bindings, strict=True
            )
        )

    def _ready(self) -> Work:
        if self._work is None:
            raise GCError("a command list can run only after its `with` block ends without error")
        for tensor, memory in zip(self._tensors, self._memories.values(), strict=True):
            if tensor._ready("a tensor of this command list") is not memory:
                raise GCError("a tensor was freed after this list was recorded; record it again")
        return self._work
