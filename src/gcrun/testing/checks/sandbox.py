"""A launch with a copy of all that it binds, for the checks to run as often as they need."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from gcrun.backends.protocol import (
    NO_SLOT,
    Binding,
    Buffer,
    BufferAccess,
    GridSize,
    ImageView,
    Program,
    Range,
    TexelView,
    descriptors,
)
from gcrun.core.dtypes import Array
from gcrun.core.errors import UnsupportedError
from gcrun.core.images import ImageSpec
from gcrun.runtime import choice, requirements
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Launch
from gcrun.shader.compiled import Shader
from gcrun.testing.checks.places import Target

GUARD_BYTES = 16384
_ALIGNMENT = 256  # the most that any device may ask of a binding's offset


class Span(NamedTuple):
    """The part of one buffer that a launch binds. `undefined` marks what nobody has written.

    An image, which has a `spec`, is taken whole. So is a buffer that has an `address`.
    """

    start: int
    data: Array
    undefined: Array
    accesses: list[BufferAccess]
    spec: ImageSpec | None = None
    address: int = 0

    @property
    def guard_bytes(self) -> int:
        """Only a buffer that can be moved gets guards."""
        return 0 if self.spec or self.address else GUARD_BYTES


def grid_of(device: Device, launch: Launch) -> GridSize:
    """Its workgroups, which a buffer may hold."""
    groups = launch.dispatch.groups
    if isinstance(groups, GridSize):
        return groups
    counts = np.empty(3, np.uint32)
    with device.internal.driver as backend:
        backend.read(groups.range.buffer, groups.range.offset, counts.view(np.uint8))
    return GridSize(*counts.tolist())


class Sandbox:
    """A launch, with its buffers as they were before it."""

    def __init__(self, device: Device, launch: Launch, undefined: Mapping[Buffer, Array]) -> None:
        self.device = device
        self.grid = grid_of(device, launch)
        self.dispatch = dispatch = dataclasses.replace(launch.dispatch, groups=self.grid)
        self.launch = launch = launch._replace(dispatch=dispatch)
        self.shader = dispatch.shader
        self.slots = dispatch.shader.interface.specialized(dispatch.constants).slots
        self.accesses = [
            each if each.position == NO_SLOT else each._replace(slot=self.slots[each.position])
            for each in launch.accesses
        ]
        self.spans: dict[Buffer, Span] = {}
        by_buffer: dict[Buffer, list[BufferAccess]] = {}
        for each in self.accesses:
            by_buffer.setdefault(each.range.buffer, []).append(each)
        for buffer, mine in by_buffer.items():
            self.spans[buffer] = self._span(buffer, mine, undefined.get(buffer))
        written = {each.range.buffer for each in self.accesses if each.slot.writable}
        read = {each.range.buffer for each in self.accesses if each.slot.readable}
        self.outputs = [buffer for buffer in self.spans if buffer in written]
        # What the shader cannot read may be overwritten with anything, to see what it writes.
        self.write_only = written - read

    def _span(self, buffer: Buffer, mine: list[BufferAccess], undefined: Array | None) -> Span:
        view = self.target(mine[0]).view
        spec = view.spec if isinstance(view, ImageView) else None
        start = min(each.range.offset for each in mine) // _ALIGNMENT * _ALIGNMENT
        end = max(each.range.offset + each.range.size for each in mine)
        start, end = (0, spec.size) if spec else (start, end)
        data = np.empty(end - start, np.uint8)
        with self.device.internal.driver as backend:
            backend.read(buffer, start, data)
            is_addressed = any(each.position == NO_SLOT for each in mine)
            address = backend.address(buffer) if is_addressed else 0
        mask = np.zeros(data.size, bool)
        if undefined is not None:
            known = undefined[start:end]
            mask[known.size :] = True
            if known.any():
                mask[: known.size] = known
        return Span(start, data, mask, mine, spec, address)

    def target(self, access: BufferAccess) -> Target:
        if access.position == NO_SLOT:
            return Target(access.slot)
        bound = descriptors(self.launch.bindings[access.position])[access.element]
        view = bound if isinstance(bound, ImageView | TexelView) else None
        return Target(access.slot, access.element, view)

    def rebound(self, moved: Callable[[BufferAccess], Range]) -> list[Binding]:
        """The launch's bindings, with other memory for each access."""
        bindings = [[*descriptors(each)] for each in self.launch.bindings]
        for each in self.accesses:
            if each.position != NO_SLOT:
                view, to = self.target(each).view, moved(each)
                bindings[each.position][each.element] = (
                    view._replace(image=to.buffer)
                    if isinstance(view, ImageView)
                    else view._replace(range=to)
                    if view
                    else to
                )
        pairs = zip(bindings, self.launch.bindings, strict=True)
        return [new if isinstance(old, list) else new[0] for new, old in pairs]

    @property
    def vulkan_device(self) -> Device:
        """Where to run what only Vulkan can: the launch's own device, else the default one."""
        return self.device if self.device.info.backend == "vulkan" else choice.device("vulkan")

    def check_fit(self, shader: Shader, device: Device) -> None:
        """Raise UnsupportedError unless a shader can run in the launch's place on a device."""
        like, info = self.dispatch, device.internal.backend.info
        requirements.check_program(shader, like.constants, like.subgroup_size, info)
        requirements.check_grid(shader, like.groups, info)
        if self.dispatch.reachable and device is not self.device:
            raise UnsupportedError(f"its buffer references lead nowhere on {info.id}")
        for each in self.accesses:
            if each.position != NO_SLOT and not each.slot.handle:
                requirements.check_binding(each.slot, each.range.size, info)

    def program(self, shader: Shader, device: Device) -> Program:
        """A program to run in the launch's place, with its constants."""
        self.check_fit(shader, device)
        like = self.dispatch
        key = (__name__, shader, repr(like.constants), like.subgroup_size)
        if key not in device.internal.cache:
            with device.internal.driver as backend:
                device.internal.cache[key] = backend.program(
                    shader, like.constants, like.subgroup_size
                )
        return device.internal.cache[key]

    def unknown(self, buffer: Buffer) -> Array:
        """The bytes of a span that a run on copies poisons."""
        span = self.spans[buffer]
        return np.ones(span.data.size, bool) if buffer in self.write_only else span.undefined

    def filling(self, buffer: Buffer, poisoned: bool) -> int:
        """Pure outputs get the opposite, so that poison copied into one shows as a write."""
        return 0xFF * (poisoned != (buffer in self.write_only))

    def locate(self, buffer: Buffer, at: int) -> tuple[BufferAccess, int]:
        """The access that a byte of a span belongs to, a write first, and the offset in it."""
        at += self.spans[buffer].start
        found = max(
            self.spans[buffer].accesses,
            key=lambda each: (0 <= at - each.range.offset < each.range.size, each.slot.writable),
        )
        return found, at - found.range.offset

    def path_to(self, buffer: Buffer, at: int) -> str:
        """What the shader calls a byte of a span."""
        access, offset = self.locate(buffer, at)
        return self.target(access).at(offset).path
