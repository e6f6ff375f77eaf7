"""The steps that lay A and B out as fragments for packed.comp."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gcrun.backends.info import DeviceInfo
from gcrun.core.sizes import ceil_div, round_up
from gcrun.ops.matmul.builder import Builder, operand_values
from gcrun.ops.matmul.matrix_tilings import Packed
from gcrun.ops.matmul.problem import BATCH, Axes, K, M, N, Problem, View
from gcrun.ops.matmul.tilings import Kind
from gcrun.ops.plan import VECTOR_BYTES, Window

_SQUARE = 64  # of pack.comp
_PACK_THREADS = 128
_LINES = 16  # of lines.comp
_LINES_THREADS = 256


class _Fragments(NamedTuple):
    """One operand in the form that fragments.glsl describes."""

    batches: int
    lines: int
    panel_units: int
    panels: int  # of one batch
    padded_lines: int
    padded_k: int
    steps: int
    figures_word: int
    size: int


def _layout(info: DeviceInfo, kind: Kind, tiling: Packed, size: Axes, axis: int) -> _Fragments:
    unit = tiling.unit(info, kind)
    units, panel = (
        (tiling.units_m, tiling.units_m * unit.m)
        if axis == M
        else (tiling.units_n, tiling.units_n * unit.n)
    )
    panels = ceil_div(size[axis], panel)
    steps = round_up(ceil_div(size.k, unit.k), tiling.stages)
    # The last panel is read up to a round past its end.
    fragments = (size.batch * panels * steps + tiling.stages) * panel * unit.k * kind.element_size
    total = round_up(fragments + 4 * size.batch * size[axis], VECTOR_BYTES)
    return _Fragments(
        size.batch, size[axis], units, panels, panels * panel, steps * unit.k, steps,
        fragments // 4, total,
    )  # fmt: skip


def needs(
    info: DeviceInfo, kind: Kind, tiling: Packed, size: Axes
) -> list[tuple[int, Sequence[int]]]:
    return [(_layout(info, kind, tiling, size, axis).size, (BATCH, axis, K)) for axis in (M, N)]


def pack_operands(
    builder: Builder, tiling: Packed, block: Problem
) -> tuple[Window, Window, dict[str, object]]:
    """Add the steps that pack a block. Returns packed.comp's bindings for A and B, and values."""
    product = builder.product
    values: dict[str, object] = {"SPARE_IDLE": builder.device.info.is_gpu}
    windows, unpacked = [], []
    for side, view, axis in (("a", block.a, M), ("b", block.b, N)):
        size = block.size._replace(batch=block.size.batch if view.strides.batch else 1)
        layout = _layout(builder.device.info, product.kind, tiling, size, axis)
        once = product.constant_b and side == "b"
        key = (view, layout) if once else side
        is_packed = once and builder.has_scratch(key)
        windows.append(Window(builder.scratch(key, layout.size), 0, layout.size))
        if not is_packed:
            unpacked.append(_Factor(view, size, axis, layout, windows[-1], once))
        values[f"{side}_offset"] = layout.figures_word
        values[f"{side}_batch"] = layout.panels if view.strides.batch else 0
        values["a_stride"] = layout.steps
    # In this order, A's and B's steps run side by side.
    for operand in unpacked if product.kind in (Kind.F32, Kind.I8) else ():
        _measure_lines(builder, operand)
    for operand in unpacked:
        _pack(builder, tiling, operand)
    if product.kind is Kind.I8:
        values["alpha"] = product.alpha - _recentring(builder, M)
        values["beta"] = product.beta - _recentring(builder, N)
    return windows[0], windows[1], values


class _Factor(NamedTuple):
    view: View
    size: Axes
    axis: int
    layout: _Fragments
    target: Window
    once: bool


def _recentring(builder: Builder, axis: int) -> int:
    """What packing adds to an operand's bytes to make them signed."""
    return 0 if builder.product.signed[axis == N] else -128


def _as_a(builder: Builder, operand: _Factor) -> tuple[list[Window], dict[str, object]]:
    source, values = operand_values(builder, "a", operand.view, operand.size, operand.axis)
    values |= {"m": operand.layout.lines, "k": operand.size.k, "batches": operand.size.batch}
    values["A_SIGNED"] = builder.product.signed[operand.axis == N]
    values["alpha"] = _recentring(builder, operand.axis)
    return [operand.target, source], values


def _measure_lines(builder: Builder, operand: _Factor) -> None:
    windows, values = _as_a(builder, operand)
    layout = operand.layout
    values |= {"n": 1, "splits": 1, "d_offset": layout.figures_word, "d_batch": layout.lines}
    values["THREADS"] = min(_LINES_THREADS, builder.device.info.limits.max_workgroup_invocations)
    groups = layout.batches * ceil_div(layout.lines, _LINES)
    builder.add("lines", groups, values, windows, once=operand.once)


def _pack(builder: Builder, tiling: Packed, operand: _Factor) -> None:
    windows, values = _as_a(builder, operand)
    layout = operand.layout
    values |= tiling.constants(builder.device.info, builder.product.kind)
    values |= {"THREADS": _PACK_THREADS, "IS_B": operand.axis == N}
    values |= {"PANEL_UNITS": layout.panel_units, "first_row": layout.padded_lines}
    values |= {"n": layout.padded_k, "d_row": layout.steps, "d_batch": layout.figures_word}
    squares = ceil_div(layout.padded_lines, _SQUARE) * ceil_div(layout.padded_k, _SQUARE)
    builder.add("pack", layout.batches * squares, values, windows, tiling=tiling, once=operand.once)
