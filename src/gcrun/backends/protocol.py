"""The one protocol that every backend implements.

A backend runs commands in the order submitted, as if each finished before the next began. The
runtime checks arguments and limits first and calls a backend from one thread at a time, though
not always the same one. Every failure is a GCError.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from gcrun.backends.info import DeviceInfo
from gcrun.backends.statistics import Statistics
from gcrun.core.dtypes import Array

if TYPE_CHECKING:
    from gcrun.shader.compiler import Shader
    from gcrun.spirv.evaluate import Constants
    from gcrun.spirv.interface import Slot

# Handles that only the backend which made them looks into. Buffers are hashable and last until
# `release`. Programs and commands last while they are referenced, from any thread.
Buffer: TypeAlias = Any
Program: TypeAlias = Any
Command: TypeAlias = Any
Commands: TypeAlias = Any


class Range(NamedTuple):
    """Bytes of a buffer."""

    buffer: Buffer
    offset: int
    size: int


UniformBytes: TypeAlias = bytes  # the contents of a uniform block, which the backend finds room for
Binding: TypeAlias = Range | UniformBytes  # what one slot is bound to


class GridSize(NamedTuple):
    """The workgroups of a launch."""

    x: int
    y: int = 1
    z: int = 1


class BufferAccess(NamedTuple):
    """Memory that a launch can reach, through the slot at `position`, whose `access` says how."""

    position: int
    slot: Slot
    range: Range


def buffer_accesses(slots: Sequence[Slot], bindings: Sequence[Binding]) -> list[BufferAccess]:
    """All that a launch reads and writes of the device's memory."""
    pairs = enumerate(zip(slots, bindings, strict=True))
    return [BufferAccess(at, slot, each) for at, (slot, each) in pairs if isinstance(each, Range)]


class Backend(Protocol):
    info: DeviceInfo

    def allocate(self, size: int) -> Buffer:
        """A buffer with undefined contents, or OutOfMemoryError."""

    def release(self, buffer: Buffer) -> None:
        """Free a buffer once the commands submitted so far are done with it."""

    def write(self, buffer: Buffer, offset: int, data: Array) -> None:
        """Copy a flat uint8 array in, after earlier commands. `data` is free again on return."""

    def read(self, buffer: Buffer, offset: int, out: Array) -> None:
        """Wait for earlier commands, then fill a flat uint8 array."""

    def program(self, shader: Shader, constants: Constants, subgroup_size: int | None) -> Program:
        """Build a shader for the device."""

    def statistics(self, program: Program) -> Statistics:
        """What the driver's compiler says of a program, by the driver's names. May be empty."""

    def dispatch(
        self, program: Program, bindings: Sequence[Binding], push: bytes, groups: GridSize
    ) -> Command:
        """A launch on a grid that is not empty. `bindings` follow `shader.interface.slots`."""

    def commands(self, commands: Sequence[Command]) -> Commands:
        """A command list, which can be submitted any number of times."""

    def submit(self, commands: Commands) -> None:
        """Queue a command list. It may not start before `sync` or `read`."""

    def time(self, commands: Commands, repeats: int) -> float:
        """Run a list `repeats` times in a row and return the seconds on the device's own clock.

        Repeats never overlap. Only where `info.has_timer`.
        """

    def sync(self) -> None:
        """Wait for all queued work, with the GIL released and Ctrl-C honoured.

        Raises DeviceLostError when the device fails or `waiting.timeout()` passes.
        """

    def messages(self) -> list[str]:
        """What a validation layer has reported since the last call."""

    def close(self) -> None:
        """Free everything. Never raises, and waits only briefly for work that is still running."""
