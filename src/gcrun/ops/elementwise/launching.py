"""A Program as dispatches: as many as it takes to keep every window within one binding."""

from __future__ import annotations

import bisect
import struct
from collections.abc import Iterator
from typing import TypeAlias

from gcrun.core.errors import UnsupportedError
from gcrun.core.resources import SHADERS
from gcrun.core.sizes import ceil_div
from gcrun.ops.elementwise.indexing import Axis
from gcrun.ops.elementwise.program import Access, Part, Program
from gcrun.ops.elementwise.source import kind_name, shader_source, table_sizes
from gcrun.ops.plan import (
    Step,
    Window,
    binding_bytes,
    builtin,
    fold_grid,
    pack_rounds,
    streaming_constants,
    window,
)
from gcrun.runtime.device import Device

_DENSE, _ALIGNED, _SCATTERED = range(3)
_RESHAPED = 32  # in an axis's shift
_MAX_CHUNK = 2**31

Row: TypeAlias = tuple[int, int, int, int]


def program_steps(device: Device, program: Program, name: str) -> list[Step]:
    """`name` is what profiles and messages call the shader."""
    kernel = builtin(
        device,
        shader_source(program),
        include_dirs=(SHADERS / "elementwise",),
        name=f"<{name}>",
    )
    values = streaming_constants(device) | pack_rounds(device)
    values |= {kind_name(access): _kind(access, program.run) for access in program.accesses}
    per_group = values["THREADS"] * program.run
    steps = []
    for start, stop in _chunks(device, program, per_group):
        groups = ceil_div(stop - start + start % program.run, per_group)
        dispatch = kernel._dispatch(fold_grid(device, groups), values)
        windows = _windows(device, program, start, stop)
        table = _table(program, windows, start, stop)
        slots = dispatch.shader.interface.slots
        bound = [table if slot.kind == "uniform" else windows[slot.binding] for slot in slots]
        steps.append(Step(dispatch, tuple(bound)))
    return steps


def _kind(access: Access, run: int) -> int:
    if not access.index_map.stages:
        return _DENSE
    return _ALIGNED if access.index_map.keeps_aligned(run) else _SCATTERED


def _accesses(program: Program) -> Iterator[tuple[Part, Access]]:
    for part in program.parts.values():
        yield from ((part, load) for load in part.loads)
        yield from ((part, store) for store, _ in part.stores)


def _chunks(device: Device, program: Program, per_group: int) -> Iterator[tuple[int, int]]:
    """Ranges of elements, each as long as the device's limits allow."""
    limits = device.info.limits
    for part, access in _accesses(program):
        if access.index_map.stages and part.size >= 2**32:
            raise UnsupportedError(
                f"broadcasts and padding work on fewer than 2^32 elements, not {part.size:,}"
            )
    max_x, max_y, _ = limits.max_workgroup_count
    longest = min(max_x * max_y * per_group - program.run, _MAX_CHUNK)
    start, total = 0, max(program.parts)

    def overflows(stop: int) -> bool:
        windows = _windows(device, program, start, stop)
        return any(each.size > binding_bytes(limits) for each in windows.values())

    while start < total:
        stop = min(total, start + longest)
        if overflows(stop):
            stop = bisect.bisect_left(range(stop), True, lo=start + 2, key=overflows) - 1
        yield start, stop
        start = stop


def _windows(device: Device, program: Program, start: int, stop: int) -> dict[int, Window]:
    """What each binding must hold for the elements in [start, stop)."""
    windows = {}
    for part, access in _accesses(program):
        operand, info = access.tensor
        if program.fits_one_binding(info):
            span = (0, info.total_size)
        else:
            last = min(stop, part.size) - 1
            low, high = access.index_map.reach(min(start, last), last)
            span = (low * info.element_size, (high + 1) * info.element_size)
        windows[access.binding] = window(device, operand, *span)
    return windows


def _table(program: Program, windows: dict[int, Window], start: int, stop: int) -> bytes:
    """The uniform block of frame.glsl."""
    first = start - start % program.run
    parts = [
        (first, start - first, min(stop, size) - first if size > start else 0, 0)
        for size in program.parts
    ]
    accesses: list[Row] = []
    axes: list[Row] = []
    for access in program.accesses:
        stages, offset = access.index_map
        skipped = windows[access.binding].offset // access.tensor.info.element_size
        if not stages:
            accesses.append((first - skipped, 1, 0, 0))
            continue
        row = access.index_map.row
        axes.append(_axis(row, 0))
        begin = len(axes)
        for stage in stages[:-1]:
            axes += [*(_axis(axis, 0) for axis in stage[:-1]), _axis(stage[-1], _RESHAPED)]
        last = stages[-1]
        axes += [_axis(axis, 0) for axis in (last if not last or last[-1].stride else last[:-1])]
        accesses.append((offset - skipped, row.stride, begin, len(axes)))

    arrays = (_flat(parts), program.constants, _flat(accesses), _flat(axes))
    words: list[int] = []
    for array, vectors in zip(arrays, table_sizes(program).values(), strict=True):
        words += array + [0] * (4 * vectors - len(array))
    return struct.pack(f"<{len(words)}I", *(word & 0xFFFFFFFF for word in words))


def _flat(rows: list[Row]) -> list[int]:
    return [word for row in rows for word in row]


def _axis(axis: Axis, flags: int) -> Row:
    """An axis with the multiplier and shift that divide any 32-bit index by its extent."""
    bits = (axis.extent - 1).bit_length()
    multiplier = (2**32 * (2**bits - axis.extent)) // axis.extent + 1
    return axis.extent, multiplier, max(bits - 1, 0) | flags, axis.stride
