"""A program as dispatches: as many as it takes to keep every window within one binding."""

from __future__ import annotations

import bisect
import struct
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from gcrun.core.errors import UnsupportedError
from gcrun.core.resources import SHADERS
from gcrun.core.sizes import ceil_div, round_up
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.codegen.indexing import Axis
from gcrun.ops.codegen.program import ElementwiseProgram, TensorAccess
from gcrun.ops.codegen.source import kind_name, shader_source, table_sizes
from gcrun.ops.plan import (
    VECTOR_BYTES,
    Encoder,
    Step,
    Window,
    binding_bytes,
    builtin,
    fold_grid,
    pack_rounds,
    streaming_constants,
    varying,
    window,
)
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Dispatch

_DENSE, _ALIGNED, _SCATTERED = range(3)
_RESHAPED = 32  # in an axis's shift
_MAX_CHUNK = 2**31
_PART = struct.Struct("<4I")
_TABLE_SLOT = 2  # slots go by binding, and at one binding a buffer comes before a uniform block
_WORD = 0xFFFFFFFF

Row: TypeAlias = tuple[int, int, int, int]


class ProgramLauncher:
    """The shader of a program. `name` is what profiles and messages call it."""

    def __init__(self, device: Device, program: ElementwiseProgram, name: str) -> None:
        self._device, self._limits, self._run = device, program.limits, program.run
        self._kernel = builtin(
            device,
            shader_source(program),
            include_dirs=(SHADERS / "elementwise",),
            name=f"<{name}>",
        )
        self._values = streaming_constants(device) | pack_rounds(device)
        self._per_group = self._values["THREADS"] * self._run
        max_x, max_y, _ = self._limits.max_workgroup_count
        self._longest = min(max_x * max_y * self._per_group - self._run, _MAX_CHUNK)
        self._most_bytes = binding_bytes(self._limits)
        vectors = table_sizes(program)
        self._constants = [0] * (4 * vectors["CONSTANTS"])
        self._varying: dict[int, Encoder] = {}  # by the offset in the table
        for index, each in enumerate(program.constants):
            if callable(each):
                self._varying[16 * vectors["PARTS"] + 4 * index] = each
            else:
                self._constants[index] = each
        self._table_bytes = 16 * sum(vectors.values())
        self._is_pushed = "AXES" not in vectors
        first = self._table_bytes if self._is_pushed else 0
        self._numbers = {first + 4 * index: each for index, each in enumerate(program.variables)}
        self._dispatches: dict[tuple[int, ...], Dispatch] = {}  # by the kinds of the accesses
        self.own_steps = self.steps(program.accesses)

    def resized_step(self, infos: Sequence[TensorInfo]) -> Step | None:
        """What `steps` gives, found faster, where all tensors are dense and of one size.

        The program's own must be so too. None if one dispatch does not do.
        """
        size, (dispatch, like) = infos[0].size, self.own_steps[0]
        if len(self.own_steps) > 1 or size > self._longest:
            return None
        table, bound = dispatch.push[: self._table_bytes], []
        for each in like:
            if isinstance(each, bytes):
                table = each
                continue
            stop = round_up(infos[each.operand].total_size, VECTOR_BYTES)
            if stop > self._most_bytes:
                return None
            bound.append(Window(each.operand, 0, stop))
        table = _PART.pack(0, 0, size, 0) + table[_PART.size :]
        return self._step(dispatch, ceil_div(size, self._per_group), bound, table)

    def _step(self, like: Dispatch, groups: int, windows: Sequence[Window], table: bytes) -> Step:
        """`windows` are in the order of the bindings."""
        bound: list[Window | bytes] = [*windows]
        push = bytes(4 * len(self._numbers))
        if self._is_pushed:
            push = table + push
        else:
            bound.insert(_TABLE_SLOT, varying(table, self._varying))
        grid = fold_grid(self._device, groups)
        return Step(like.changed(grid, varying(push, self._numbers)), tuple(bound))

    def steps(self, accesses: Sequence[TensorAccess]) -> list[Step]:
        """For the program's accesses, or the same ones to tensors of other shapes."""
        kinds = tuple([_kind(access, self._run) for access in accesses])
        if kinds not in self._dispatches:
            values = self._values | dict(zip(map(kind_name, accesses), kinds, strict=True))
            self._dispatches[kinds] = self._kernel.dispatch(1, values, b"")
        dispatch, steps = self._dispatches[kinds], []
        for start, stop, windows in self._chunks(accesses):
            groups = ceil_div(stop - start + start % self._run, self._per_group)
            table = self._table(accesses, windows, start, stop)
            steps.append(self._step(dispatch, groups, [*windows.values()], table))
        return steps

    def _chunks(
        self, accesses: Sequence[TensorAccess]
    ) -> Iterator[tuple[int, int, dict[int, Window]]]:
        """Ranges of elements, each as long as the device's limits allow, with their windows."""
        start = total = 0
        for access in accesses:
            total = max(total, access.size)
            if access.size >= 2**32 and access.index_map.stages:
                raise UnsupportedError(
                    f"broadcasts and padding work on fewer than 2^32 elements, not {access.size:,}"
                )

        def overflows(stop: int) -> bool:
            return self._windows(accesses, start, stop) is None

        while start < total:
            stop = min(total, start + self._longest)
            while (windows := self._windows(accesses, start, stop)) is None:
                stop = bisect.bisect_left(range(stop), True, lo=start + 2, key=overflows) - 1
            yield start, stop, windows
            start = stop

    def _windows(
        self, accesses: Sequence[TensorAccess], start: int, stop: int
    ) -> dict[int, Window] | None:
        """What each binding must hold for the elements in [start, stop), if it can."""
        windows, most = {}, self._most_bytes
        for _, (operand, info), index_map, binding, _, size in accesses:
            bound = Window(operand, 0, round_up(info.total_size or 1, VECTOR_BYTES))
            if bound.size > most:
                last = min(stop, size) - 1
                low, high = index_map.reach(min(start, last), last)
                span = (low * info.element_size, (high + 1) * info.element_size)
                bound = window(self._device, operand, *span)
                if bound.size > most and stop > start + 1:
                    return None
            windows[binding] = bound
        return windows

    def _table(
        self, accesses: Sequence[TensorAccess], windows: dict[int, Window], start: int, stop: int
    ) -> bytes:
        """The uniform block of frame.glsl."""
        first = start - start % self._run
        words: list[int] = []
        for size in {access.size: None for access in accesses}:
            end = min(stop, size) - first if size > start else 0
            words += (first & _WORD, start - first, end, 0)
        words += self._constants
        axes: list[Row] = []
        for _, tensor, index_map, binding, _, _ in accesses:
            stages, offset = index_map
            skipped = windows[binding].offset // tensor.info.element_size
            if not stages:
                words += (first - skipped & _WORD, 1, 0, 0)
                continue
            row = index_map.row
            axes.append(_axis(row, 0))
            begin = len(axes)
            for stage in stages[:-1]:
                axes += [*(_axis(axis, 0) for axis in stage[:-1]), _axis(stage[-1], _RESHAPED)]
            last = stages[-1]
            axes += [
                _axis(axis, 0) for axis in (last if not last or last[-1].stride else last[:-1])
            ]
            words += (offset - skipped & _WORD, row.stride & _WORD, begin, len(axes))
        for entry in axes:
            words += entry
        return struct.pack(f"<{len(words)}I", *words).ljust(self._table_bytes, b"\0")


def _kind(access: TensorAccess, run: int) -> int:
    if not access.index_map.stages:
        return _DENSE
    return _ALIGNED if access.index_map.keeps_aligned(run) else _SCATTERED


def _axis(axis: Axis, flags: int) -> Row:
    """An axis with the multiplier and shift that divide any 32-bit index by its extent."""
    bits = (axis.extent - 1).bit_length()
    multiplier = (2**32 * (2**bits - axis.extent)) // axis.extent + 1
    return axis.extent, multiplier & _WORD, max(bits - 1, 0) | flags, axis.stride & _WORD
