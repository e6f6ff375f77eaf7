"""Planning for shaders/convolution/window.comp."""

from __future__ import annotations

import abc
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.layout import Layout
from gcrun.core.resources import SHADERS
from gcrun.core.sizes import ceil_div
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.codegen import scalars
from gcrun.ops.convolution.geometry import check_image, nhwc, reads_image
from gcrun.ops.matmul.patches import Pixels, Sampling
from gcrun.ops.operation import Operation
from gcrun.ops.plan import (
    Epilogue,
    Plan,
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
from gcrun.runtime.loop_check import cap_notice

_MOST_LANES = 8  # they read 32 channels in a row, which is two cache sectors of F16
_SHARED_LANES = 2  # leaves more slots to share a window
_UNUSED = {"weights": (0, 0, 0, 0), "bias_offset": 0, "bias_channel": 0}
_HELD = {  # its vector, and its lowest value
    "float": ("vec4", "uintBitsToFloat(0xff800000u)"),
    "int": ("ivec4", "int(0x80000000u)"),
    "uint": ("uvec4", "0u"),
}


class WindowKind(NamedTuple):
    """What the shader does with a window."""

    defines: Sequence[str]
    rows: Sampling
    columns: Sampling
    values: Mapping[str, object]  # they override the planner's
    taps: int = 1
    windows: Sequence[Window | bytes] = ()  # bound after the target and the source
    epilogue: Epilogue | None = None


class WindowOperation(Operation):
    """An operation on one image, whose result has the image's type."""

    @abc.abstractmethod
    def window_kind(self, source: TensorInfo, target: TensorInfo) -> WindowKind: ...

    def check_source(self, x: TensorInfo, *, mixes: bool) -> None:
        """`mixes` says that it computes with the values, in F32, and does not only choose one."""
        check_image(self.name, x)
        if mixes and x.element_size == 4 and not x.data_type.is_float:
            raise GCError(
                f"{self.name} computes in f32 here, which cannot hold every {x.data_type}; "
                "convert the image with ops.cast"
            )

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        return reads_image(info)

    def writes_view(self, info: TensorInfo) -> bool:
        return reads_image(info)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        return plan_windows(device, self.window_kind(inputs[0], output), inputs[0], output, 1)


def plan_windows(
    device: Device, kind: WindowKind, source: TensorInfo, target: TensorInfo, target_operand: int
) -> Plan:
    """The source is operand 0."""
    written, constants = nhwc(target), streaming_constants(device)
    images, height, width, channels = written.shape
    pixels = Pixels(nhwc(source), height, width, kind.rows, kind.columns)
    is_shared, quads = "SHARED_WINDOW" in kind.defines, ceil_div(channels, 4)
    shift = (min(quads, _SHARED_LANES if is_shared else _MOST_LANES) - 1).bit_length()
    slots = constants["THREADS"] >> shift
    cap = device.internal.loop_cap
    if cap and kind.taps // (slots if is_shared else 1) > cap // 2:
        raise UnsupportedError(f"a window of {kind.taps:,} is too large: {cap_notice(device)}")
    includes = {"element.glsl": _element_source(source)}
    defines = dict.fromkeys(kind.defines, 1)
    values = {**_UNUSED, **constants, **pack_rounds(device)}
    if kind.epilogue:
        includes["epilogue.glsl"], defines["EPILOGUE"] = kind.epilogue.source, 1
        values |= kind.epilogue.constants
    path = SHADERS / "convolution" / "window.comp"
    kernel = builtin(device, path, defines=defines, includes=includes)
    values |= {"sides": (*pixels.source.shape[1:3], height, width)}

    def bound(first: int, stop: int) -> list[Window]:
        spans = (pixels.box(written, first, stop).span(), pixels.span(first, stop))
        return [
            window(device, operand, low * source.element_size, (high + 1) * source.element_size)
            for operand, (low, high) in zip((target_operand, 0), spans, strict=True)
        ]

    def is_too_large(first: int, stop: int) -> bool:
        return max(each.size for each in bound(first, stop)) > binding_bytes(device.info.limits)

    steps = []
    for first, stop in pixels.runs(0, images * height * width, is_too_large):
        windows = bound(first, stop)
        values |= _addressing("target", written, windows[0].offset // source.element_size)
        values |= _addressing("source", pixels.source, windows[1].offset // source.element_size)
        values["work"] = (first, stop - first, channels, shift)
        groups = ceil_div(quads, 1 << shift) * ceil_div(stop - first, 1 if is_shared else slots)
        dispatch = kernel.dispatch(fold_grid(device, groups), {**values, **kind.values})
        steps.append(Step(dispatch, (*windows, *kind.windows)))
    return Plan(steps)


def words(*numbers: int) -> list[int]:
    return [number % 2**32 for number in numbers]


def _addressing(name: str, layout: Layout, bound_from: int) -> dict[str, object]:
    *strides, step = layout.broadcast_to(layout.shape).strides
    has_quads = step == 1 and math.gcd(layout.shape[-1], layout.offset, *strides) % 4 == 0
    return {
        name: words(layout.offset - bound_from, *strides),
        f"{name}_channel": step % 2**32,
        f"{name.upper()}_QUADS": has_quads,
    }


def _element_source(info: TensorInfo) -> str:
    row = scalars.row_of(info)
    vector, lowest = _HELD[row.held_in]
    bits = row.store.format(f"{row.round}(value)")
    lines = [
        *scalars.includes_for(f"{row.load}() {bits}"),
        f"#define BYTES {info.element_size}",
        f"#define Quad {'uint' if info.element_size == 1 else f'uvec{info.element_size}'}",
        f"#define Held {row.held_in}",
        f"#define Held4 {vector}",
        f"#define LOWEST {lowest}",
        "" if info.data_type.is_float else "#define INTEGER",
        f"Held element_value(uint word, uint k) {{ return {row.load}(word, k); }}",
        f"uint element_bits(Held value) {{ return {bits}; }}",
    ]
    return "\n".join(lines) + "\n"
