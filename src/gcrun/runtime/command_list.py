"""Work recorded once and replayed with one submit."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, cast

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.runtime.launch import Launch, Setup, Work, as_work
from gcrun.runtime.list_buffers import ListBuffers
from gcrun.runtime.memory import Memory
from gcrun.runtime.tracing import refuse_in_trace

if TYPE_CHECKING:
    from gcrun.runtime.device import Device
    from gcrun.runtime.tensor import GCTensor

recording: ContextVar[Recording | None] = ContextVar("gcrun recording", default=None)


class CommandList:
    """The launches of a `with device.record()` block. It keeps the memory that they use.

    Numbers and arrays are fixed when they are recorded; tensors are read afresh by every run.
    """

    def __init__(self, device: Device) -> None:
        self.internal = Recording(device)

    def __len__(self) -> int:
        """The number of dispatches."""
        return sum(not launch.dispatch.is_auxiliary for launch in self.internal.launches)

    def run(self) -> None:
        """Queue the whole list."""
        recorded = self.internal
        work = recorded.ready()
        for part in recorded.parts() if recorded.setups else (work,):
            if isinstance(part, Setup):
                recorded.device.internal.set_up(part)
            else:
                recorded.device.internal.run(part, recorded.tensors)
        if recorded.setups:
            recorded.setups = {s: at for s, at in recorded.setups.items() if s.work is not None}

    def time(self, repeats: int = 1) -> float:
        """Run the list `repeats` times in a row; return the total seconds by the device's clock."""
        recorded = self.internal
        work, repeats = recorded.ready(), as_int(repeats, "repeats", 1)
        recorded.device.info.check_timing()
        if not recorded.device.info.has_timer:
            raise UnsupportedError(f"{recorded.device.info} has no timer; time run() and sync()")
        refuse_in_trace("timing a command list")
        if (outer := recording.get()) is not None and any(
            map(outer.uses, recorded.memories.values())
        ):
            raise GCError("time() is not recorded; call it after the `with` block")
        seconds = 0.0
        with recorded.device.internal.driver as backend:
            if any(setup.work is not None for setup in recorded.setups):
                for part in recorded.parts():
                    if not isinstance(part, Setup):
                        seconds += backend.time(part.commands, 1)
                    elif part.work is not None:
                        recorded.device.internal.submit(part.work)
                        for tensor in part.tensors:
                            tensor.internal.ran()
                        part.finish()
                repeats -= 1
            seconds += backend.time(work.commands, repeats) if repeats else 0.0
        for tensor in recorded.tensors:
            tensor.internal.ran()
        return seconds


@contextlib.contextmanager
def record(device: Device) -> Iterator[CommandList]:
    commands = CommandList(device)
    recorded = commands.internal
    token = recording.set(recorded)
    try:
        yield commands
    finally:
        recording.reset(token)
        recorded.outer = None
    recorded.finish()


class Recording:
    """What a command list holds."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.launches: list[Launch] = []
        self.tensors: list[GCTensor] = []
        self.memories: dict[int, Memory] = {}  # by the tensor's id, in the tensors' order
        self.setups: dict[Setup, int] = {}  # with the number of launches before each
        self.work: Work | None = None
        self.outer = recording.get()  # the list in whose block this one is being recorded
        # While it is being recorded, the list does not keep its own results alive.
        self.buffers = ListBuffers(device.internal.allocate)
        self._results: weakref.WeakValueDictionary[int, GCTensor] = weakref.WeakValueDictionary()

    def finish(self) -> None:
        """Take hold of the results that outlived the block, and of the buffers of all results."""
        from gcrun.runtime.temporaries import Scratch

        self.tensors[:0] = [Scratch(m.capacity, self.device, m) for m in self.buffers.memories()]
        self.tensors += [each for each in self._results.values() if each.internal.memory]
        by_id = {id(each): each for each in self.tensors}
        self.tensors = [*by_id.values()]
        self.memories = {
            key: self.memories.get(key) or cast("Memory", each.internal.memory)
            for key, each in by_id.items()
        }
        self.work = as_work(self.device, self.launches)

    def parts(self) -> Iterator[Work | Setup]:
        """The launches, with each setup in its place between them."""
        done = 0
        for setup, at in [*self.setups.items(), (None, len(self.launches))]:
            if at > done:
                yield as_work(self.device, self.launches[done:at])
            if setup is not None:
                yield setup
            done = at

    def _check_device(self, device: Device) -> None:
        if device is not self.device:
            raise GCError(f"a list for {self.device.info.id} cannot record on {device.info.id}")

    def add_setup(self, device: Device, setup: Setup) -> None:
        self._check_device(device)
        self.setups.setdefault(setup, len(self.launches))

    def add(self, device: Device, work: Work, tensors: Sequence[GCTensor]) -> None:
        self._check_device(device)
        self.launches += work.launches
        for tensor in tensors:
            if id(tensor) in self.memories:
                continue
            if (memory := tensor.internal.ready("a recorded tensor")) in self.buffers:
                self._results[id(tensor)] = tensor
            else:
                self.memories[id(tensor)] = memory
                self.tensors.append(tensor)

    def uses(self, memory: Memory) -> bool:
        return (
            memory in self.buffers
            or memory in self.memories.values()
            or any(
                tensor.internal.memory is memory
                for setup in self.setups
                for tensor in setup.tensors
            )
            or (self.outer is not None and self.outer.uses(memory))
        )

    def writes(self, memory: Memory) -> bool:
        return (self.outer is not None and self.outer.writes(memory)) or any(
            each.range.buffer is memory.buffer and each.slot.writable
            for launch in self.launches
            if not launch.dispatch.is_auxiliary
            for each in launch.accesses
        )

    def ready(self) -> Work:
        if self.work is None:
            raise GCError("a command list can run only after its `with` block ends without error")
        for tensor, memory in zip(self.tensors, self.memories.values(), strict=True):
            if tensor.internal.ready("a tensor of this command list") is not memory:
                raise GCError("a tensor was freed after this list was recorded; record it again")
        return self.work
