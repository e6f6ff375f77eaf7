"""ACL's convolution and fully connected layers. Each takes `src`, `weights`, `biases` and `dst`."""

from __future__ import annotations

import abc
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, Status
from gcrun.core.options import ActivationLike
from gcrun.core.tensor_info import TensorInfo, dense_info, info_with
from gcrun.ops.convolution import convolving
from gcrun.ops.convolution.geometry import Margins, Pair
from gcrun.ops.elementwise.activating import built_activation
from gcrun.ops.matmul.floating import Gemm
from gcrun.ops.matmul.operation import ProductOperator
from gcrun.ops.matmul.problem import Problem
from gcrun.ops.matmul.variants import GemmVariant
from gcrun.ops.plan import Plan
from gcrun.ops.view_copies import plan_with_copies
from gcrun.runtime import tunings
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor


class _WeightedLayer(ProductOperator, abc.ABC):
    @staticmethod
    @abc.abstractmethod
    def _make(has_bias: bool) -> Gemm:
        """A subclass adds its options, by keyword."""

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        weights: TensorInfo,
        biases: TensorInfo | None,
        dst: TensorInfo,
        **options: Any,
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        inputs = [src, weights] if biases is None else [src, weights, biases]
        return cls._validate(
            functools.partial(cls._make, biases is not None, **options), inputs, dst
        )

    def configure(
        self,
        src: GCTensor,
        weights: GCTensor,
        biases: GCTensor | None,
        dst: GCTensor,
        **options: Any,
    ) -> None:
        """Choose the tensors. `dst` may be blank. The class says which options there are."""
        inputs = [src, weights] if biases is None else [src, weights, biases]
        self._configure(self._make(biases is not None, **options), inputs, dst)


class GCConvolutionLayer(_WeightedLayer):
    """`ops.conv2d`, with its options. With `constant_weights`, `prepare` copies the weights."""

    @staticmethod
    def _make(
        has_bias: bool,
        *,
        stride: Pair = 1,
        padding: Margins = 0,
        dilation: Pair = 1,
        groups: int = 1,
        activation: ActivationLike | None = None,
        variant: GemmVariant | str | None = None,
        constant_weights: bool = False,
    ) -> Gemm:
        options = (as_int(groups, "groups"), activation, variant, constant_weights)
        movement = (stride, padding, dilation)
        return convolving.operation(has_bias, movement, *options, tunings.generation())


class GCDirectConvolutionLayer(GCConvolutionLayer):
    """The same as `GCConvolutionLayer`, which needs no buffer of patches either."""


class GCDepthwiseConvolutionLayer3x3(_WeightedLayer):
    """`ops.conv2d` with a group for each channel, and a kernel of any size.

    The weights are OHWI or, as in ACL, (height, width, filters). The options are `stride`,
    `padding`, `dilation` and `activation`.
    """

    @staticmethod
    def _make(
        has_bias: bool,
        *,
        stride: Pair = 1,
        padding: Margins = 0,
        dilation: Pair = 1,
        activation: ActivationLike | None = None,
    ) -> Gemm:
        return convolving.operation(
            has_bias, (stride, padding, dilation), None, activation, None, False, 0
        )


@dataclass(frozen=True, kw_only=True)
class FullyConnected(Gemm):
    """A product whose A is flattened if it is an image, or a batch of them."""

    @property
    def name(self) -> str:
        return "a fully connected layer"

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        return super().infer([dense_info(inputs[0], self._flat_shape(inputs)), *inputs[1:]], output)

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        if index == 0 and len(info.shape) > 2:
            return info.internal.is_contiguous
        return super().reads_view(index, info)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        src = convolving.as_view(inputs[0])
        if not self.reads_view(0, src):
            return plan_with_copies(self, device, [src, *inputs[1:]], output)
        return super().plan(device, inputs, output)

    def problems(self, inputs: Sequence[TensorInfo], output: TensorInfo) -> list[Problem]:
        spec, shape = inputs[0].internal, self._flat_shape(inputs)
        layout = spec.layout.reshaped(shape) if spec.size else None
        src = info_with(spec.with_layout(layout)) if layout else dense_info(inputs[0], shape)
        return super().problems([src, *inputs[1:]], output)

    def _flat_shape(self, inputs: Sequence[TensorInfo]) -> tuple[int, ...]:
        shape, weights = inputs[0].shape, inputs[1].shape
        if len(weights) != 2:
            raise GCError(f"the weights of {self.name} are a matrix, not of shape {weights}")
        k = weights[self.transposes[1]]
        if len(shape) == 4 and math.prod(shape[1:]) == k:  # images, even of one pixel
            return shape[0], k
        return (k,) if len(shape) == 3 and shape[-1] != k == math.prod(shape) else shape


class GCFullyConnectedLayer(_WeightedLayer):
    """dst = activation(src @ weights.T + biases). Images in `src` are flattened first.

    The options are `activation`, `constant_weights`, and `transpose_weights=False` for weights
    of shape (inputs, outputs).
    """

    @staticmethod
    def _make(
        has_bias: bool,
        *,
        activation: ActivationLike | None = None,
        transpose_weights: bool = True,
        constant_weights: bool = False,
    ) -> Gemm:
        return FullyConnected(
            has_addend=has_bias,
            activation=built_activation(activation),
            transposes=(False, bool(transpose_weights)),
            constant_b=bool(constant_weights),
            variant=None,
            tuning_generation=tunings.generation(),
        )
