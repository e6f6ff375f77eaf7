"""Planning for shaders/layout/rearrange.comp, which does every re-layout."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from gcrun.core.errors import UnsupportedError
from gcrun.core.layout import Layout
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

_TRANSPOSING_PATCH = 4  # pieces: a 32-lane subgroup then writes 64 bytes of each of 8 rows

# Inclusive ranges of the coordinates (plane, output row, tile, line, place).
Box: TypeAlias = tuple[tuple[int, int], ...]
Weights: TypeAlias = tuple[int, int, int, int]


class Pattern(NamedTuple):
    """The tiles of an output row, and the input row and column as weights of the coordinates."""

    lines: int
    places: int
    to_row: Weights
    to_column: Weights


class Planes(NamedTuple):
    """A tensor as a stack of matrices, measured in elements."""

    planes: int
    rows: int
    columns: int
    offset: int
    row_stride: int
    plane_stride: int

    @classmethod
    def of(cls, info: TensorInfo) -> Planes:
        *batch, rows, columns = matrix_shape(info)
        shape = (math.prod(batch), rows, columns)
        padded = Layout.padded(shape, info.padding)  # it has a stride even for a single row
        stack = info.internal.layout.reshaped(shape) if info.size else padded
        assert stack and (columns < 2 or stack.strides[2] == 1), "the shader takes whole rows"
        plane, row = ((stack if shape[i] > 1 else padded).strides[i] for i in (0, 1))
        return cls(*shape, stack.offset, row, plane)

    def position(self, plane: int, row: int, column: int) -> int:
        """Of the nearest element that exists."""
        row, column = min(row, self.rows - 1), min(column, self.columns - 1)
        return self.offset + plane * self.plane_stride + row * self.row_stride + column


def matrix_shape(info: TensorInfo) -> tuple[int, ...]:
    """The shape with at least two dimensions: a vector is one row."""
    return (1,) * (2 - len(info.shape)) + info.shape


def has_whole_rows(info: TensorInfo) -> bool:
    """Whether the shader can address it: evenly spaced planes and rows, with no gap in a row."""
    if not (info.internal.is_view and info.size):
        return True
    *batch, rows, columns = matrix_shape(info)
    stack = info.internal.layout.reshaped((math.prod(batch), rows, columns))
    return stack is not None and min(stack.strides) >= 0 and (columns < 2 or stack.strides[2] == 1)


def plan_rearrangement(
    device: Device, pattern: Pattern, source: TensorInfo, target: TensorInfo
) -> Plan:
    planner = _RearrangementPlanner(device, pattern, source, target)
    return Plan([planner.step(box) for box in planner.boxes()])


class _RearrangementPlanner:
    def __init__(
        self, device: Device, pattern: Pattern, source: TensorInfo, target: TensorInfo
    ) -> None:
        self.device, self.pattern, self.size = device, pattern, source.element_size
        self.source, self.target = Planes.of(source), Planes.of(target)
        if max(*self.source[1:3], *self.target[1:3], pattern.lines * pattern.places) >= 2**31:
            raise UnsupportedError("a re-layout takes fewer than 2^31 rows, and as many columns")

    def boxes(self) -> Iterator[Box]:
        """Boxes that cover the output, halved until the windows of each can be bound."""
        lines, places, _, _ = self.pattern
        tiles = ceil_div(self.target.columns, lines * places)
        extents = (self.target.planes, self.target.rows, tiles, lines, places)
        pending: list[Box] = [tuple((0, extent - 1) for extent in extents)]
        while pending:
            box = pending.pop()
            if self._column([low for low, _ in box]) >= self.target.columns:
                continue
            if self._largest_window(box) <= binding_bytes(self.device.info.limits):
                yield box
                continue
            # A box of one element always fits, so some axis can be cut.
            cuts = [_halves(box, axis) for axis, (low, high) in enumerate(box) if low < high]
            pending += min(cuts, key=lambda halves: max(map(self._excess, halves)))

    def step(self, box: Box) -> Step:
        kernel = builtin(
            self.device, SHADERS / "layout" / "rearrange.comp", defines={"BYTES": f"{self.size}u"}
        )
        low, high = zip(*box, strict=True)
        planes, rows, _, lines, places = (last - first + 1 for first, last in box)
        start, stop = self._column(low), min(self._column(high) + 1, self.target.columns)
        constants = streaming_constants(self.device)
        pieces = self._pieces(start, stop)
        along_rows = self.pattern.to_column[0] == 0
        widest = constants["THREADS"] if along_rows else _TRANSPOSING_PATCH
        shift = (min(pieces, widest, constants["THREADS"]) - 1).bit_length()
        across, down = ceil_div(pieces, 1 << shift), ceil_div(rows, constants["THREADS"] >> shift)
        windows = self._windows(box)
        values = {
            "box": (low[1], high[1] + 1, start, stop),
            "in_tile": (low[3], lines, low[4], places),
            "tile": (*self.pattern[:2], self.source.rows, self.source.columns),
            "to_row": self.pattern.to_row,
            "to_column": self.pattern.to_column,
            "source": self._addressing(self.source, low[0], windows[0]),
            "target": self._addressing(self.target, low[0], windows[1]),
            "grid": (across, down, planes, shift),
        }
        groups = fold_grid(self.device, across * down * planes)
        return Step(kernel.dispatch(groups, {**constants, **values}), windows)

    def _pieces(self, start: int, stop: int) -> int:
        """The most aligned pieces that those columns of one output row can touch."""
        piece, target = VECTOR_BYTES // self.size, self.target
        grain = math.gcd(piece, target.row_stride, target.plane_stride)
        lead = piece - grain + (target.offset + start) % grain
        return ceil_div(lead + stop - start, piece)

    def _addressing(self, tensor: Planes, plane: int, bound: Window) -> list[int]:
        origin = tensor.position(plane, 0, 0) - bound.offset // self.size
        return [n % 2**32 for n in (origin, tensor.row_stride, tensor.plane_stride, 0)]

    def _column(self, corner: Sequence[int]) -> int:
        _, _, tile, line, place = corner
        return (tile * self.pattern.lines + line) * self.pattern.places + place

    def _windows(self, box: Box) -> tuple[Window, ...]:
        """Positions never fall as a coordinate grows, so two corners bound them."""
        corners = []
        for corner in zip(*box, strict=True):
            plane, *at = corner
            row, column = (
                sum(weight * n for weight, n in zip(weights, at, strict=True))
                for weights in (self.pattern.to_row, self.pattern.to_column)
            )
            source = self.source.position(plane, row, column)
            corners.append((source, self.target.position(plane, at[0], self._column(corner))))
        return tuple(
            window(self.device, operand, first * self.size, (last + 1) * self.size)
            for operand, (first, last) in enumerate(zip(*corners, strict=True))
        )

    def _largest_window(self, box: Box) -> int:
        return max(each.size for each in self._windows(box))

    def _excess(self, box: Box) -> int:
        limit = binding_bytes(self.device.info.limits)
        return math.prod(max(each.size, limit) for each in self._windows(box))


def _halves(box: Box, axis: int) -> list[Box]:
    low, high = box[axis]
    middle = (low + high) // 2
    return [(*box[:axis], part, *box[axis + 1 :]) for part in ((low, middle), (middle + 1, high))]
