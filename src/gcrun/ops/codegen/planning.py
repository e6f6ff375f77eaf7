"""The plan of a single elementwise operation, or of a copy, for tensors of any layouts."""

from __future__ import annotations

from collections.abc import Sequence

from gcrun.core.tensor_info import TensorInfo, info_with
from gcrun.ops.codegen.indexing import IDENTITY, IndexMap
from gcrun.ops.codegen.launching import ProgramLauncher
from gcrun.ops.codegen.program import ElementwiseProgram, Node, Stored
from gcrun.ops.operation import Operation
from gcrun.ops.plan import Plan, cached
from gcrun.runtime.device import Device


class ElementwisePlanner:
    """Plans one operation on tensors of one set of types, and generates each shader once.

    Without an operation it plans copies.
    """

    def __init__(self, operation: Operation | None, device: Device) -> None:
        self._operation, self._device = operation, device
        # By what decides the shader: whether all tensors lie alike, and if the output is dense.
        self._launchers: dict[tuple[bool, bool], ProgramLauncher] = {}

    def plan(self, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        shape, size = output.internal.shape, output.internal.size
        addressings, is_flat = [], True
        for info in (*inputs, output):
            spec, index_map = info.internal, IDENTITY
            if spec.size != size:
                index_map, is_flat = IndexMap((spec.layout.broadcast_to(shape).merged(),)), False
            elif not spec.is_dense:
                index_map, is_flat = IDENTITY.stored_as(info), False
            addressings.append((spec, index_map, size))
        key = (is_flat, output.is_dense)
        launcher = self._launchers.get(key)
        if launcher is None:
            stored = {Node(info): Stored(index, info) for index, info in enumerate(inputs)}
            operation, operands = self._operation, tuple(stored)
            node = Node(output, operation, operands) if operation else operands[0]
            result = (node, Stored(len(inputs), output))
            program = ElementwiseProgram(
                [result], stored, self._device.info.limits, may_broadcast=len(inputs) > 1
            )
            launcher = ProgramLauncher(
                self._device, program, operation.name if operation else "copy"
            )
            self._launchers[key] = launcher
        return Plan(launcher.steps(addressings))


def plan_copy(device: Device, source: TensorInfo, target: TensorInfo) -> Plan:
    """Copies operand 0 to operand 1, which has as many elements of the same size, bit for bit."""
    if not target.size:
        return Plan(())
    source, target = info_with(source.internal.as_bits()), info_with(target.internal.as_bits())
    key = (plan_copy, device.info, target.data_type)
    return cached(device, key, lambda: ElementwisePlanner(None, device)).plan([source], target)
