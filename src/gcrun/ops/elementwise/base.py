"""Operations that compute each element from the same element of their (broadcast) inputs."""

from __future__ import annotations

import abc
from collections.abc import Sequence

from gcrun.core.dtypes import QuantizationInfo
from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.codegen.indexing import IndexMap
from gcrun.ops.codegen.planning import ElementwisePlanner
from gcrun.ops.codegen.scalars import Scope
from gcrun.ops.operator import Operation
from gcrun.ops.plan import Plan
from gcrun.runtime.device import Device


class Pointwise(Operation):
    """Needs only `infer` and `glsl` to run alone, fused with others, or after a GEMM."""

    # True if its one or two inputs broadcast, and nothing else in it depends on their shapes.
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
        plan = planner.plan(inputs, output)
        plan.for_shapes = planner.plan if self._ignores_shapes else None
        return plan

    def may_overwrite(self, index: int) -> bool:
        return True

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        return True

    def writes_view(self, info: TensorInfo) -> bool:
        return True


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
