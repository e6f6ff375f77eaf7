"""Batch normalization with fixed statistics, as a chain of elementwise steps."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gcrun.core.arguments import as_float32
from gcrun.core.dtypes import DataType
from gcrun.core.errors import GCError, Status
from gcrun.core.options import Activation, ActivationLike
from gcrun.core.tensor_info import TensorInfo, dense_info
from gcrun.core.variables import Variable, derived
from gcrun.ops.codegen.scalars import Scope
from gcrun.ops.convolution.graphs import plan_graph
from gcrun.ops.elementwise.activating import Activate, built_activation, split_activation
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.operator import (
    Operation,
    Operator,
    Output,
    TensorLike,
    call_by_signature,
    info_of,
    result_info,
    trace_of,
)
from gcrun.ops.plan import Plan
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor

_EPS = functools.partial(as_float32, what="eps")
_FORMULAS = {
    "mean": "real_sub({x}, {given})",
    "variance": "real_mul({x}, inversesqrt({given} + {eps}))",
    "weight": "real_mul({x}, {given})",
    "bias": "real_add({x}, {given})",
}


@dataclass(frozen=True)
class _Step(Pointwise):
    """Takes in one of the tensors for each channel. A device may have no bindings for all four."""

    name = "batch_norm"

    role: str
    eps: float | Variable
    data_type: DataType

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        return TensorInfo(inputs[0].shape, self.data_type)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        eps = scope.real(self.eps) if self.role == "variance" else ""
        formula = _FORMULAS[self.role].format(x=values[0], given=values[1], eps=eps)
        return scope.from_real(formula, output)


@dataclass(frozen=True)
class BatchNorm(Operation):
    name = "batch_norm"

    roles: tuple[str, ...]  # of the inputs after the first
    eps: float | Variable
    activation: Activation | None

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        x, *given = inputs
        for info in inputs:
            if not info.data_type.is_float:
                raise GCError(f"batch_norm takes floats, not {info.data_type}; use ops.cast")
        for role, info in zip(self.roles, given, strict=True):
            if not x.shape or info.shape != x.shape[-1:]:
                raise GCError(
                    f"the {role} of batch_norm must have a value for each channel, which is the "
                    f"last axis of {x.shape}, but it has shape {info.shape}"
                )
        return dense_info(x, x.shape)

    def traced(self, *inputs: Any) -> GCTensor:
        """The result, as steps of the graph that is being built. Only the last one rounds."""
        value, *given = inputs
        trace, data_type = trace_of(inputs), result_info(self, [*map(info_of, inputs)]).data_type
        assert trace
        for role, each in zip(self.roles, given, strict=True):
            step = _Step(role, self.eps, data_type if role == self.roles[-1] else DataType.F32)
            value = trace(step, [value, each], None)
        result: GCTensor = value
        return trace(Activate(self.activation), [result], None) if self.activation else result

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        return plan_graph(device, self.traced, inputs, output)

    def may_overwrite(self, index: int) -> bool:
        return index == 0

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        return True

    def writes_view(self, info: TensorInfo) -> bool:
        return True


def _operation(
    roles: tuple[str, ...], function: ActivationLike | None, eps: Any, **parameters: Any
) -> BatchNorm:
    return BatchNorm(roles, derived(_EPS, eps), built_activation(function, **parameters))


def _given(mean: Any, variance: Any, weight: Any, bias: Any) -> dict[str, Any]:
    optional = {"weight": weight, "bias": bias}
    present = {role: value for role, value in optional.items() if value is not None}
    return {"mean": mean, "variance": variance, **present}


def batch_norm(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    eps: float = 1e-5,
    activation: ActivationLike | None = None,
    out: Output = None,
) -> GCTensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, for each channel of the last axis.

    It is computed in F32, and the four may be of other float types than `x`.
    """
    given = _given(mean, variance, weight, bias)
    numbers: dict[str, Any] = {"eps": eps}
    function = None if activation is None else split_activation(activation, numbers)
    options, inputs = (tuple(given), function), [x, *given.values()]
    if out is None and trace_of(inputs):  # its steps can then be a convolution's epilogue
        return _operation(*options, **numbers).traced(*inputs)
    return call_by_signature(_operation, options, numbers, inputs, out)


class GCBatchNormalizationLayer(Operator):
    """`ops.batch_norm`. `weight` and `bias`, which are ACL's gamma and beta, may be None."""

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        mean: TensorInfo,
        variance: TensorInfo,
        weight: TensorInfo | None,
        bias: TensorInfo | None,
        dst: TensorInfo | None,
        *,
        eps: float = 1e-5,
        activation: ActivationLike | None = None,
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        given = _given(mean, variance, weight, bias)
        make = functools.partial(_operation, tuple(given), activation, eps)
        return cls._validate(make, [src, *given.values()], dst)

    def configure(
        self,
        src: GCTensor,
        mean: GCTensor,
        variance: GCTensor,
        weight: GCTensor | None,
        bias: GCTensor | None,
        dst: GCTensor | None,
        *,
        eps: float = 1e-5,
        activation: ActivationLike | None = None,
    ) -> None:
        """Choose the tensors. `dst` may be blank; None means in place."""
        given = _given(mean, variance, weight, bias)
        operation = _operation(tuple(given), activation, eps)
        self._configure(operation, [src, *given.values()], src if dst is None else dst)
