"""Running an Operation as a function call."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo, fill_blank
from gcrun.core.variables import Numbers
from gcrun.ops.operation import Operation
from gcrun.ops.plan import NO_NUMBERS, bind_steps
from gcrun.ops.plan_cache import built, itself, planned
from gcrun.ops.view_copies import unspoiled
from gcrun.runtime import choice
from gcrun.runtime.arguments.host_memory import check_receives
from gcrun.runtime.command_list import recording
from gcrun.runtime.device import Device
from gcrun.runtime.temporaries import result_tensor
from gcrun.runtime.tensor import GCTensor, TensorBase, as_array, tensor
from gcrun.runtime.tracing import tracing

TensorLike: TypeAlias = GCTensor | npt.ArrayLike
Output: TypeAlias = GCTensor | Array | None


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


def call(operation: Operation, inputs: Sequence[Any], out: Any = None) -> GCTensor:
    """The function form: upload arrays, make the output unless it is given, and run."""
    return call_by_signature(itself, (operation,), NO_NUMBERS, inputs, out)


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
        name = built(build, options, numbers).name
        if out is not None and not isinstance(out, GCTensor):
            run = functools.partial(call_by_signature, build, options, numbers, inputs, None)
            return _into_array(name, out, run)
        device = device_of(name, [*inputs, out])
        inputs = [v if isinstance(v, GCTensor) else tensor(v, device=device) for v in inputs]
    operation, info, plan = planned(device, build, options, numbers, inputs, out)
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
