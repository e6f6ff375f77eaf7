"""The plan of a single elementwise operation, or of a copy, for tensors of any layouts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from gcrun.core.layout import Layout
from gcrun.core.tensor_info import TensorInfo, info_with
from gcrun.core.tensor_spec import TensorSpec
from gcrun.ops.codegen.indexing import IDENTITY, IndexMap
from gcrun.ops.codegen.launching import ProgramLauncher
from gcrun.ops.codegen.program import ElementwiseProgram, Node, Stored
from gcrun.ops.operation import Operation
from gcrun.ops.plan import VECTOR_BYTES, Plan, binding_bytes, cached
from gcrun.runtime.device import Device


class ElementwisePlanner:
    """Plans one operation on tensors of one set of types, and generates each shader once.

    Without an operation it plans copies.
    """

    def __init__(self, operation: Operation | None, device: Device) -> None:
        self._operation, self._device = operation, device
        limits = device.info.limits  # a window starts and ends at aligned places
        self._most_bytes = binding_bytes(limits) - 2 * max(limits.binding_alignment, VECTOR_BYTES)
        # By what decides the shader: whether all tensors lie alike, and if the output is dense.
        self._launchers: dict[tuple[bool, bool], ProgramLauncher] = {}

    def plan_in_boxes(self, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        """For an operation that ignores shapes. It takes few dispatches for the largest of views.

        `plan` cuts work along the order of the elements, and one row of a transposed view may
        already reach through more memory than a binding holds.
        """
        infos = (*inputs, output)
        for info in infos:
            if info.internal.is_view and info.internal.total_size > self._most_bytes:
                boxes = _boxes([each.internal for each in infos], self._most_bytes)
                return Plan([step for *box, out in boxes for step in self.plan(box, out).steps])
        return self.plan(inputs, output)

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


def _boxes(specs: Sequence[TensorSpec], most_bytes: int) -> Iterator[list[TensorInfo]]:
    """The same part of each tensor, halved until none spans more than so many bytes."""
    size = specs[-1].size
    for shape in (specs[-1].shape, specs[0].shape):  # the two differ in a reshape
        layouts = [
            spec.layout.reshaped(shape) if spec.size == size else spec.layout.broadcast_to(shape)
            for spec in specs
        ]
        if None not in layouts:
            break
    else:
        yield [info_with(spec) for spec in specs]
        return
    pending = [cast("list[Layout]", layouts)]
    while pending:
        box = pending.pop()
        spans = [sum(each.reaches()) * s.dtype.itemsize for each, s in zip(box, specs, strict=True)]
        if max(spans) <= max(most_bytes, 0):
            yield [info_with(s.with_layout(each)) for each, s in zip(box, specs, strict=True)]
        else:
            axis = box[spans.index(max(spans))].farthest_axis()
            pending += map(list, zip(*(each.halves(axis) for each in box), strict=True))


def plan_copy(device: Device, source: TensorInfo, target: TensorInfo) -> Plan:
    """Copies operand 0 to operand 1, which has as many elements of the same size, bit for bit."""
    if not target.size:
        return Plan(())
    source, target = info_with(source.internal.as_bits()), info_with(target.internal.as_bits())
    key = (plan_copy, device.info, target.data_type)
    planner = cached(device, key, lambda: ElementwisePlanner(None, device))
    return planner.plan_in_boxes([source], target)
