"""Operations that compute each element from the same element of their (broadcast) inputs."""

from __future__ import annotations

import abc
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from gcrun.core.dtypes import DataType, QuantizationInfo
from gcrun.core.errors import GCError
from gcrun.core.layout import broadcast_shape
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Variable
from gcrun.ops.codegen.indexing import IndexMap
from gcrun.ops.codegen.planning import ElementwisePlanner
from gcrun.ops.codegen.scalars import Scope
from gcrun.ops.operator import Operation
from gcrun.ops.plan import Plan
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor


class Pointwise(Operation):
    """Needs only `infer` and `glsl` to run alone, fused with others, or after a GEMM."""

    # True if its inputs broadcast, and nothing else in it depends on their shapes.
    _ignores_shapes = False

    @abc.abstractmethod
    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        """An expression for the result, rounded to its type, from the variables `values`."""

    def operand_map(self, index_map: IndexMap, operand: TensorInfo, output: TensorInfo) -> IndexMap:
        """A map into the output, carried on to the elements of an operand that it is made from."""
        return index_map.broadcast_from(operand, output.shape)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        planner = ElementwisePlanner(self, device)
        if not self._ignores_shapes:
            return planner.plan(inputs, output)
        plan = planner.plan_in_boxes(inputs, output)
        plan.for_shapes = planner.plan_in_boxes
        return plan

    def may_overwrite(self, index: int) -> bool:
        return True

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        return True

    def writes_view(self, info: TensorInfo) -> bool:
        return True


def common_shape(name: str, inputs: Sequence[TensorInfo]) -> tuple[int, ...]:
    shapes = [info.shape for info in inputs]
    shape: tuple[int, ...] | None = ()
    for each in shapes:
        shape = None if shape is None else broadcast_shape(shape, each)
    if shape is None:
        raise GCError(
            f"the shapes {' and '.join(map(str, shapes))} of {name} do not broadcast: counted from "
            "the last, each pair of extents must be equal or have a 1"
        )
    return shape


def common_type(name: str, inputs: Sequence[TensorInfo]) -> DataType:
    first, last = inputs[0].data_type, inputs[-1].data_type
    if first is not last:
        raise GCError(
            f"the inputs of {name} must have one type, not {first} and {last}; "
            "convert one with ops.cast"
        )
    return first


def as_number(value: Any) -> Any:
    """A real number as one of Python's, or its stand-in in a trace. None for anything else."""
    if type(value) is GCTensor:
        return None
    if not isinstance(value, Variable) and isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, float | int | numbers.Real) else None


def split_numbers(**operands: Any) -> tuple[list[Any], dict[str, Any]]:
    """The tensors and arrays among the operands, and the plain numbers by their names."""
    tensors, plain = [], {}
    for name, value in operands.items():
        if (number := as_number(value)) is None:
            tensors.append(value)
        else:
            plain[name] = number
    return tensors, plain


def checked_qinfo(value: object) -> QuantizationInfo | None:
    if value is None or isinstance(value, QuantizationInfo):
        return value
    raise GCError(f"out_qinfo must be a gcrun.QuantizationInfo, not {value!r}")


def result_qinfo(
    name: str, asked: QuantizationInfo | None, source: TensorInfo, output: TensorInfo | None
) -> QuantizationInfo | None:
    """For a result of the type of `source`: the one asked for, else the output's, else its own."""
    if source.qinfo is None:
        if asked is not None:
            raise GCError(
                f"out_qinfo is for quantized tensors, and the result of {name} is "
                f"{source.data_type}; to quantize, use ops.cast"
            )
        return None
    return asked or (output.qinfo if output else None) or source.qinfo
