"""What the float and the 8-bit product have in common."""

from __future__ import annotations

import abc
import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo, dense_info, info_with
from gcrun.core.variables import Variable, derived
from gcrun.ops.calling import operand_buffers
from gcrun.ops.codegen.planning import plan_copy
from gcrun.ops.codegen.scalars import float_encoder
from gcrun.ops.matmul import selection
from gcrun.ops.matmul.builder import Product
from gcrun.ops.matmul.operands import (
    as_matrices,
    has_rows,
    is_readable,
    problems,
    stack_batches,
    transposed,
)
from gcrun.ops.matmul.planner import make_plan, plan_spills
from gcrun.ops.matmul.problem import M, N, Problem
from gcrun.ops.matmul.selection import Choice
from gcrun.ops.matmul.tilings import GemmCase, Kind, Tiling
from gcrun.ops.matmul.variants import GemmVariant
from gcrun.ops.operator import Operation, Operator
from gcrun.ops.plan import Encoder, Epilogue, Plan, Step, Window, varying, window
from gcrun.ops.view_copies import copied_operands
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Setup
from gcrun.runtime.tensor import GCTensor, empty, view_of
from gcrun.runtime.tracing import refuse_in_trace

LARGEST_OFFSET = 1 << 30
_INT = struct.Struct("<i")
# What is planned in place of an offset that each call gives. A planner may add a little to it.
_OPEN_OFFSET = LARGEST_OFFSET + (1 << 29)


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

    def shares_words(self, output: TensorInfo) -> bool:
        row_bytes = math.prod(output.shape[-1:]) * output.element_size
        return row_bytes % 4 != 0 or super().shares_words(output)

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        is_b = index == 1
        return index > 1 or is_readable(as_matrices(info, self.transposes[index], is_b), is_b=is_b)

    def writes_view(self, info: TensorInfo) -> bool:
        return has_rows(info.internal.layout)

    def problems(self, inputs: Sequence[TensorInfo], output: TensorInfo) -> list[Problem]:
        operands = {"a": (0, inputs[0]), "b": (1, inputs[1]), "d": (len(inputs), output)}
        if self.has_addend:
            operands["c"] = (2, inputs[2])
        found = problems(operands, self.transposes)
        return [stack_batches(transposed(each) if each.is_by_columns else each) for each in found]

    def choose(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Choice:
        """An epilogue has no say, or a fused product would round otherwise than a plain one."""
        kind, found = self.kind(inputs[0]), self.problems(inputs, output)
        first, transposes = found[0], self.transposes
        if not has_rows(output.internal.layout) or any(
            each.internal.is_view for each in inputs[:2]
        ):
            transposes = (not first.a.runs_along_k(M), first.b.runs_along_k(N))
        size = first.size._replace(batch=first.size.batch * first.d.repeats)
        options = (self.split_precision, self.constant_b, first.patches is not None)
        case = GemmCase(kind, size, transposes, *options)
        bare = self._product(1, 1, inputs)

        def spills(tiling: Tiling) -> bool:
            return device.info.is_gpu and plan_spills(device, bare, first, tiling)

        return selection.choose(device, case, self.variant, spills)

    def plan_product(
        self,
        device: Device,
        factors: Sequence[float | Variable],
        inputs: Sequence[TensorInfo],
        output: TensorInfo,
        epilogue: Epilogue | None,
    ) -> Plan:
        """`factors` are alpha and beta, or the offsets."""
        kind = self.kind(inputs[0])
        windows = self.epilogue_windows(device, inputs, epilogue)
        mark = _OPEN_OFFSET if kind is Kind.I8 else math.nan
        alpha, beta = (mark if isinstance(each, Variable) else each for each in factors)
        product = replace(
            self._product(alpha, beta, inputs), epilogue=epilogue, epilogue_windows=tuple(windows)
        )
        tiling = self.choose(device, inputs, output).tiling
        plan = make_plan(device, product, self.problems(inputs, output), tiling)
        named = zip(("alpha", "beta"), factors, strict=True)
        variables = {name: each for name, each in named if isinstance(each, Variable)}
        return replace(plan, steps=[_with_variables(step, kind, variables) for step in plan.steps])

    def epilogue_windows(
        self, device: Device, inputs: Sequence[TensorInfo], epilogue: Epilogue | None
    ) -> list[Window | bytes]:
        windows: list[Window | bytes] = [
            window(device, number, 0, inputs[number].total_size)
            for number in range(2 + self.has_addend, len(inputs))
        ]
        return windows + ([epilogue.numbers] if epilogue and epilogue.numbers else [])

    def _product(self, alpha: float, beta: float, inputs: Sequence[TensorInfo]) -> Product:
        signed = (inputs[0].dtype.kind != "u", inputs[1].dtype.kind != "u")
        return Product(self.kind(inputs[0]), alpha, beta, len(inputs) + 1, signed, self.constant_b)


def _with_variables(step: Step, kind: Kind, variables: Mapping[str, Variable]) -> Step:
    """The step with a variable for each push constant of those names that was left open."""
    dispatch, block = step.dispatch, step.dispatch.shader.interface.push
    places: dict[int, Encoder] = {}
    for member in block.type.members if block else ():
        if variable := variables.get(member.name):
            (planned,) = struct.unpack_from(
                "<i" if kind is Kind.I8 else "<f", dispatch.push, member.offset
            )
            if math.isnan(planned):
                places[member.offset] = float_encoder(variable)
            elif kind is Kind.I8 and planned > LARGEST_OFFSET:
                shifted = derived((planned - _OPEN_OFFSET).__add__, variable)
                places[member.offset] = derived(_INT.pack, shifted).compute
    return step._replace(dispatch=dispatch.changed(dispatch.groups, varying(dispatch.push, places)))


class ProductOperator(Operator):
    _own_b: GCTensor | None = None

    @property
    def variant(self) -> GemmVariant:
        """The shader that was chosen, with all its parameters."""
        operation = self._operation
        if not isinstance(operation, MatrixProduct):
            raise GCError(f"{type(self).__name__} is not configured; call configure() first")
        infos = [tensor.info for tensor in self._tensors]
        copied = copied_operands(operation, infos[:-1], infos[-1])
        *inputs, output = (
            dense_info(v, v.shape) if i in copied else v for i, v in enumerate(infos)
        )
        return operation.choose(self._device, inputs, output).variant

    def _bind(self, operation: Operation) -> None:
        """A constant B gives way to a copy, from which any later plan can pack it again."""
        b, device = self._tensors[1], self._device
        if isinstance(operation, MatrixProduct) and operation.constant_b and b is not self._own_b:
            refuse_in_trace(f"{type(self).__name__}.prepare()")
            operand_buffers(operation, self._tensors, len(self._tensors) - 1)
            copy = empty(info_with(b.info.internal.compact()), device)
            if b.info.size:
                source = view_of(b, b.info.internal.layout)  # B may be freed before the copy
                plan = plan_copy(device, b.info, copy.info)
                work = plan.bind(
                    device, (source.internal.ready().buffer, copy.internal.ready().buffer)
                )
                self._setups = [Setup(work, [source, copy])]
            self._tensors[1] = self._own_b = copy
        super()._bind(operation)
