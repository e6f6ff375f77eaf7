"""Running a launch on copies of its buffers, so that a faulty shader spoils nothing."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gcrun.backends.protocol import Buffer, BufferAccess, Program, Range
from gcrun.core.dtypes import Array
from gcrun.core.sizes import round_up
from gcrun.runtime import image
from gcrun.runtime.device import Device
from gcrun.runtime.launch import make_work
from gcrun.runtime.temporaries import Upload
from gcrun.spirv.opcodes import Op
from gcrun.spirv.slots import SlotKind
from gcrun.testing.checks.sandbox import Sandbox


class RunResult(NamedTuple):
    """Each span's bytes after a run, with its guards, and the words of the record buffer."""

    spans: dict[Buffer, Array]
    guards: dict[Buffer, tuple[Array, Array]]
    records: Array


def run_on_copies(
    box: Sandbox,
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
    device = device or box.device
    with contextlib.ExitStack() as stack:
        copies = {buffer: _room(box, buffer, device, stack) for buffer in box.spans}
        with device.internal.driver as backend:
            for buffer, copy in copies.items():
                filled = _filled(box, buffer, buffer in poisoned, buffer in (guarded or ()))
                backend.write(copy, 0, filled)
        reaching = guarded is not None
        bindings = box.rebound(lambda at: _in_copy(box, at, copies[at.range.buffer], reaching))
        if records is not None:
            report = Upload(records.nbytes, device).internal
            report.write_storage(records.view(np.uint8))
            bindings.append(report.range())
        dispatch = dataclasses.replace(box.dispatch, program=program or box.dispatch.program)
        device.internal.submit(make_work(device, [(dispatch, bindings)]))
        result = RunResult({}, {}, np.empty(read, np.uint32))
        with device.internal.driver as backend:
            for buffer in box.outputs:
                guard, size = box.spans[buffer].guard_bytes, box.spans[buffer].data.size
                after = np.empty(_size_of_copy(box, buffer), np.uint8)
                backend.read(copies[buffer], 0, after)
                result.spans[buffer] = after[guard : guard + size]
                result.guards[buffer] = after[:guard], after[guard + size :]
            if read:
                backend.read(report.ready().buffer, 0, result.records.view(np.uint8))
        return result


def _size_of_copy(box: Sandbox, buffer: Buffer) -> int:
    span = box.spans[buffer]
    return 2 * span.guard_bytes + round_up(span.data.size, 4 if span.guard_bytes else 1)


def _room(box: Sandbox, buffer: Buffer, device: Device, stack: contextlib.ExitStack) -> Buffer:
    """For a span's copy, until the stack is closed. One with an address stays where it is."""
    span = box.spans[buffer]
    if span.address:
        stack.callback(_restore, box, buffer)
        return buffer
    room = (
        image.allocate(span.spec, device, Upload).storage
        if span.spec
        else Upload(_size_of_copy(box, buffer), device)
    )
    stack.callback(room.internal.free)
    return room.internal.ready().buffer


def _restore(box: Sandbox, buffer: Buffer) -> None:
    if box.device.internal.usable:
        with box.device.internal.driver as backend:
            backend.write(buffer, 0, box.spans[buffer].data)


def _filled(box: Sandbox, buffer: Buffer, is_poisoned: bool, is_guarded: bool) -> Array:
    span = box.spans[buffer]
    filled = np.full(_size_of_copy(box, buffer), 0xFF * is_guarded, np.uint8)
    inner = filled[span.guard_bytes : span.guard_bytes + span.data.size]
    inner[...] = span.data
    inner[box.unknown(buffer)] = box.filling(buffer, is_poisoned)
    return filled


def _in_copy(box: Sandbox, access: BufferAccess, copy: Buffer, reaching: bool) -> Range:
    slot, (buffer, offset, size) = access.slot, access.range
    span = box.spans[buffer]
    measured = {each.structure for each in box.shader.module.all(Op.ArrayLength)}
    is_last = offset + size == span.start + span.data.size
    is_measured = any(block.variable in measured for block in slot.blocks)
    is_measured |= slot.is_array and bool(measured)
    if reaching and is_last and slot.kind is SlotKind.STORAGE and not is_measured:
        most = box.device.internal.backend.info.limits.max_storage_bytes
        size = min(size + span.guard_bytes, most)
    return Range(copy, span.guard_bytes + offset - span.start, size)


def differences(one: RunResult, other: RunResult) -> dict[Buffer, Array]:
    """For each output that differs between two runs with the same poison, the bytes that do."""
    masks = {buffer: one.spans[buffer] != other.spans[buffer] for buffer in one.spans}
    return {buffer: mask for buffer, mask in masks.items() if mask.any()}
