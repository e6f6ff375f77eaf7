"""Tensors on a device."""

from __future__ import annotations

import contextlib
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from gcrun.core.dtypes import Array, QuantizationInfo
from gcrun.core.errors import GCError
from gcrun.core.layout import Layout
from gcrun.core.tensor_info import TensorInfo, info_with
from gcrun.runtime import dlpack, transfers
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.device import Device
from gcrun.runtime.tensor_base import TensorBase as TensorBase
from gcrun.runtime.tensor_state import TensorState
from gcrun.runtime.tracing import tracing


class _NoSingleAnswerError(GCError, ValueError):
    """A refusal where NumPy raises a ValueError."""


class GCTensor(TensorBase):
    """A TensorInfo and, between `allocate` and `free`, device memory for it."""

    def __init__(self, info: TensorInfo | None = None, *, device: DeviceLike = None) -> None:
        if info is not None and not isinstance(info, TensorInfo):
            raise GCError(
                f"GCTensor takes a TensorInfo, not {type(info).__name__}; "
                "for an array, use gcrun.tensor(array)"
            )
        self.internal = TensorState(info or TensorInfo(), as_device(device), allocated=False)
        self.info.internal = self.info.internal.compact()

    @property
    def info(self) -> TensorInfo:
        return self.internal.info

    @property
    def device(self) -> Device:
        return self.internal.device

    @property
    def is_allocated(self) -> bool:
        return self.internal.memory is not None

    @property
    def address(self) -> int:
        """What a buffer reference holds to reach the first element, while the tensor lives."""
        return self.internal.address()

    def allocate(self) -> None:
        """Give the tensor memory, with undefined contents, and fix its layout."""
        if self.internal.memory is not None:
            raise GCError("the tensor is already allocated; free() it first")
        if self.info.is_blank:
            raise GCError("a blank tensor cannot be allocated; give it a shape or configure it")
        self.internal.attach(self.device.internal.allocate(self.info.total_size))
        if (trace := tracing.get()) is not None:
            trace.allocated.add(self.internal.ready())

    def free(self) -> None:
        """Let go of the memory. Work that is already queued still finishes."""
        self.internal.free()

    def numpy(self) -> Array:
        """A copy of the elements, once earlier work has finished. Quantized ones come raw."""
        elements = transfers.read(self)
        if (trace := tracing.get()) is not None and self.internal.memory not in trace.allocated:
            trace.depends_on(lambda: transfers.read(self).tobytes())
        return elements

    def write(self, array: npt.ArrayLike) -> None:
        """Replace the elements with an array of the same shape and type."""
        values = as_array(array)
        if values.shape != self.shape or values.dtype.newbyteorder("=") != self.dtype:
            raise GCError(
                f"cannot write {values.dtype} {values.shape} into a tensor of "
                f"{self.dtype} {self.shape}"
            )
        self.internal.check_writable()
        transfers.write(self, values)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a GCTensor lives on its device, so reading it always copies")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """A copy in host memory, for `np.from_dlpack` and its like."""
        if copy is False:
            raise BufferError("a GCTensor lives on its device, so exporting it always copies")
        return dlpack.to_capsule(self.numpy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU

    def __repr__(self) -> str:
        state = "" if self.is_allocated else ", not allocated"
        return f"<GCTensor {self.info!r} on {self.device.info.id}{state}>"

    def __reduce__(self) -> Any:
        raise GCError("a GCTensor cannot be copied or pickled; use its numpy()")

    def __bool__(self) -> bool:
        return not self.is_allocated or self.info.size != 1 or bool(self._real_values())

    def item(self) -> Any:
        """The only element as a Python number; of a quantized tensor, its real value."""
        if self.size != 1:
            raise _NoSingleAnswerError(f"{self!r} is not one number: it has {self.size:,} elements")
        return self._real_values().item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __eq__(self, other: object) -> Any:
        return self._compare(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compare(operator.ne, other)

    __hash__ = object.__hash__

    def _compare(self, compare: Callable[[Any, Any], Any], other: object) -> Any:
        """By value against numbers and arrays. Anything else, a tensor too, goes by identity."""
        if not (self.is_allocated and compares_by_value(other, self.shape)):
            return NotImplemented
        is_raw = isinstance(other, np.ndarray) and other.dtype == self.dtype
        values = self.numpy() if is_raw else self._real_values()
        try:
            return compare(values, other)
        except ValueError as error:
            raise _NoSingleAnswerError(f"cannot compare {self!r} with this: {error}") from None

    def _real_values(self) -> Array:
        values, qinfo = self.numpy(), self.qinfo
        return (values.astype(np.float32) - qinfo.offset) * qinfo.scale if qinfo else values


def compares_by_value(other: object, shape: tuple[int, ...]) -> bool:
    """True for numbers and arrays. Lists and tuples count if they spell out an array of `shape`."""
    if not isinstance(other, list | tuple):
        is_scalar = isinstance(other, np.generic) and np.can_cast(other.dtype, np.float64)
        return is_scalar or isinstance(other, numbers.Number | np.ndarray)
    return (len(other),) == shape[:1] != (0,) and all(
        compares_by_value(item, shape[1:]) for item in other
    )


def as_array(value: npt.ArrayLike) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        raise GCError("a tensor has no mask; pass the masked array's filled() values")
    try:
        if isinstance(value, np.ndarray | GCTensor) or not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        if hasattr(value, "__array__"):  # it knows more, such as a sign that PyTorch applies late
            with contextlib.suppress(TypeError):  # for BF16, and for memory on a GPU
                return np.asarray(value)
        return dlpack.to_array(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise GCError(f"cannot make an array of this {type(value).__name__}: {error}") from error


def empty(info: TensorInfo, device: Device) -> GCTensor:
    """An allocated tensor with undefined contents."""
    result = GCTensor.__new__(GCTensor)
    result.internal = TensorState(info, device, True)  # a keyword would slow every operator
    return result


def view_of(source: GCTensor, layout: Layout, what: str = "the tensor") -> GCTensor:
    """A tensor of other elements of the same memory. `what` names `source` in a refusal."""
    state, result = source.internal, GCTensor.__new__(GCTensor)
    result.internal = TensorState(
        info_with(state.info.internal.with_layout(layout)), state.device, False
    )
    result.internal.attach(state.ready(what))
    return result


def tensor(
    array: npt.ArrayLike, *, qinfo: QuantizationInfo | None = None, device: DeviceLike = None
) -> GCTensor:
    """A tensor that holds a copy of `array`, which may be anything that exports DLPack.

    With `qinfo` the array holds raw quantized values: uint8 is QASYMM8, int8 QASYMM8_SIGNED and
    int16 QSYMM16.
    """
    if isinstance(array, GCTensor):
        qinfo, device = qinfo or array.qinfo, device or array.device
    values = as_array(array)
    result = GCTensor(TensorInfo(values.shape, values.dtype, qinfo=qinfo), device=device)
    result.allocate()
    result.write(values)
    return result
