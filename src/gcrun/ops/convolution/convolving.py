"""Convolution. Its pixels are a product's rows, its filters the columns, its groups the batches."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError
from gcrun.core.layout import Layout
from gcrun.core.options import ActivationLike
from gcrun.core.tensor_info import TensorInfo, dense_info, info_with
from gcrun.core.variables import Variable
from gcrun.ops.convolution import geometry
from gcrun.ops.convolution.geometry import Margins, Movement, Pair, hashable, nhwc
from gcrun.ops.convolution.windows import WindowKind, plan_windows, words
from gcrun.ops.elementwise.activating import built_activation, split_activation
from gcrun.ops.matmul import patches
from gcrun.ops.matmul.floating import Gemm
from gcrun.ops.matmul.operands import has_rows, is_readable
from gcrun.ops.matmul.patches import Patches, Pixels
from gcrun.ops.matmul.problem import Axes, Problem, View
from gcrun.ops.matmul.selection import Choice
from gcrun.ops.matmul.variants import GemmVariant, as_variant
from gcrun.ops.operator import Output, TensorLike, call_by_signature
from gcrun.ops.plan import Epilogue, Plan, Window, window
from gcrun.ops.view_copies import copied_operands, plan_with_copies
from gcrun.runtime import tunings
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor


def as_view(info: TensorInfo) -> TensorInfo:
    """A padded tensor as a view, which is copied if an operation cannot take it."""
    return info_with(info.internal.with_layout(info.internal.layout))


@dataclass(frozen=True, kw_only=True)
class Convolution(Gemm):
    """Its inputs are the image, the weights and perhaps the bias."""

    movement: Movement
    groups: int | None  # None: one for each channel, and then the weights may be HWO

    @property
    def name(self) -> str:
        return "conv2d"

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        x, w, *biases = inputs
        self.kind(x)
        for role, other in zip(("weights are", "bias is"), inputs[1:], strict=False):
            if other.data_type is not x.data_type:
                raise GCError(
                    f"conv2d needs one data type throughout, but the image is {x.data_type} and "
                    f"the {role} {other.data_type}"
                )
        geometry.check_image(self.name, x)
        shape, groups = self._ohwi(w).shape, self._groups(x)
        if x.shape[-1] % groups:
            raise GCError(
                f"conv2d cannot share out the channels of {x.shape} among {groups} groups"
            )
        if len(shape) != 4 or 0 in shape[1:3] or shape[3] * groups != x.shape[-1]:
            raise GCError(
                f"conv2d: an NHWC image of shape {x.shape} in {groups} group{'s' * (groups != 1)} "
                f"needs OHWI weights (filters, height, width, {x.shape[-1] // groups}), "
                f"not {w.shape}"
            )
        if shape[0] % groups:
            raise GCError(f"conv2d cannot share out {shape[0]} filters among {groups} groups")
        if biases and biases[0].shape != shape[:1]:
            raise GCError(f"the bias of conv2d must have shape {shape[:1]}, not {biases[0].shape}")
        sides = geometry.swept_sides(self.name, x, self.movement.sweeps(shape[1:3]))
        return dense_info(x, geometry.result_shape(self.name, x, sides, shape[0]))

    def may_overwrite(self, index: int) -> bool:
        return False

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        if index != 1:
            return index > 1 or geometry.reads_image(info)
        filters = _as_matrix(self._ohwi(info), 1)
        return filters is not None and is_readable(filters, is_b=False)

    def writes_view(self, info: TensorInfo) -> bool:
        rows = _as_matrix(nhwc(info), 3)
        return rows is not None and has_rows(rows)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        views = [inputs[0], *map(as_view, inputs[1:])]
        if copied_operands(self, views, as_view(output)):
            return plan_with_copies(self, device, views, as_view(output))
        return super().plan(device, inputs, output)

    def takes_epilogue(
        self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo, side_inputs: int
    ) -> bool:
        bindings = 3 + self.has_addend + side_inputs
        if self._is_depthwise(inputs):
            return bindings <= device.info.limits.max_storage_bindings
        fits = self.reads_view(1, inputs[1]) and self.writes_view(output)
        fits = fits and 4 + side_inputs < patches.BINDING
        return fits and super().takes_epilogue(device, inputs, output, side_inputs)

    def choose(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Choice:
        """Padded operands that will be copied count as dense."""
        if self._is_depthwise(inputs):
            raise GCError("a depthwise convolution has a shader of its own, and so no variant")
        x, w, *rest = inputs
        w = w if self.reads_view(1, w) else dense_info(w, w.shape)
        output = output if self.writes_view(output) else dense_info(output, output.shape)
        return super().choose(device, [x, w, *rest], output)

    def plan_product(
        self,
        device: Device,
        factors: Sequence[float | Variable],
        inputs: Sequence[TensorInfo],
        output: TensorInfo,
        epilogue: Epilogue | None,
    ) -> Plan:
        if not self._is_depthwise(inputs):
            return super().plan_product(device, factors, inputs, output, epilogue)
        weights = self._ohwi(inputs[1])
        rows, columns = self.movement.sweeps(weights.shape[1:3])
        windows: list[Window | bytes] = []
        offsets = []
        for operand in range(1, 2 + self.has_addend):
            spec = inputs[operand].internal
            windows.append(bound := window(device, operand, *spec.byte_span()))
            offsets.append(spec.layout.offset - bound.offset // spec.dtype.itemsize)
        multiplier = weights.shape[0] // inputs[0].shape[-1]
        values: dict[str, object] = {
            "rows": (*rows[:3], rows.dilation),
            "columns": (*columns[:3], columns.dilation),
            "weights": words(offsets[0], *weights.strides[:3]),
            "STAGES": device.info.is_gpu,
        }
        if multiplier > 1:
            values |= {"MULTIPLIER": multiplier, "SOURCE_QUADS": False}
        if self.has_addend:
            offset, stride = words(offsets[1], *inputs[2].internal.layout.strides)
            values |= {"bias_offset": offset, "bias_channel": stride}
        defines = ["WEIGHTED", *["BIAS"] * self.has_addend]
        windows += self.epilogue_windows(device, inputs, epilogue)
        taps = rows.size * columns.size
        kind = WindowKind(defines, rows, columns, values, taps, windows, epilogue)
        return plan_windows(device, kind, inputs[0], output, len(inputs))

    def problems(self, inputs: Sequence[TensorInfo], output: TensorInfo) -> list[Problem]:
        x, weights, result = nhwc(inputs[0]), self._ohwi(inputs[1]), nhwc(output)
        groups, sweeps = self._groups(inputs[0]), self.movement.sweeps(weights.shape[1:3])
        filters, rows = _as_matrix(weights, 1), _as_matrix(result, 3)
        assert filters and rows
        channels, n = weights.shape[3], weights.shape[0] // groups
        size = Axes(groups, rows.shape[0], n, filters.shape[1])

        def view(operand: int, layout: Layout, group: int, **strides: int) -> View:
            whole = View(operand, output.element_size, layout.offset, Axes(group, **strides))
            return whole.block(Axes(), size)

        is_pointwise = all(sweep[:4] == (1, 1, 0, 0) for sweep in sweeps)
        pixels = _as_matrix(x, 3) if is_pointwise else None
        if pixels and has_rows(pixels):
            a, gathered = view(0, x, channels, m=pixels.strides[0], k=1), None
        else:
            a = view(0, x, channels * x.strides[3])
            gathered = Patches(
                Pixels(x, result.shape[1], result.shape[2], *sweeps), *sweeps, channels
            )
        per_filter, per_k = filters.strides
        b, c = view(1, filters, n * per_filter, n=per_filter, k=per_k), None
        if self.has_addend:
            bias = inputs[2].internal.layout
            c = view(2, bias, n * bias.strides[0], n=bias.strides[0])
        d = view(len(inputs), rows, n, m=rows.strides[0], n=1)
        numbering = (Axes(), n if groups > 1 else 1, result.shape[2])
        return [Problem(size, a, b, c, d, *numbering, patches=gathered, is_grouped=groups > 1)]

    def _groups(self, x: TensorInfo) -> int:
        return self.groups or max(x.shape[-1], 1)

    def _ohwi(self, w: TensorInfo) -> Layout:
        layout = w.internal.layout
        is_hwo = self.groups is None and len(w.shape) == 3
        return layout.permuted((2, 0, 1)).expanded(3) if is_hwo else layout

    def _is_depthwise(self, inputs: Sequence[TensorInfo]) -> bool:
        return self.variant is None and self._groups(inputs[0]) == inputs[0].shape[-1] > 1


def _as_matrix(layout: Layout, row_axes: int) -> Layout | None:
    """With the first axes merged into rows and the others into columns, if strides can say that."""
    shape = (math.prod(layout.shape[:row_axes]), math.prod(layout.shape[row_axes:]))
    return Layout.dense(shape) if 0 in shape else layout.reshaped(shape)


def operation(
    has_bias: bool,
    movement: tuple[Pair, Margins, Pair],
    groups: int | None,
    function: ActivationLike | None,
    variant: GemmVariant | str | None,
    constant_weights: bool,
    tuning_generation: int,
    **parameters: Any,
) -> Convolution:
    return Convolution(
        has_addend=has_bias,
        movement=Movement.of(*movement),
        groups=None if groups is None else as_int(groups, "groups", 1),
        activation=built_activation(function, **parameters),
        variant=as_variant(variant),
        constant_b=bool(constant_weights),
        tuning_generation=tuning_generation,
        transposes=(False, True),
    )


def conv2d(
    x: TensorLike,
    w: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: Pair = 1,
    padding: Margins = 0,
    dilation: Pair = 1,
    groups: int = 1,
    activation: ActivationLike | None = None,
    variant: GemmVariant | str | None = None,
    out: Output = None,
) -> GCTensor:
    """PyTorch's conv2d for an NHWC image and OHWI weights, in F32, F16 or BF16, summed in F32."""
    numbers: dict[str, Any] = {}
    function = None if activation is None else split_activation(activation, numbers)
    movement, groups = hashable((stride, padding, dilation)), as_int(groups, "groups")
    options = (bias is not None, movement, groups, function, variant, False, tunings.generation())
    inputs = [x, w] if bias is None else [x, w, bias]
    return call_by_signature(operation, options, numbers, inputs, out)
