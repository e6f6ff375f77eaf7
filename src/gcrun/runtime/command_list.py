"""Work recorded once and replayed with one submit."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.runtime.launch import Launch, Setup, Work
from gcrun.runtime.memory import Memory
from gcrun.runtime.tracing import refuse_in_trace

if TYPE_CHECKING:
    from gcrun.runtime.device import Device
    from gcrun.runtime.tensor import GCTensor

recording: ContextVar[CommandList | None] = ContextVar("gcrun recording", default=None)


class CommandList:
    """The launches of a `with device.record()` block. It keeps their tensors alive.

    Numbers and arrays are fixed when they are recorded; tensors are read afresh by every run.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._launches: list[Launch] = []
        self._tensors: list[GCTensor] = []
        self._memories: dict[int, Memory] = {}  # by the tensor's id, in the tensors' order
        self._setups: dict[Setup, int] = {}  # with the number of launches before each
        self._work: Work | None = None
        self._outer = recording.get()  # the list in whose block this one is being recorded

    def __len__(self) -> int:
        """The number of dispatches."""
        return len(self._launches)

    def run(self) -> None:
        """Queue the whole list."""
        work = self._ready()
        if not self._setups:
            self._device._run(work, self._tensors)
            return
        for part in self._parts():
            if isinstance(part, Setup):
                self._device._set_up(part)
            else:
                self._device._run(part, self._tensors)
        self._setups = {setup: at for setup, at in self._setups.items() if setup.work is not None}

    def time(self, repeats: int = 1) -> float:
        """Run the list `repeats` times in a row; return the total seconds by the device's clock."""
        work, repeats = self._ready(), as_int(repeats, "repeats", 1)
        if not self._device.info.has_timer:
            raise UnsupportedError(f"{self._device.info} has no timer; time run() and sync()")
        refuse_in_trace("timing a command list")
        if (outer := recording.get()) is not None and any(
            map(outer._uses, self._memories.values())
        ):
            raise GCError("time() is not recorded; call it after the `with` block")
        seconds = 0.0
        with self._device._driver as backend:
            if any(setup.work is not None for setup in self._setups):
                for part in self._parts():
                    if not isinstance(part, Setup):
                        seconds += backend.time(part.commands, 1)
                    elif part.work is not None:
                        self._device._submit(part.work)
                        for tensor in part.tensors:
                            tensor._ran()
                        part.finish()
                repeats -= 1
            seconds += backend.time(work.commands, repeats) if repeats else 0.0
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
            commands._outer = None
        commands._work = commands._as_work(commands._launches)

    def _as_work(self, launches: Sequence[Launch]) -> Work:
        with self._device._driver as backend:
            return Work(tuple(launches), backend.commands([launch.command for launch in launches]))

    def _parts(self) -> Iterator[Work | Setup]:
        """The launches, with each setup in its place between them."""
        done = 0
        for setup, at in [*self._setups.items(), (None, len(self._launches))]:
            if at > done:
                yield self._as_work(self._launches[done:at])
            if setup is not None:
                yield setup
            done = at

    def _check_device(self, device: Device) -> None:
        if device is not self._device:
            raise GCError(f"a list for {self._device.info.id} cannot record on {device.info.id}")

    def _add_setup(self, device: Device, setup: Setup) -> None:
        self._check_device(device)
        self._setups.setdefault(setup, len(self._launches))

    def _add(self, device: Device, work: Work, tensors: Sequence[GCTensor]) -> None:
        self._check_device(device)
        self._launches += work.launches
        for tensor in tensors:
            if id(tensor) not in self._memories:
                self._memories[id(tensor)] = tensor._ready("a recorded tensor")
                self._tensors.append(tensor)

    def _uses(self, memory: Memory) -> bool:
        return (
            memory in self._memories.values()
            or any(tensor._memory is memory for setup in self._setups for tensor in setup.tensors)
            or (self._outer is not None and self._outer._uses(memory))
        )

    def _writes(self, memory: Memory) -> bool:
        return (self._outer is not None and self._outer._writes(memory)) or any(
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
