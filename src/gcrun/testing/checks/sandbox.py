"""Running a launch on copies of its buffers, so that a faulty shader spoils nothing."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from gcrun.backends.protocol import Binding, Buffer, Program, Range
from gcrun.core.dtypes import Array
from gcrun.core.sizes import round_up
from gcrun.runtime import choice, requirements
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Launch
from gcrun.shader.compiler import Shader
from gcrun.spirv.opcodes import Op

GUARD_BYTES = 16384
_ALIGNMENT = 256  # the most that any device may ask of a binding's offset


class Span(NamedTuple):
    """The part of one buffer that a launch binds. `undefined` marks what nobody has written."""

    start: int
    data: Array
    undefined: Array
    slots: list[int]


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
        self.ranges = {i: b for i, b in enumerate(launch.bindings) if not isinstance(b, bytes)}
        self.spans: dict[Buffer, Span] = {}
        for buffer in dict.fromkeys(each.buffer for each in self.ranges.values()):
            mine = {i: each for i, each in self.ranges.items() if each.buffer == buffer}
            start = min(each.offset for each in mine.values()) // _ALIGNMENT * _ALIGNMENT
            end = max(each.offset + each.size for each in mine.values())
            data = np.empty(end - start, np.uint8)
            with device.internal.driver as backend:
                backend.read(buffer, start, data)
            mask = np.full(data.size, buffer in undefined)
            known = undefined.get(buffer, mask[:0])[start:end]
            mask[: known.size] = known
            self.spans[buffer] = Span(start, data, mask, [*mine])
        self.outputs = [b for b, span in self.spans.items() if self._any(span, "writable")]
        # What the shader cannot read may be overwritten with anything, to see what it writes.
        self.write_only = [b for b in self.outputs if not self._any(self.spans[b], "readable")]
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
        for index, each in self.ranges.items():
            requirements.check_binding(self.slots[index], each.size, info)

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

    def _any(self, span: Span, quality: str) -> bool:
        return any(getattr(self.slots[i], quality) for i in span.slots)

    def unknown(self, buffer: Buffer) -> Array:
        """The bytes of a span that `run` poisons."""
        span = self.spans[buffer]
        return np.ones(span.data.size, bool) if buffer in self.write_only else span.undefined

    def filling(self, buffer: Buffer, poisoned: bool) -> int:
        """Pure outputs get the opposite, so that poison copied into one shows as a write."""
        return 0xFF * (poisoned != (buffer in self.write_only))

    def locate(self, buffer: Buffer, at: int) -> tuple[int, int]:
        """The slot that a byte of a span belongs to, a written one first, and the offset in it."""
        span = self.spans[buffer]
        offsets = {i: span.start + at - self.ranges[i].offset for i in span.slots}
        slot = max(
            offsets, key=lambda i: (0 <= offsets[i] < self.ranges[i].size, self.slots[i].writable)
        )
        return slot, offsets[slot]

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
        added = [] if records is None else [records.view(np.uint8)]
        memories = [device.internal.allocate(each.size) for each in (*images.values(), *added)]
        copies = {buffer: memory.buffer for buffer, memory in zip(images, memories, strict=False)}
        bindings = [self._binding(i, copies, guarded is not None) for i in range(len(self.slots))]
        bindings += [
            Range(m.buffer, 0, each.size)
            for m, each in zip(memories[len(images) :], added, strict=True)
        ]
        dispatch = self.dispatch
        with device.internal.driver as backend:
            for memory, data in zip(memories, (*images.values(), *added), strict=True):
                backend.write(memory.buffer, 0, data)
            command = backend.dispatch(
                dispatch.program if program is None else program,
                bindings,
                dispatch.push,
                dispatch.groups,
            )
            backend.submit(backend.commands([command]))
            for buffer in self.outputs:
                backend.read(copies[buffer], 0, images[buffer])
            words = np.empty(read, np.uint32)
            if read:
                backend.read(memories[-1].buffer, 0, words.view(np.uint8))
        ends = {buffer: GUARD_BYTES + self.spans[buffer].data.size for buffer in self.outputs}
        return RunResult(
            {buffer: images[buffer][GUARD_BYTES:end] for buffer, end in ends.items()},
            {b: (images[b][:GUARD_BYTES], images[b][end:]) for b, end in ends.items()},
            words,
        )

    def _binding(self, index: int, copies: Mapping[Buffer, Buffer], reaching: bool) -> Binding:
        if index not in self.ranges:
            return self.launch.bindings[index]
        buffer, offset, size = self.ranges[index]
        span, slot = self.spans[buffer], self.slots[index]
        is_last = offset + size == span.start + span.data.size
        is_measured = any(block.variable in self._measured for block in slot.blocks)
        if reaching and is_last and slot.kind == "storage" and not is_measured:
            size = min(
                size + GUARD_BYTES,
                self.device.internal.driver.backend.info.limits.max_storage_bytes,
            )
        return Range(copies[buffer], GUARD_BYTES + offset - span.start, size)

    def differences(self, one: RunResult, other: RunResult) -> dict[Buffer, Array]:
        """For each output that differs between two runs with the same poison, the bytes that do."""
        masks = {buffer: one.spans[buffer] != other.spans[buffer] for buffer in self.outputs}
        return {buffer: mask for buffer, mask in masks.items() if mask.any()}
