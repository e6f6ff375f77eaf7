"""Running a launch on copies of its buffers, so that a faulty shader spoils nothing."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Mapping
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
from gcrun.core.sizes import round_up
from gcrun.runtime import choice, image, requirements
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Launch, make_work
from gcrun.runtime.temporaries import Upload
from gcrun.shader.compiler import Shader
from gcrun.spirv.opcodes import Op
from gcrun.spirv.slots import SlotKind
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


class RunResult(NamedTuple):
    """Each span's bytes after a run, with its guards, and the words of the record buffer."""

    spans: dict[Buffer, Array]
    guards: dict[Buffer, tuple[Array, Array]]
    records: Array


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
        self._measured = {each.structure for each in self.shader.module.all(Op.ArrayLength)}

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
        """The bytes of a span that `run` poisons."""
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

    def run(
        self,
        program: Program | None = None,
        *,
        device: Device | None = None,
        poisoned: Collection[Buffer] = (),
        guarded: Collection[Buffer] | None = None,
        records: Array | None = None,
        read: int = 0,
    ) -> RunResult:
        """Run with unknown bytes and guards as zeros, or as ones for `poisoned` and `guarded`.

        Unless `guarded` is None, bindings reach into the guard behind them, so that a driver
        which drops stray accesses lets them through. `records` is the buffer of an instrumented
        program, and `read` says how many words of it to bring back.
        """
        device = device or self.device
        with contextlib.ExitStack() as stack:
            copies = {buffer: self._room(buffer, device, stack) for buffer in self.spans}
            with device.internal.driver as backend:
                for buffer, copy in copies.items():
                    filled = self._filled(buffer, buffer in poisoned, buffer in (guarded or ()))
                    backend.write(copy, 0, filled)
            reaching = guarded is not None
            bindings = self.rebound(lambda at: self._in_copy(at, copies[at.range.buffer], reaching))
            if records is not None:
                report = Upload(records.nbytes, device).internal
                report.write_storage(records.view(np.uint8))
                bindings.append(report.range())
            dispatch = dataclasses.replace(self.dispatch, program=program or self.dispatch.program)
            device.internal.submit(make_work(device, [(dispatch, bindings)]))
            result = RunResult({}, {}, np.empty(read, np.uint32))
            with device.internal.driver as backend:
                for buffer in self.outputs:
                    guard, size = self.spans[buffer].guard_bytes, self.spans[buffer].data.size
                    after = np.empty(self._size_of_copy(buffer), np.uint8)
                    backend.read(copies[buffer], 0, after)
                    result.spans[buffer] = after[guard : guard + size]
                    result.guards[buffer] = after[:guard], after[guard + size :]
                if read:
                    backend.read(report.ready().buffer, 0, result.records.view(np.uint8))
            return result

    def _size_of_copy(self, buffer: Buffer) -> int:
        span = self.spans[buffer]
        return 2 * span.guard_bytes + round_up(span.data.size, 4 if span.guard_bytes else 1)

    def _room(self, buffer: Buffer, device: Device, stack: contextlib.ExitStack) -> Buffer:
        """For a span's copy, until the stack is closed. One with an address stays where it is."""
        span = self.spans[buffer]
        if span.address:
            stack.callback(self._restore, buffer)
            return buffer
        room = (
            image.allocate(span.spec, device, Upload).storage
            if span.spec
            else Upload(self._size_of_copy(buffer), device)
        )
        stack.callback(room.internal.free)
        return room.internal.ready().buffer

    def _restore(self, buffer: Buffer) -> None:
        if self.device.internal.usable:
            with self.device.internal.driver as backend:
                backend.write(buffer, 0, self.spans[buffer].data)

    def _filled(self, buffer: Buffer, is_poisoned: bool, is_guarded: bool) -> Array:
        span = self.spans[buffer]
        filled = np.full(self._size_of_copy(buffer), 0xFF * is_guarded, np.uint8)
        inner = filled[span.guard_bytes : span.guard_bytes + span.data.size]
        inner[...] = span.data
        inner[self.unknown(buffer)] = self.filling(buffer, is_poisoned)
        return filled

    def _in_copy(self, access: BufferAccess, copy: Buffer, reaching: bool) -> Range:
        slot, (buffer, offset, size) = access.slot, access.range
        span = self.spans[buffer]
        is_last = offset + size == span.start + span.data.size
        is_measured = any(block.variable in self._measured for block in slot.blocks)
        is_measured |= slot.is_array and bool(self._measured)
        if reaching and is_last and slot.kind is SlotKind.STORAGE and not is_measured:
            most = self.device.internal.backend.info.limits.max_storage_bytes
            size = min(size + span.guard_bytes, most)
        return Range(copy, span.guard_bytes + offset - span.start, size)

    def differences(self, one: RunResult, other: RunResult) -> dict[Buffer, Array]:
        """For each output that differs between two runs with the same poison, the bytes that do."""
        masks = {buffer: one.spans[buffer] != other.spans[buffer] for buffer in self.outputs}
        return {buffer: mask for buffer, mask in masks.items() if mask.any()}
