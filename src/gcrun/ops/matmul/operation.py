"""What the float and the 8-bit product have in common."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import dataclass

from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.matmul import selection
from gcrun.ops.matmul.builder import Product
from gcrun.ops.matmul.planner import make_plan, plan_spills
from gcrun.ops.matmul.problem import Problem, problems, stack_batches
from gcrun.ops.matmul.selection import Choice
from gcrun.ops.matmul.tilings import GemmCase, Kind, Tiling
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
    tuning_generation: int  # so that a plan is made again when the stored tunings change
    transposes: tuple[bool, bool] = (False, False)
    split_precision: bool = False

    @abc.abstractmethod
    def kind(self, a: TensorInfo) -> Kind: ...

    def may_overwrite(self, index: int) -> bool:
        return self.has_addend and index == 2

    def problems(self, inputs: Sequence[TensorInfo], output: TensorInfo) -> list[Problem]:
        operands = {"a": (0, inputs[0]), "b": (1, inputs[1]), "d": (len(inputs), output)}
        if self.has_addend:
            operands["c"] = (2, inputs[2])
        return [stack_batches(problem) for problem in problems(operands, self.transposes)]

    def choose(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Choice:
        """An epilogue has no say, or a fused product would round otherwise than a plain one."""
        kind, found = self.kind(inputs[0]), self.problems(inputs, output)
        case = GemmCase(kind, found[0].size, self.transposes, self.split_precision, self.constant_b)
        a_signed, b_signed = (info.dtype.kind != "u" for info in inputs[:2])
        bare = Product(kind, 1, 1, len(inputs) + 1, (a_signed, b_signed), self.constant_b)

        def spills(tiling: Tiling) -> bool:
            return device.info.is_gpu and plan_spills(device, bare, found[0], tiling)

        return selection.choose(device, case, self.variant, spills)

    def plan_product(
        self, device: Device, product: Product, inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> Plan:
        tiling = self.choose(device, inputs, output).tiling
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
        return operation.choose(self._device, inputs, output).variant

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
