"""The two ways to run an Operation: as a function call, and as a configured operator."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from gcrun.core.dtypes import Array, DataType
from gcrun.core.errors import GCError, Status, status_of
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.plan import Plan, Step, bind_steps, cached
from gcrun.runtime import choice
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Work
from gcrun.runtime.tensor import GCTensor, as_array, empty, tensor

TensorLike: TypeAlias = GCTensor | npt.ArrayLike
Output: TypeAlias = GCTensor | Array | None

_NARROWER = {DataType.F64: "float32", DataType.S64: "int32", DataType.U64: "uint32"}


class Operation(abc.ABC):
    """An operator with its options. Subclasses are frozen dataclasses: plans are cached by them."""

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """What messages call it."""

    @abc.abstractmethod
    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        """The result's info, or a GCError. `output` is the caller's, to take choices from."""

    @abc.abstractmethod
    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        """The dispatches, for infos that `infer` accepted and an output that is not empty."""

    def may_overwrite(self, index: int) -> bool:
        """Whether input `index` may be the output too, given that their layouts are the same."""
        return False


class Traced(abc.ABC):
    """A stand-in for a tensor. An operation on one is handed to it instead of being run."""

    info: TensorInfo

    @abc.abstractmethod
    def _trace(self, operation: Operation, inputs: Sequence[Any], out: Any) -> Any: ...


# While set, every operation is handed to this instead of being run, even one on real tensors.
tracer: ContextVar[Callable[[Operation, Sequence[Any], Any], Any] | None] = ContextVar(
    "gcrun tracer", default=None
)


def trace_of(inputs: Sequence[Any]) -> Callable[[Operation, Sequence[Any], Any], GCTensor] | None:
    """What to hand an operation on `inputs` to, if it is not to be run."""
    for value in inputs:
        if not isinstance(value, GCTensor) and isinstance(value, Traced):
            return value._trace
    return tracer.get()


def check_data_type(name: str, data_type: DataType) -> None:
    """Refuse the types that only users' own shaders take."""
    if data_type in _NARROWER:
        raise GCError(
            f"{name} does not take {data_type.dtype}; "
            f"pass {_NARROWER[data_type]}, as with .astype(np.{_NARROWER[data_type]})"
        )
    if data_type is DataType.STRUCT:
        raise GCError(f"{name} does not take structured tensors")


def result_info(
    operation: Operation, inputs: Sequence[TensorInfo], output: TensorInfo | None = None
) -> TensorInfo:
    """The result's info, after checking the inputs and that `output`, unless blank, can hold it."""
    for info in (*inputs, *([] if output is None else [output])):
        if not isinstance(info, TensorInfo):
            raise GCError(f"{operation.name} needs a TensorInfo here, not {type(info).__name__}")
        check_data_type(operation.name, info.data_type)
    if any(info.is_blank for info in inputs):
        raise GCError(f"an input of {operation.name} is blank: it has no shape yet")
    if output is not None and output.is_blank:
        output = None
    result = operation.infer(inputs, output)
    if output is not None:
        check_matches(f"the output of {operation.name}", output, result)
    return result


def check_matches(what: str, given: TensorInfo, wanted: TensorInfo) -> None:
    """Refuse `given` unless it differs from `wanted` in padding at most."""
    for field in ("shape", "data_type", "qinfo"):
        if getattr(given, field) != getattr(wanted, field):
            raise GCError(
                f"{what} must have {field.replace('_', ' ')} {getattr(wanted, field)}, "
                f"not {getattr(given, field)}"
            )


def call(operation: Operation, inputs: Sequence[Any], out: Any = None) -> GCTensor:
    """The function form: upload arrays, make the output unless it is given, and run."""
    if (trace := trace_of(inputs)) is not None:
        return trace(operation, inputs, out)
    if out is not None and not isinstance(out, GCTensor):
        return _call_into_array(operation, inputs, out)
    device = device_of(operation.name, [*inputs, out])
    operands = [v if isinstance(v, GCTensor) else tensor(v, device=device) for v in inputs]
    given = None if out is None else out._info
    info, plan = _planned(device, operation, [t._info for t in operands], given)
    if out is None:
        out = empty(info, device)
    elif out._info.is_blank:
        out._info._fill_from(info)
        out.allocate()
    operands += [out, *plan.allocate_scratch(device)]
    buffers = _buffers(operation, operands, len(inputs))
    if plan.once:
        device._run(bind_steps(device, plan.once, buffers), operands)
    device._run(plan.bind(device, buffers), operands)
    return operands[len(inputs)]


def _call_into_array(operation: Operation, inputs: Sequence[Any], out: object) -> GCTensor:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise GCError(f"out= takes a GCTensor or a writable array, not this {type(out).__name__}")
    result = call(operation, inputs)
    if (out.shape, out.dtype.newbyteorder("=")) != (result.shape, result.dtype):
        raise GCError(
            f"the output of {operation.name} must be {result.dtype} {result.shape}, "
            f"not {out.dtype} {out.shape}"
        )
    out[...] = result.numpy()
    return result


