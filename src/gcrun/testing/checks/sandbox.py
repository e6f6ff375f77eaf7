"""Running a launch on copies of its buffers, so that a faulty shader spoils nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from gcrun.backends.protocol import Buffer, BufferAccess, Program, Range
from gcrun.core.dtypes import Array
from gcrun.core.sizes import round_up
from gcrun.runtime import choice, requirements
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Launch, make_work
from gcrun.runtime.temporaries import Upload
from gcrun.shader.compiler import Shader
from gcrun.spirv.opcodes import Op
from gcrun.spirv.slots import SlotKind
from gcrun.testing.checks.places import element_at

GUARD_BYTES = 16384
_ALIGNMENT = 256  # the most that any device may ask of a binding's offset


class Span(NamedTuple):
    """The part of one buffer that a launch binds. `undefined` marks what nobody has written."""

    start: int
    data: Array
    undefined: Array
    accesses: list[BufferAccess]


class RunResult(NamedTuple):
    """Each span's bytes after a run, with its guards, and the words of the record buffer."""

    spans: dict[Buffer, Array]
    guards: dict[Buffer, tuple[Array, Array]]
    records: Array


class Sandbox:
    """A launch, with its buffers as they were before it."""

    def __init__(self, device: Device, launch: Launch, undefined: Mapping[Buffer, Array]) -> None:
        self.device = device
        self.launch = launch
        self.dispatch = dispatch = launch.dispatch
        self.shader = dispatch.shader
        self.slots = dispatch.shader.interface.specialized(dispatch.constants).slots
        self.accesses = [each._replace(slot=self.slots[each.position]) for each in launch.accesses]
        self.spans: dict[Buffer, Span] = {}
        for buffer in dict.fromkeys(each.range.buffer for each in self.accesses):
            mine = [each for each in self.accesses if each.range.buffer == buffer]
            start = min(each.range.offset for each in mine) // _ALIGNMENT * _ALIGNMENT
            end = max(each.range.offset + each.range.size for each in mine)
            data = np.empty(end - start, np.uint8)
            with device.internal.driver as backend:
                backend.read(buffer, start, data)
            mask = np.full(data.size, buffer in undefined)
            known = undefined.get(buffer, mask[:0])[start:end]
            mask[: known.size] = known
            self.spans[buffer] = Span(start, data, mask, mine)
        written = {each.range.buffer for each in self.accesses if each.slot.writable}
        read = {each.range.buffer for each in self.accesses if each.slot.readable}
        self.outputs = [buffer for buffer in self.spans if buffer in written]
        # What the shader cannot read may be overwritten with anything, to see what it writes.
        self.write_only = written - read
        self._measured = {each.structure for each in self.shader.module.all(Op.ArrayLength)}

    @property
    def vulkan_device(self) -> Device:
        """Where to run what only Vulkan can: the launch's own device, else the default one."""
        return self.device if self.device.info.backend == "vulkan" else choice.device("vulkan")

    def check_fit(self, shader: Shader, device: Device) -> None:
        """Raise UnsupportedError unless a shader can run in the launch's place on a device."""
        like, info = self.dispatch, device.internal.backend.info
        requirements.check_program(shader, like.constants, like.subgroup_size, info)
        requirements.check_grid(shader, like.groups, info)
        for each in self.accesses:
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
        return element_at(access.slot, offset)[1]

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
        images = {}
        for buffer, span in self.spans.items():
            size = 2 * GUARD_BYTES + round_up(span.data.size, 4)
            image = np.full(size, 0xFF * (buffer in (guarded or ())), np.uint8)
            inner = image[GUARD_BYTES : GUARD_BYTES + span.data.size]
            inner[...] = span.data
            inner[self.unknown(buffer)] = self.filling(buffer, buffer in poisoned)
            images[buffer] = image
        copies = {key: Upload(image.size, device).internal for key, image in images.items()}
        for buffer, copy in copies.items():
            copy.write_storage(images[buffer])
        bindings = [*self.launch.bindings]
        for each in self.accesses:
            copy_of = copies[each.range.buffer].ready().buffer
            bindings[each.position] = self._in_copy(each, copy_of, guarded is not None)
        if records is not None:
            report = Upload(records.nbytes, device).internal
            report.write_storage(records.view(np.uint8))
            bindings.append(report.range())
        dispatch = dataclasses.replace(self.dispatch, program=program or self.dispatch.program)
        device.internal.submit(make_work(device, [(dispatch, bindings)]))
        images = {buffer: copies[buffer].read_storage() for buffer in self.outputs}
        words = np.empty(read, np.uint32)
        if read:
            with device.internal.driver as backend:
                backend.read(report.ready().buffer, 0, words.view(np.uint8))
        ends = {buffer: GUARD_BYTES + self.spans[buffer].data.size for buffer in self.outputs}
        return RunResult(
            {buffer: images[buffer][GUARD_BYTES:end] for buffer, end in ends.items()},
            {b: (images[b][:GUARD_BYTES], images[b][end:]) for b, end in ends.items()},
            words,
        )

    def _in_copy(self, access: BufferAccess, copy: Buffer, reaching: bool) -> Range:
        slot, (buffer, offset, size) = access.slot, access.range
        span = self.spans[buffer]
        is_last = offset + size == span.start + span.data.size
        is_measured = any(block.variable in self._measured for block in slot.blocks)
        if reaching and is_last and slot.kind is SlotKind.STORAGE and not is_measured:
            size = min(
                size + GUARD_BYTES, self.device.internal.backend.info.limits.max_storage_bytes
            )
        return Range(copy, GUARD_BYTES + offset - span.start, size)

    def differences(self, one: RunResult, other: RunResult) -> dict[Buffer, Array]:
        """For each output that differs between two runs with the same poison, the bytes that do."""
        masks = {buffer: one.spans[buffer] != other.spans[buffer] for buffer in self.outputs}
        return {buffer: mask for buffer, mask in masks.items() if mask.any()}
