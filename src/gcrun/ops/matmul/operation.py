"""What the float and the 8-bit product have in common."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import dataclass

from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.matmul import selection
from gcrun.ops.matmul.builder import Product
from gcrun.ops.matmul.planner import make_plan
from gcrun.ops.matmul.problem import Problem, problems, stack_batches
from gcrun.ops.matmul.tilings import Kind, Tiling
from gcrun.ops.matmul.variants import GemmVariant
from gcrun.ops.movement.reshaping import Reshape
from gcrun.ops.operator import Operation, Operator, operand_buffers
from gcrun.ops.plan import Plan
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Setup
from gcrun.runtime.tensor import GCTensor, empty
from gcrun.runtime.tracing import refuse_in_trace


@dataclass(frozen=True, kw_only=True)
class MatrixProduct(Operation):
    """Its inputs are A, B, the addend if `has_addend`, and any that an epilogue reads."""

    has_addend: bool
    constant_b: bool
    variant: GemmVariant | None
    transposes: tuple[bool, bool] = (False, False)
    split_precision: bool = False

    @abc.abstractmethod
    def kind(self, a: TensorInfo) -> Kind: ...

    @property
    def has_stage(self) -> bool:
        """Whether an epilogue follows exact sums, and so may sway the choice of variant.

        One after float sums must not, or they would round otherwise than without it.
        """
        return False

    def may_overwrite(self, index: int) -> bool:
        return self.has_addend and index == 2

    def problems(self, inputs: Sequence[TensorInfo], output: TensorInfo) -> list[Problem]:
        operands = {"a": (0, inputs[0]), "b": (1, inputs[1]), "d": (len(inputs), output)}
        if self.has_addend:
            operands["c"] = (2, inputs[2])
        return [stack_batches(problem) for problem in problems(operands, self.transposes)]

    def choose(
        self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> tuple[GemmVariant, Tiling]:
        kind, size = self.kind(inputs[0]), self.problems(inputs, output)[0].size
        split = self.split_precision
        return selection.choose(device.info, kind, size, self.variant, split, self.has_stage)

    def plan_product(
        self, device: Device, product: Product, inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> Plan:
        _, tiling = self.choose(device, inputs, output)
        return make_plan(device, product, self.problems(inputs, output), tiling)


class ProductOperator(Operator):
    _own_b: GCTensor | None = None

    @property
    def variant(self) -> GemmVariant:
        """The shader that was chosen, with all its parameters."""
        operation = self._operation
        if not isinstance(operation, MatrixProduct):
            raise GCError(f"{type(self).__name__} is not configured; call configure() first")
        *inputs, output = (tensor.info for tensor in self._tensors)
        return operation.choose(self._device, inputs, output)[0]

    def _bind(self, operation: Operation) -> None:
        """A constant B gives way to a copy, from which any later plan can pack it again."""
        b, device = self._tensors[1], self._device
        if isinstance(operation, MatrixProduct) and operation.constant_b and b is not self._own_b:
            refuse_in_trace(f"{type(self).__name__}.prepare()")
            operand_buffers(operation, self._tensors, len(self._tensors) - 1)
            copy = empty(b.info, device)
            if b.info.size:
                source = GCTensor(b.info, device=device)  # B itself may be freed before the copy
                source.internal.attach(b.internal.ready())
                plan = Reshape(b.shape).plan(device, [b.info], b.info)
                work = plan.bind(
                    device, (source.internal.ready().buffer, copy.internal.ready().buffer)
                )
                self._setups = [Setup(work, [source, copy])]
            self._tensors[1] = self._own_b = copy
        super()._bind(operation)