def info_of(value: Any) -> TensorInfo:
    """The info of a tensor or a stand-in, or the one that an array would get."""
    if isinstance(value, GCTensor | Traced):
        return value.info
    array = as_array(value)
    return TensorInfo(array.shape, array.dtype)


def device_of(name: str, values: Sequence[object]) -> Device:
    """The one device that the tensors among `values` are on, else the default device."""
    found = None
    for value in values:
        if isinstance(value, GCTensor):
            if found is not None and value._device is not found:
                found.sync()  # a device that was closed and opened again says so here
                value._device.sync()
                raise GCError(
                    f"the tensors of {name} are on different devices, {found.info.id} and "
                    f"{value.device.info.id}; move one with gcrun.tensor(t, device=...)"
                )
            found = value._device
    return found or choice.device()


def _planned(
    device: Device, operation: Operation, inputs: Sequence[TensorInfo], output: TensorInfo | None
) -> tuple[TensorInfo, Plan]:
    def make() -> tuple[TensorInfo, Plan]:
        info = result_info(operation, inputs, output).copy()
        if output is not None:
            info._padding = output.padding
        return info, operation.plan(device, inputs, info) if info.size else Plan(())

    key = (operation, device._info, output and output._key, *(info._key for info in inputs))
    return cached(device, key, make)


def _buffers(
    operation: Operation, operands: Sequence[GCTensor], inputs: int, unused: Sequence[int] = ()
) -> tuple[Any, ...]:
    """The operands' buffers, once all are allocated and no input would be spoiled."""
    out = operands[inputs]
    buffers: list[Any] = []
    for index, operand in enumerate(operands):
        if index in unused:
            buffers.append(None)
            continue
        if operand._memory is None or operand._mapped:
            role = f"input {index + 1}" if index < inputs else "the output"
            operand._ready(f"{role} of {operation.name}")
        assert operand._memory is not None
        if index < inputs and operand._memory is out._memory:
            _check_in_place(operation, index, operand.info, out.info)
        buffers.append(operand._memory.buffer)
    return tuple(buffers)


def _check_in_place(
    operation: Operation, index: int, source: TensorInfo, target: TensorInfo
) -> None:
    same_layout = (source.size, source.total_size) == (target.size, target.total_size)
    if not (operation.may_overwrite(index) and same_layout):
        raise GCError(
            f"the output of {operation.name} shares memory with input {index + 1}, which it would "
            "overwrite while still reading it; use another tensor"
        )


class Operator:
    """ACL's lifecycle: validate, configure, allocate the tensors, then run any number of times."""

    _operation: Operation | None = None
    _work: Work | None = None
    _plan: Plan | None = None
    _consumed: set[int] | None = None  # inputs that only the one-time steps read

    def prepare(self) -> None:
        """Build everything that `run` needs. The first run does this by itself."""
        if self._operation is None:
            raise GCError(f"{type(self).__name__} is not configured; call configure() first")
        if self._work is not None and self._is_current():
            return
        *inputs, output = self._tensors
        device = output.device
        _, plan = _planned(device, self._operation, [t.info for t in inputs], output.info)
        if plan is not self._plan:
            self._plan, self._scratch = plan, plan.allocate_scratch(device)
            self._consumed = None
        operands = [*self._tensors, *self._scratch]
        if self._consumed is None:
            buffers = _buffers(self._operation, operands, len(inputs))
            if plan.once:
                device._run(bind_steps(device, plan.once, buffers), operands, now=True)
            self._consumed = _operands(plan.once) - _operands(plan.steps)
        buffers = _buffers(self._operation, operands, len(inputs), tuple(self._consumed))
        self._used = [t for index, t in enumerate(operands) if index not in self._consumed]
        self._epochs = [t._epoch for t in self._used]
        self._device_info = device.info
        self._work = plan.bind(device, buffers)

    def run(self) -> None:
        """Queue the work. Reading the output, or `device.sync()`, waits for it."""
        if self._work is None or not self._is_current():
            self.prepare()
        assert self._work is not None
        self._device._run(self._work, self._used)

    def _is_current(self) -> bool:
        epochs = [t._epoch for t in self._used]
        return epochs == self._epochs and self._device._info is self._device_info

    @staticmethod
    def _validate(
        make: Callable[[], Operation], inputs: Sequence[TensorInfo], output: TensorInfo | None
    ) -> Status:
        """`make` builds the operation, so that a bad option is a Status too."""
        return status_of(lambda: result_info(make(), inputs, output))

    def _configure(self, operation: Operation, inputs: Sequence[GCTensor], dst: GCTensor) -> None:
        for value in (*inputs, dst):
            if not isinstance(value, GCTensor):
                raise GCError(
                    f"{type(self).__name__}.configure takes GCTensors, not {type(value).__name__}"
                )
        device = device_of(operation.name, [*inputs, dst])
        info, _ = _planned(device, operation, [t.info for t in inputs], dst.info)
        if dst.info.is_blank:
            dst.info._fill_from(info)
        self._operation, self._device, self._tensors = operation, device, [*inputs, dst]
        self._work = self._plan = self._consumed = None


def _operands(steps: Sequence[Step]) -> set[int]:
    return {operand for step in steps for operand in step.operands}
