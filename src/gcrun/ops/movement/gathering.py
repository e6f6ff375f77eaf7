"""Planning for shaders/layout/take.comp, and finding the indices that it refuses."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import UnsupportedError
from gcrun.core.layout import Layout, merged_alike
from gcrun.core.resources import SHADERS
from gcrun.core.sizes import ceil_div
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.plan import (
    VECTOR_BYTES,
    Plan,
    Step,
    Window,
    binding_bytes,
    builtin,
    fold_grid,
    streaming_constants,
    window,
)
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Dispatch

SHADER_NAME = "<take>"
INDICES_SLOT = 1
_AXES = 6
_MAX_PIECES = 2**31


class _Box(NamedTuple):
    """Part of the work. The three layouts have one shape, and the source's is at `taken.start`."""

    source: Layout
    indices: Layout
    target: Layout
    taken: range


def plan_take(
    device: Device, source: TensorInfo, indices: TensorInfo, target: TensorInfo, axis: int
) -> Plan:
    planner = _TakePlanner(device, source, indices, target, axis)
    return Plan([planner.step(box) for box in planner.boxes()])


class _TakePlanner:
    def __init__(
        self, device: Device, source: TensorInfo, indices: TensorInfo, target: TensorInfo, axis: int
    ) -> None:
        self.device, self.index_type = device, indices.dtype
        self.extent, size = source.shape[axis], source.element_size
        if self.extent >= 2**31:
            raise UnsupportedError(f"take needs an axis shorter than 2^31, not {self.extent:,}")
        # In bytes, with those of an element as a last dimension.
        shape, before, after = (
            (*target.shape, size),
            source.strides[:axis],
            source.strides[axis + 1 :],
        )
        index_strides = (*[0] * axis, *indices.internal.layout.strides, *[0] * len(after), 0)
        read, picks, written = merged_alike(
            [
                Layout(shape, (*before, *[0] * len(indices.shape), *after, 1), source.offset),
                Layout(shape, index_strides, indices.internal.layout.offset),
                Layout(shape, (*target.strides, 1), target.offset),
            ]
        )
        stride = source.strides[axis] * (self.extent > 1)
        self.piece = 1
        if [each.strides[-1:] for each in (read, picks, written)] == [(1,), (0,), (1,)]:
            starts = (read.offset, written.offset, *read.strides[:-1], *written.strides[:-1])
            common = math.gcd(VECTOR_BYTES, stride, read.shape[-1], *starts)
            self.piece = common if common == VECTOR_BYTES else min(common, 4)
            shape = (*read.shape[:-1], read.shape[-1] // self.piece)
            picks = picks._replace(shape=shape)
            read, written = (
                Layout(shape, (*[s // self.piece for s in strides[:-1]], 1), offset // self.piece)
                for _, strides, offset in (read, written)
            )
        self.stride = stride // self.piece
        self.whole = _Box(read, picks, written, range(self.extent))

    def boxes(self) -> Iterator[_Box]:
        """Boxes that cover the work, halved until each can be bound and launched."""
        limits = self.device.info.limits
        max_x, max_y, _ = limits.max_workgroup_count
        most = min(_MAX_PIECES, max_x * max_y * streaming_constants(self.device)["THREADS"])
        pending = [self.whole]
        while pending:
            box = pending.pop()
            shape, sizes = box.target.shape, [each.size for each in self._windows(box)]
            if max(sizes) > binding_bytes(limits):
                widest = self._layouts(box)[sizes.index(max(sizes))]
                pending += self._halves(box, widest.farthest_axis())
            elif sum(n > 1 for n in shape) > _AXES:
                pending += self._halves(box, shape.index(min(n for n in shape if n > 1)))
            elif math.prod(shape) > most:
                pending += self._halves(box, shape.index(max(shape)))
            else:
                yield box

    def step(self, box: _Box) -> Step:
        layouts, windows, shape = box[:3], self._windows(box), box.target.shape
        axes = [(n, *(each.strides[i] for each in layouts)) for i, n in enumerate(shape) if n > 1]
        axes = [*reversed(axes), *[(1, 0, 0, 0)] * (_AXES - len(axes))]
        origins = [
            layout.offset - bound.offset // size
            for layout, bound, size in zip(layouts, windows, self._sizes(), strict=True)
        ]
        vectors: dict[str, Sequence[int]] = {f"axis{i}": each for i, each in enumerate(axes)}
        vectors["origins"] = (math.prod(shape), *origins)
        vectors["taken"] = (self.extent, box.taken.start, len(box.taken), self.stride)
        threads = streaming_constants(self.device)["THREADS"]
        values = {
            "THREADS": threads,
            "INDEX_BYTES": self.index_type.itemsize,
            "INDEX_SIGNED": self.index_type.kind == "i",
            **{name: [n % 2**32 for n in each] for name, each in vectors.items()},
        }
        path = SHADERS / "layout" / "take.comp"
        kernel = builtin(self.device, path, defines={"BYTES": self.piece}, name=SHADER_NAME)
        groups = fold_grid(self.device, ceil_div(math.prod(shape), threads))
        return Step(kernel.dispatch(groups, values), windows)

    def _sizes(self) -> tuple[int, int, int]:
        return self.piece, self.index_type.itemsize, self.piece

    def _layouts(self, box: _Box) -> list[Layout]:
        """All that a box may touch. The source gets the taken axis as a last dimension."""
        shape, strides, offset = box.source
        return [Layout((*shape, len(box.taken)), (*strides, self.stride), offset), *box[1:3]]

    def _windows(self, box: _Box) -> tuple[Window, ...]:
        spans = zip(map(Layout.span, self._layouts(box)), self._sizes(), strict=True)
        return tuple(
            window(self.device, operand, low * size, (high + 1) * size)
            for operand, ((low, high), size) in enumerate(spans)
        )

    def _halves(self, box: _Box, axis: int) -> Iterator[_Box]:
        if axis < len(box.target.shape):
            for read, picks, written in zip(*(each.halves(axis) for each in box[:3]), strict=True):
                yield _Box(read, picks, written, box.taken)
            return
        middle = len(box.taken) // 2
        later = box.source._replace(offset=box.source.offset + middle * self.stride)
        yield box._replace(taken=box.taken[:middle])
        yield box._replace(source=later, taken=box.taken[middle:])


def stray_indices(dispatch: Dispatch, data: Array) -> tuple[Array, int]:
    """The indices that a launch of the shader finds out of range, and the extent of their axis.

    `data` are the bytes that are bound to INDICES_SLOT.
    """
    *axes, origins, taken = np.frombuffer(dispatch.push, np.int32).reshape(-1, 4).tolist()
    size, signed = int(dispatch.constants["INDEX_BYTES"]), dispatch.constants["INDEX_SIGNED"]
    used = [(extent, stride * size) for extent, _, stride, _ in reversed(axes) if stride]
    shape, strides = ([each[side] for each in used] for side in (0, 1))
    dtype = np.dtype(f"{'i' if signed else 'u'}{size}")
    indices: Array = np.ndarray(shape, dtype, data, origins[2] * size, strides)
    return indices[(indices < -taken[0]) | (indices >= taken[0])], taken[0]
