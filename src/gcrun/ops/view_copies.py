"""Dense copies in place of views that an operation cannot take, or that overlap its output."""

from __future__ import annotations

from collections.abc import Sequence

from gcrun.core.tensor_info import TensorInfo, dense_info
from gcrun.core.views import overlaps
from gcrun.ops.codegen.planning import plan_copy
from gcrun.ops.operation import Operation
from gcrun.ops.plan import Plan, Step, cached, renumbered
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor


def copied_operands(
    operation: Operation, inputs: Sequence[TensorInfo], output: TensorInfo
) -> list[int]:
    """The views that `operation.plan` cannot take. The output is numbered after the inputs."""
    copied = [
        index
        for index, info in enumerate(inputs)
        if info.internal.is_view and not operation.reads_view(index, info)
    ]
    if output.internal.is_view and not operation.writes_view(output):
        copied.append(len(inputs))
    return copied


def plan_with_copies(
    operation: Operation,
    device: Device,
    inputs: Sequence[TensorInfo],
    output: TensorInfo,
    *,
    copy_output: bool = False,
) -> Plan:
    """The operation's plan for tensors of any layouts."""
    given, out = [*inputs, output], len(inputs)
    copied = sorted({*copied_operands(operation, inputs, output), *[out] * copy_output})
    if not copied:
        return operation.plan(device, inputs, output)
    infos = [dense_info(info, info.shape) if i in copied else info for i, info in enumerate(given)]
    plan = operation.plan(device, infos[:out], infos[out])
    first_copy = len(given) + len(plan.scratch)
    numbers = [first_copy + copied.index(i) if i in copied else i for i in range(first_copy)]

    def copy(source: TensorInfo, target: TensorInfo, *operands: int) -> list[Step]:
        return [renumbered(step, operands) for step in plan_copy(device, source, target).steps]

    def after_copies(steps: Sequence[Step]) -> list[Step]:
        read = {operand for step in steps for operand in step.operands} & {*copied} - {out}
        before = [step for i in sorted(read) for step in copy(given[i], infos[i], i, numbers[i])]
        return before + [renumbered(step, numbers) for step in steps]

    last = copy(infos[out], output, numbers[out], out) if out in copied else []
    scratch = [*plan.scratch, *(infos[i].total_size for i in copied)]
    return Plan(after_copies(plan.steps) + last, scratch, after_copies(plan.once))


def unspoiled(operation: Operation, plan: Plan, inputs: Sequence[GCTensor], out: GCTensor) -> Plan:
    """`plan`, or one that writes the output last if it would overwrite what it has yet to read."""
    written, target = out.internal.memory, out.internal.info
    for index, value in enumerate(inputs):
        is_shared = value.internal.memory is written and written is not None
        if is_shared and _spoils(operation, index, value.internal.info, target):
            break
    else:
        return plan
    device, infos = out.device, [value.info for value in inputs]
    return cached(
        device, plan, lambda: plan_with_copies(operation, device, infos, target, copy_output=True)
    )


def _spoils(operation: Operation, index: int, source: TensorInfo, target: TensorInfo) -> bool:
    read, written = source.internal.layout, target.internal.layout
    may_overwrite = operation.may_overwrite(index) and not operation.shares_words(target)
    if may_overwrite and (read == written or read.merged() == written.merged()):
        return False
    return overlaps(read, written, target.element_size) and not (
        (source.internal.is_view and not operation.reads_view(index, source))
        or (target.internal.is_view and not operation.writes_view(target))
    )
