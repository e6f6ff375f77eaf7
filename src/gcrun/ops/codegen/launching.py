"""A program as dispatches: as many as it takes to keep every window within one binding."""

from __future__ import annotations

import bisect
import functools
import math
from array import array
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from gcrun.core.errors import UnsupportedError
from gcrun.core.resources import SHADERS
from gcrun.core.sizes import ceil_div
from gcrun.core.tensor_spec import TensorSpec
from gcrun.ops.codegen.indexing import IndexMap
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
_MAX_CHUNK = 2**31
_TABLE_SLOT = 2  # slots go by binding, and at one binding a buffer comes before a uniform block
_WORD = 0xFFFFFFFF

# What shapes decide of an access: its tensor, its index map and the size of its part.
Addressing: TypeAlias = tuple[TensorSpec, IndexMap, int]


class ProgramLauncher:
    """The shader of a program. `name` is what profiles and messages call it.

    With a `source` of its own, the shader shares the work out in another way: use `step`.
    """

    def __init__(
        self, device: Device, program: ElementwiseProgram, name: str, source: str | None = None
    ) -> None:
        self._device, self._limits, self._run = device, program.limits, program.run
        self._kernel = builtin(
            device,
            source or shader_source(program),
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
        self._dispatches: dict[tuple[int, ...], Dispatch] = {}  # by their constants
        self._accesses = program.accesses

    def steps(self, addressings: Sequence[Addressing] = ()) -> list[Step]:
        """For the program's accesses, or the same ones to tensors of other shapes."""
        addressings = addressings or self._own_addressings()
        steps, start, total = [], 0, 0
        for _, index_map, size in addressings:
            total = size if size > total else total
            if size > _WORD and index_map:
                raise UnsupportedError(
                    f"broadcasts and padding work on fewer than 2^32 elements, not {size:,}"
                )
        while start < total:  # each range of elements is as long as the device's limits allow
            stop = min(total, start + self._longest)
            while (windows := self._windows(addressings, start, stop)) is None:
                stop = self._last_stop(addressings, start, stop)
            steps.append(self._step(addressings, windows, start, stop))
            start = stop
        return steps

    def step(
        self,
        windows: dict[int, Window],
        parts: list[int],
        groups: int,
        constants: Mapping[str, int],
        aligned_runs: bool,
    ) -> Step:
        """A dispatch with these words as `parts`. Aligned runs start at multiples of RUN."""
        addressings = self._own_addressings()
        return self._bound(addressings, windows, parts, groups, 0, constants, aligned_runs)

    def window(self, access: TensorAccess, first: int, last: int) -> Window:
        """What an access must have bound for the elements from `first` to `last`."""
        operand, info = access.tensor
        return self._window(operand, info.internal, access.index_map, first, last)

    def _own_addressings(self) -> list[Addressing]:
        return [(each.tensor.info.internal, each.index_map, each.size) for each in self._accesses]

    def _window(
        self, operand: int, spec: TensorSpec, index_map: IndexMap, first: int, last: int
    ) -> Window:
        if (whole := (spec.total_size or 1) + VECTOR_BYTES - 1 & -VECTOR_BYTES) <= self._most_bytes:
            return Window(operand, 0, whole)
        (low, high), width = index_map.reach(first, last), spec.dtype.itemsize
        return window(self._device, operand, low * width, (high + 1) * width)

    def _last_stop(self, addressings: Sequence[Addressing], start: int, stop: int) -> int:
        def overflows(end: int) -> bool:
            return self._windows(addressings, start, end) is None

        return bisect.bisect_left(range(stop), True, lo=start + 2, key=overflows) - 1

    def _windows(
        self, addressings: Sequence[Addressing], start: int, stop: int
    ) -> dict[int, Window] | None:
        """What each binding must hold for the elements in [start, stop), if it can."""
        windows, most = {}, self._most_bytes
        for number, (operand, _), _, binding, _, _ in self._accesses:
            spec, index_map, size = addressings[number]
            last = (stop if stop < size else size) - 1  # min() would slow every new shape
            first = start if start < last else last
            windows[binding] = self._window(operand, spec, index_map, first, last)
            if windows[binding].size > most and stop > start + 1:
                return None
        return windows

    def _step(
        self, addressings: Sequence[Addressing], windows: dict[int, Window], start: int, stop: int
    ) -> Step:
        """The dispatch for the elements in [start, stop)."""
        first = start - start % self._run
        parts: list[int] = []
        sizes: list[int] = []  # of the parts
        for _, _, size in addressings:
            if size not in sizes:
                sizes.append(size)
                end = min(stop, size) - first if size > start else 0
                parts += (first & _WORD, start - first, end, 0)
        groups = ceil_div(stop - first, self._per_group)
        return self._bound(addressings, windows, parts, groups, first, {}, True)

    def _bound(
        self,
        addressings: Sequence[Addressing],
        windows: dict[int, Window],
        parts: list[int],
        groups: int,
        first: int,
        constants: Mapping[str, int],
        aligned_runs: bool,
    ) -> Step:
        """A dispatch with the table of frame.glsl. Its runs are counted from element `first`."""
        accesses: list[int] = []
        axes: list[int] = []
        kinds: tuple[int, ...] = ()
        for number, _, _, binding, _, _ in self._accesses:
            spec, index_map, _ = addressings[number]
            skipped = windows[binding].offset // spec.dtype.itemsize
            if not index_map:
                accesses += (first - skipped & _WORD, 1, 0, 0)
                kinds += (_DENSE,)
                continue
            (extent, stride), (_, strides, offset) = index_map.row, index_map[-1]
            begin = len(axes) // 4 + 1
            axes += _axis(extent, stride) + _axes(index_map)
            accesses += (offset - skipped & _WORD, stride & _WORD, begin, len(axes) // 4)
            is_aligned = stride == 1 and math.gcd(extent, offset, *strides[:-1]) % self._run == 0
            kinds += (_ALIGNED if is_aligned and aligned_runs else _SCATTERED,)
        words = parts + self._constants + accesses + axes
        table = array("I", words).tobytes().ljust(self._table_bytes, b"\0")

        if (key := (*kinds, *constants.values())) not in self._dispatches:
            values = self._values | dict(zip(map(kind_name, self._accesses), kinds, strict=True))
            self._dispatches[key] = self._kernel.dispatch(1, {**values, **constants}, b"")
        bound: list[Window | bytes] = [*windows.values()]
        push = bytes(4 * len(self._numbers))
        if self._is_pushed:
            push = table + push
        else:
            bound.insert(_TABLE_SLOT, varying(table, self._varying))
        grid = fold_grid(self._device, groups)
        return Step(self._dispatches[key].changed(grid, varying(push, self._numbers)), (*bound,))


def _axes(index_map: IndexMap) -> tuple[int, ...]:
    """The dimensions of each layout, innermost first, and the offset of each but the last."""
    words: tuple[int, ...] = ()
    for number, (shape, strides, offset) in enumerate(index_map, 1):
        for axis in range(len(shape) - 1, -1, -1):
            if axis or strides[0]:  # a last one that repeats the tensor adds nothing
                words += _axis(shape[axis], strides[axis])
        if number < len(index_map):
            words += (0, 0, 0, offset & _WORD)
    return words


@functools.lru_cache(maxsize=4096)
def _axis(extent: int, stride: int) -> tuple[int, ...]:
    """An axis with the multiplier and shift that divide any 32-bit index by its extent."""
    bits = (extent - 1).bit_length()
    multiplier = (2**32 * (2**bits - extent)) // extent + 1
    return extent, multiplier & _WORD, max(bits - 1, 0), stride & _WORD
