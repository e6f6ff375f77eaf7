"""Running an Operation with ACL's lifecycle. Operators import their other tools from here too."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gcrun.core.errors import GCError, Status, status_of
from gcrun.core.tensor_info import TensorInfo, fill_blank
from gcrun.core.variables import Numbers
from gcrun.ops.calling import (
    Output,
    TensorLike,
    Traced,
    call,
    call_by_signature,
    device_of,
    info_of,
    operand_buffers,
    trace_of,
)
from gcrun.ops.operation import Operation, check_data_type, check_matches, result_info
from gcrun.ops.plan import NO_NUMBERS, Plan, Step, bind_steps
from gcrun.ops.plan_cache import itself, planned
from gcrun.ops.view_copies import unspoiled
from gcrun.runtime.launch import Setup, Work
from gcrun.runtime.tensor import GCTensor
from gcrun.runtime.tracing import refuse_in_trace

__all__ = [
    "Operation",
    "Operator",
    "Output",
    "TensorLike",
    "Traced",
    "call",
    "call_by_signature",
    "check_data_type",
    "check_matches",
    "device_of",
    "info_of",
    "result_info",
    "trace_of",
]


class Operator:
    """ACL's lifecycle: validate, configure, allocate the tensors, then run any number of times."""

    _operation: Operation | None = None
    _work: Work | None = None
    _plan: Plan | None = None
    _setups: Sequence[Setup] = ()  # in order; those that have not run yet

    def prepare(self) -> None:
        """Build everything that `run` needs. The first run does this by itself."""
        if self._operation is None:
            raise GCError(f"{type(self).__name__} is not configured; call configure() first")
        if self._work is None or not self._is_current():
            self._bind(self._operation)
        for setup in self._setups:
            self._device.internal.set_up(setup)
        self._setups = [setup for setup in self._setups if setup.work is not None]

    def run(self) -> None:
        """Queue the work. Reading the output, or `device.sync()`, waits for it."""
        if self._work is None or self._setups or not self._is_current():
            refuse_in_trace(f"{type(self).__name__}.run()")
            self.prepare()
        assert self._work is not None
        self._device.internal.run(self._work, self._used)

    def _bind(self, operation: Operation) -> None:
        device, count = self._device, len(self._tensors) - 1
        *inputs, output = self._tensors
        plan = planned(device, itself, (operation,), NO_NUMBERS, inputs, output).plan
        plan = unspoiled(operation, plan, inputs, output)
        if plan is not self._plan:
            scratch = plan.allocate_scratch(device, is_kept=True)
            buffers = operand_buffers(operation, [*self._tensors, *scratch], count)
            if plan.once:
                work = bind_steps(device, plan.once, buffers, self._numbers)
                used = [[*self._tensors, *scratch][index] for index in _operands(plan.once)]
                self._setups = [*self._setups, Setup(work, used)]
            self._plan, self._scratch = plan, scratch
        operands = [*self._tensors, *self._scratch]
        consumed = _operands(plan.once) - _operands(plan.steps)
        buffers = operand_buffers(operation, operands, count, tuple(consumed))
        self._used = [t for index, t in enumerate(operands) if index not in consumed]
        self._epochs = [t.internal.epoch for t in self._used]
        self._device_info = device.info
        self._work = plan.bind(device, buffers, self._numbers)

    def _is_current(self) -> bool:
        epochs = [t.internal.epoch for t in self._used]
        return epochs == self._epochs and self._device.internal.info is self._device_info

    @staticmethod
    def _validate(
        make: Callable[[], Operation], inputs: Sequence[TensorInfo], output: TensorInfo | None
    ) -> Status:
        """`make` builds the operation, so that a bad option is a Status too."""
        return status_of(lambda: result_info(make(), inputs, output))

    def _configure(
        self,
        operation: Operation,
        inputs: Sequence[GCTensor],
        dst: GCTensor,
        numbers: Numbers = NO_NUMBERS,
    ) -> None:
        for value in (*inputs, dst):
            if not isinstance(value, GCTensor):
                raise GCError(
                    f"{type(self).__name__}.configure takes GCTensors, not {type(value).__name__}"
                )
        device = device_of(operation.name, [*inputs, dst])
        info = planned(device, itself, (operation,), NO_NUMBERS, inputs, dst).result
        if dst.info.is_blank:
            fill_blank(dst.info, info)
        self._operation, self._device, self._tensors = operation, device, [*inputs, dst]
        self._numbers = numbers
        self._setups = ()
        self._work = self._plan = None


def _operands(steps: Sequence[Step]) -> set[int]:
    return {operand for step in steps for operand in step.operands}
