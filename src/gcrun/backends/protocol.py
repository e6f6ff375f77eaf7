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
from gcrun.core.formats import Format, FormatUse
from gcrun.core.images import ImageSpec, Sampler

if TYPE_CHECKING:
    from gcrun.shader.compiled import Shader
    from gcrun.spirv.evaluate import Constants
    from gcrun.spirv.slots import Slot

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


class Sampling(NamedTuple):
    """A sampler. Its border colour is made of integers if the images that it reads are."""

    sampler: Sampler
    is_integer: bool = False


class ImageView(NamedTuple):
    """Some levels of an image, with all its layers. A storage image gets one level."""

    image: Buffer
    spec: ImageSpec
    dim: str  # the shader's: a cube may be taken as an array of layers, and one image as an array
    first_level: int = 0
    levels: int = 1
    sampling: Sampling | None = None  # where the slot is an image and a sampler in one

    @property
    def range(self) -> Range:
        start = self.spec.offset(self.first_level)
        return Range(self.image, start, self.spec.offset(self.first_level + self.levels) - start)


class TexelView(NamedTuple):
    """Bytes of a buffer as texels. The offset is a multiple of 256."""

    range: Range
    format: Format


UniformBytes: TypeAlias = bytes  # the contents of a uniform block, which the backend finds room for
Descriptor: TypeAlias = Range | UniformBytes | ImageView | TexelView | Sampling
# Of one slot: a list if the slot `is_array`, and an empty one unless it `is_bound`.
Binding: TypeAlias = Descriptor | list[Descriptor]


class GridSize(NamedTuple):
    """The workgroups of a launch."""

    x: int
    y: int = 1
    z: int = 1


class GridBuffer(NamedTuple):
    """The same as three uints in a buffer, which the device reads when the launch's turn comes."""

    range: Range


Grid: TypeAlias = GridSize | GridBuffer


class BufferAccess(NamedTuple):
    """Memory that a launch can reach, through the slot at `position`, whose `access` says how.

    The position is NO_SLOT for a grid and for what buffer references may lead to.
    """

    position: int
    slot: Slot
    range: Range  # of an image's bytes, if the slot takes one
    element: int = 0  # in an array of descriptors


NO_SLOT = -1


def descriptors(binding: Binding) -> list[Descriptor]:
    return binding if isinstance(binding, list) else [binding]


def buffer_accesses(slots: Sequence[Slot], bindings: Sequence[Binding]) -> list[BufferAccess]:
    """All that a launch reads and writes of the device's memory through its descriptors."""
    return [
        BufferAccess(at, slot, each if isinstance(each, Range) else each.range, element)
        for at, (slot, binding) in enumerate(zip(slots, bindings, strict=True))
        for element, each in enumerate(descriptors(binding))
        if isinstance(each, Range | ImageView | TexelView)
    ]


class Backend(Protocol):
    info: DeviceInfo

    def allocate(self, size: int) -> Buffer:
        """A buffer with undefined contents, or OutOfMemoryError."""

    def allocate_image(self, spec: ImageSpec) -> Buffer:
        """An image with undefined contents, or UnsupportedError if the device has none like it.

        `release` takes it as it takes a buffer. So do `write` and `read`, for whole levels.
        """

    def format_uses(self, format: Format) -> FormatUse:
        """What the device can do with a format."""

    def address(self, buffer: Buffer) -> int:
        """What a buffer reference holds to reach it. Only with the feature bufferDeviceAddress.

        A shader with buffer references may read and write any buffer whose address was taken.
        """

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
        self, program: Program, bindings: Sequence[Binding], push: bytes, groups: Grid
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
