"""The reductions, softmax and the norms as operations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from gcrun.core.axes import normalized_axes
from gcrun.core.dtypes import DataType, QuantizationInfo, integer_range
from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Variable
from gcrun.ops.codegen.scalars import Scope, is_integer, row_of
from gcrun.ops.reduction.base import Reduction, Statistic

_LARGEST = Statistic("largest.glsl", 8, "int")
_MAX_POSITIONS = 2**31


@dataclass(frozen=True)
class Fold(Reduction):
    """A reduction that gives one result for each line."""

    keepdims: bool = False

    def shape(self, inputs: Sequence[TensorInfo]) -> tuple[int, ...]:
        axes = self.axes(inputs)
        extents = enumerate(inputs[0].shape)
        return tuple(1 if i in axes else n for i, n in extents if self.keepdims or i not in axes)


@dataclass(frozen=True)
class Sum(Fold):
    name = "sum"

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (source,) = inputs
        data_type = _summed_type(source, output) if source.data_type.is_float else DataType.F32
        if is_integer(source):
            data_type = DataType.U32 if source.dtype.kind == "u" else DataType.S32
        return TensorInfo(self.shape(inputs), data_type)

    def statistic(self, scope: Scope, source: TensorInfo) -> Statistic:
        return Statistic("sum.glsl", 4, "uint" if is_integer(source) else "float")

    def term(self, scope: Scope, value: str, source: TensorInfo) -> str:
        return f"uint({value})" if is_integer(source) else super().term(scope, value, source)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        if is_integer(output):
            return f"{row_of(output).held_in}({values[0]})"
        return super().glsl(scope, values, inputs, output)


@dataclass(frozen=True)
class Mean(Fold):
    name = "mean"

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (source,) = inputs
        data_type = DataType.F32 if is_integer(source) else _summed_type(source, output)
        qinfo = (output or source).qinfo if data_type.is_quantized else None
        return TensorInfo(self.shape(inputs), data_type, qinfo=qinfo)

    def statistic(self, scope: Scope, source: TensorInfo) -> Statistic:
        return Statistic("sum.glsl", 4, "float")

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        count = scope.real(self.length(inputs) or math.nan)
        return scope.from_real(f"real_div({values[0]}, {count})", output)


@dataclass(frozen=True)
class Max(Fold):
    name: ClassVar[str] = "max"
    order: ClassVar[int] = 0  # of the ranks, as in ops/rank.glsl

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (source,) = inputs
        if not self.length(inputs):
            raise GCError(f"{self.name} has no value along an empty axis of {source.shape}")
        return TensorInfo(self.shape(inputs), source.data_type, qinfo=source.qinfo)

    def statistic(self, scope: Scope, source: TensorInfo) -> Statistic:
        return _LARGEST

    def term(self, scope: Scope, value: str, source: TensorInfo) -> str:
        return f"rank_of({value}, {self.order})"

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        return f"rank_to_{row_of(output).held_in}({values[0]}, {self.order})"


@dataclass(frozen=True)
class Min(Max):
    name = "min"
    order = -1


@dataclass(frozen=True)
class ArgMax(Max):
    name = "argmax"
    needs_order = True

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        if (length := self.length(inputs)) > _MAX_POSITIONS:
            raise GCError(f"{self.name} gives s32, which cannot count {length:,} positions")
        return TensorInfo(super().infer(inputs, output).shape, DataType.S32)

    def statistic(self, scope: Scope, source: TensorInfo) -> Statistic:
        return _LARGEST._replace(defines=(("FINDS_POSITION", "1"),))

    def term(self, scope: Scope, value: str, source: TensorInfo) -> str:
        return f"rank_tied({value}, {self.order})"

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        return values[0]


@dataclass(frozen=True)
class ArgMin(ArgMax):
    name = "argmin"
    order = -1


@dataclass(frozen=True)
class Softmax(Reduction):
    name = "softmax"
    keeps_shape = True

    beta: float | Variable | None = None

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (source,) = inputs
        self.axes(inputs)
        if source.qinfo is None or source.element_size > 1:
            _check_float(self.name, source, " or 8-bit quantized values")
            return TensorInfo(source.shape, source.data_type)
        qinfo = QuantizationInfo(1 / 256, integer_range(source.data_type)[0])
        return TensorInfo(source.shape, source.data_type, qinfo=qinfo)

    def statistic(self, scope: Scope, source: TensorInfo) -> Statistic:
        return Statistic("softmax.glsl", 8, "float")

    def term(self, scope: Scope, value: str, source: TensorInfo) -> str:
        real = super().term(scope, value, source)
        return real if self.beta is None else f"real_mul({real}, {scope.real(self.beta)})"


@dataclass(frozen=True)
class Norm(Reduction):
    """Its inputs are x, the weight if `has_weight`, and perhaps a bias.

    With an `axis` of None, those two say how many of the last dimensions make a line.
    """

    keeps_shape = True

    is_centred: bool
    has_weight: bool
    eps: float | Variable

    @property
    def name(self) -> str:
        return "layer_norm" if self.is_centred else "rms_norm"

    def axes(self, inputs: Sequence[TensorInfo]) -> tuple[int, ...]:
        return normalized_axes(*(info.shape for info in inputs))

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        for info in inputs:
            _check_float(self.name, info)
        self.axes(inputs)
        return TensorInfo(inputs[0].shape, inputs[0].data_type)

    def statistic(self, scope: Scope, source: TensorInfo) -> Statistic:
        defines = (("CENTRED", str(self.is_centred).lower()), ("EPSILON", scope.real(self.eps)))
        return Statistic("norm.glsl", 20, "float", defines)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        scaled = 1 + self.has_weight
        value = " + ".join([" * ".join(values[:scaled]), *values[scaled:]])
        return super().glsl(scope, [value], inputs, output)


def _summed_type(source: TensorInfo, output: TensorInfo | None) -> DataType:
    """An F32 output gets the sum as it was kept, without rounding."""
    return DataType.F32 if output and output.data_type is DataType.F32 else source.data_type


def _check_float(name: str, info: TensorInfo, others: str = "") -> None:
    if not info.data_type.is_float:
        raise GCError(f"{name} takes floats{others}, not {info.data_type}; convert with ops.cast")
