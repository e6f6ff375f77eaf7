"""What the reduction mechanism needs to know of an operation."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gcrun.core.axes import as_axes
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.codegen.program import Node, Stored
from gcrun.ops.codegen.scalars import Scope
from gcrun.ops.operation import Operation
from gcrun.ops.plan import Plan
from gcrun.ops.reduction.planning import plan_reduction
from gcrun.ops.reduction.program import ReductionProgram
from gcrun.runtime.device import Device


class Statistic(NamedTuple):
    """A file of shaders/reduction, and the macros that it takes."""

    file: str
    state_bytes: int
    glsl_type: str  # of its terms and of its result
    defines: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Reduction(Operation):
    """Merges the terms of its first input along some axes. Other inputs broadcast to the result."""

    # True if each term gives a result, as in softmax. Else each line along the axes gives one.
    keeps_shape: ClassVar[bool] = False
    needs_order: ClassVar[bool] = False  # whether the terms must be numbered in NumPy's order

    axis: int | tuple[int, ...] | None

    def axes(self, inputs: Sequence[TensorInfo]) -> tuple[int, ...]:
        return as_axes(self.axis, inputs[0].shape)

    def length(self, inputs: Sequence[TensorInfo]) -> int:
        """The number of terms in a line."""
        return math.prod(inputs[0].shape[axis] for axis in self.axes(inputs))

    @abc.abstractmethod
    def statistic(self, scope: Scope, source: TensorInfo) -> Statistic: ...

    def term(self, scope: Scope, value: str, source: TensorInfo) -> str:
        """An expression for what the statistic takes of the element `value`."""
        return scope.to_real(value, source)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        """As for a Pointwise operation, where the first value is the statistic's result."""
        return scope.from_real(f"real_rounded({values[0]})", output)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        stored = {Node(info): Stored(index, info) for index, info in enumerate(inputs)}
        node, target = Node(output, self, tuple(stored)), Stored(len(inputs), output)
        program = ReductionProgram(node, node, target, stored, device.info.limits)
        return plan_reduction(device, program, len(inputs) + 1)

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        return True

    def writes_view(self, info: TensorInfo) -> bool:
        return True
