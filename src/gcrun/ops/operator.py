"""The two ways to run an Operation: as a function call, and as a configured operator."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, Status, status_of
from gcrun.core.layout import broadcast_shape
from gcrun.core.tensor_info import TensorInfo, check_not_repeated, fill_blank, info_with
from gcrun.core.variables import Numbers, named
from gcrun.ops.operation import Operation as Operation
from gcrun.ops.operation import check_data_type as check_data_type
from gcrun.ops.operation import check_matches as check_matches
from gcrun.ops.operation import result_info as result_info
from gcrun.ops.plan import NO_NUMBERS, Plan, Step, bind_steps
from gcrun.ops.view_copies import plan_with_copies, unspoiled
from gcrun.runtime import choice
from gcrun.runtime.arguments.host_memory import check_receives
from gcrun.runtime.command_list import recording
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Setup, Work
from gcrun.runtime.recent import remember
from gcrun.runtime.temporaries import result_tensor
from gcrun.runtime.tensor import GCTensor, TensorBase, as_array, tensor
from gcrun.runtime.tracing import refuse_in_trace, tracing

TensorLike: TypeAlias = GCTensor | npt.ArrayLike
Output: TypeAlias = GCTensor | Array | None

_MAX_PLANS = 2048


class Traced(TensorBase, abc.ABC):
    """A stand-in for a tensor. An operation on one is handed to it instead of being run."""

    @abc.abstractmethod
    def add_to_graph(self, operation: Operation, inputs: Sequence[Any], out: Any) -> Any: ...


def trace_of(inputs: Sequence[Any]) -> Callable[[Operation, Sequence[Any], Any], GCTensor] | None:
    """What to hand an operation on `inputs` to, if it is not to be run."""
    for value in inputs:
        if not isinstance(value, GCTensor) and isinstance(value, Traced):
            return value.add_to_graph
    trace = tracing.get()
    return trace.add if trace else None


class _Planned(NamedTuple):
    operation: Operation
    result: TensorInfo
    plan: Plan


def call(operation: Operation, inputs: Sequence[Any], out: Any = None) -> GCTensor:
    """The function form: upload arrays, make the output unless it is given, and run."""
    return call_by_signature(_itself, (operation,), NO_NUMBERS, inputs, out)


def call_by_signature(
    build: Callable[..., Operation],
    options: tuple[Any, ...],
    numbers: Numbers,
    inputs: Sequence[Any],
    out: Any,
) -> GCTensor:
    """`call(build(*options, **numbers), inputs, out)`, but built once for all such calls.

    `build` checks the options. It gets a `Variable` for each number, so one plan serves any values.
    """
    if (device := _common_device(inputs, out)) is None:
        if (trace := trace_of(inputs)) is not None:
            return trace(build(*options, **numbers), inputs, out)
        name = _built(build, options, numbers).name
        if out is not None and not isinstance(out, GCTensor):
            run = functools.partial(call_by_signature, build, options, numbers, inputs, None)
            return _into_array(name, out, run)
        device = device_of(name, [*inputs, out])
        inputs = [v if isinstance(v, GCTensor) else tensor(v, device=device) for v in inputs]
    operation, info, plan = _planned(device, build, options, numbers, inputs, out)
    if out is None:
        out = result_tensor(info, device)
    elif out.internal.info.internal.is_blank:
        fill_blank(out.info, info)
        out.allocate()
    else:
        plan = unspoiled(operation, plan, inputs, out)
    operands = [*inputs, out]
    if plan.scratch:
        operands += plan.allocate_scratch(device)
    buffers = operand_buffers(operation, operands, len(inputs))
    if plan.once:
        device.internal.run(bind_steps(device, plan.once, buffers, numbers), operands)
    device.internal.run(plan.bind(device, buffers, numbers), operands)
    return out  # type: ignore[no-any-return]


def _common_device(inputs: Sequence[Any], out: Any) -> Device | None:
    """The device of a call that is not traced, and has only tensors of one device."""
    device = None
    for value in inputs if out is None else (*inputs, out):
        if type(value) is not GCTensor or (device and value.internal.device is not device):
            return None
        device = value.internal.device
    return device if tracing.get() is None else None


def _itself(operation: Operation) -> Operation:
    return operation


def _built(
    build: Callable[..., Operation], options: tuple[Any, ...], numbers: Numbers
) -> Operation:
    return build(*options, **{name: named(name) for name in numbers})


def _into_array(name: str, out: object, run: Callable[[], GCTensor]) -> GCTensor:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise GCError(f"out= takes a GCTensor or a writable array, not this {type(out).__name__}")
    check_receives(out, f"{name} writes out=")
    if recording.get() is not None:
        raise GCError(f"a recorded {name} cannot update an array; pass a GCTensor as out=")
    result = run()
    if (out.shape, out.dtype.newbyteorder("=")) != (result.shape, result.dtype):
        raise GCError(
            f"the output of {name} must be {result.dtype} {result.shape}, "
            f"not {out.dtype} {out.shape}"
        )
    out[...] = result.numpy()
    return result


def info_of(value: Any) -> TensorInfo:
    """The info of a tensor or a stand-in, or the one that an array would get."""
    if isinstance(value, TensorBase):
        return value.info
    array = as_array(value)
    return TensorInfo(array.shape, array.dtype)


def device_of(name: str, values: Sequence[object]) -> Device:
    """The one device that the tensors among `values` are on, else the default device."""
    found = None
    for value in values:
        if isinstance(value, GCTensor):
            if found is not None and value.internal.device is not found:
                found.sync()  # a device that was closed and opened again says so here
                value.device.sync()
                raise GCError(
                    f"the tensors of {name} are on different devices, {found.info.id} and "
                    f"{value.device.info.id}; move one with gcrun.tensor(t, device=...)"
                )
            found = value.internal.device
    return found or choice.device()


def _planned(
    device: Device,
    build: Callable[..., Operation],
    options: tuple[Any, ...],
    numbers: Numbers,
    inputs: Sequence[GCTensor],
    out: GCTensor | None,
) -> _Planned:
    state = device.internal
    key: tuple[Hashable, ...] = (build, options, state.info, *numbers)
    for value in inputs:
        key += (value.internal.info.internal.key,)
    key += (None if out is None else out.internal.info.internal.key,)
    plans: dict[Hashable, _Planned | None] = state.cache.setdefault(__name__, {})
    try:
        if found := plans.get(key):
            return found
    except TypeError:  # an unhashable option, which `build` refuses by its name
        _built(build, options, numbers)
        raise
    family, infos = key[: -1 - len(inputs)], []
    for value in inputs:
        info = value.internal.info
        family += (info.internal.dtype, info.internal.qinfo)
        infos.append(info)
    output = None if out is None else out.info
    if output is not None:
        check_not_repeated("the output of an operator", output)
    family += (output and (output.is_blank, output.dtype, output.qinfo, output.padding),)
    if (like := plans.get(family)) and (found := _reshaped(like, infos, output)):
        # Many shapes come only once, and keeping a plan costs half as much as making this one.
        remember(plans, key, found if key in plans else None, _MAX_PLANS)
        return found
    operation = _built(build, options, numbers)
    info = result_info(operation, infos, output).copy()
    if output is not None:
        padded = info.internal.with_padding(output.padding)
        info.internal = padded if output.is_blank else output.internal
    plan = plan_with_copies(operation, device, infos, info) if info.size else Plan(())
    found = _Planned(operation, info, plan)
    for each in (key, family) if plan.for_shapes else (key,):
        remember(plans, each, found, _MAX_PLANS)
    return found


def _reshaped(
    like: _Planned, inputs: Sequence[TensorInfo], output: TensorInfo | None
) -> _Planned | None:
    """From the plan of a call that differed only in its shapes, unless these are amiss."""
    first, result = (inputs[0] if inputs else output or like.result).internal, like.result.internal
    shape: tuple[int, ...] | None = None if first.is_blank else first.shape
    for info in inputs[1:]:
        spec = info.internal
        shape = None if shape is None or spec.is_blank else broadcast_shape(shape, spec.shape)
    if shape is None or 0 in shape or like.plan.for_shapes is None:
        return None
    if output is not None and not output.is_blank:
        result = output.internal
    elif shape == first.shape and first.is_dense and first.key[1:] == result.key[1:]:
        result = first
    else:
        result = result.with_shape(shape)
    if result.shape != shape:
        return None
    info = info_with(result)
    return _Planned(like.operation, info, like.plan.for_shapes(inputs, info))


def operand_buffers(
    operation: Operation, operands: Sequence[GCTensor], inputs: int, unused: Sequence[int] = ()
) -> tuple[Any, ...]:
    """The operands' buffers, once all are allocated."""
    mapped = operands[inputs].internal.device.internal.mapped
    buffers: list[Any] = []
    for operand in operands:
        memory = operand.internal.memory
        if memory is None or mapped or unused:
            index = len(buffers)
            if index in unused:
                buffers.append(None)
                continue
            role = f"input {index + 1}" if index < inputs else "the output"
            memory = operand.internal.ready(f"{role} of {operation.name}")
        buffers.append(memory.buffer)
    return tuple(buffers)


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
        plan = _planned(device, _itself, (operation,), NO_NUMBERS, inputs, output).plan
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
        info = _planned(device, _itself, (operation,), NO_NUMBERS, inputs, dst).result
        if dst.info.is_blank:
            fill_blank(dst.info, info)
        self._operation, self._device, self._tensors = operation, device, [*inputs, dst]
        self._numbers = numbers
        self._setups = ()
        self._work = self._plan = None


def _operands(steps: Sequence[Step]) -> set[int]:
    return {operand for step in steps for operand in step.operands}
