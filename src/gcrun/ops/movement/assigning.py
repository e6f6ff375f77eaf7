"""Making tensors of a given shape, and `tensor[...] = value`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from gcrun.core.dtypes import Array, DataType, DataTypeLike, QuantizationInfo
from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo, as_shape, check_not_repeated
from gcrun.core.variables import derived
from gcrun.ops.codegen.scalars import is_integer
from gcrun.ops.elementwise.base import as_number
from gcrun.ops.elementwise.casting import cast
from gcrun.ops.elementwise.filling import Fill
from gcrun.ops.movement.views import broadcast_to
from gcrun.ops.operator import call, call_by_signature
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.temporaries import result_tensor
from gcrun.runtime.tensor import GCTensor, as_array, tensor
from gcrun.runtime.tensor_base import TensorBase, copy
from gcrun.runtime.tracing import tracing


def empty(
    shape: int | Iterable[int],
    data_type: DataTypeLike = DataType.F32,
    *,
    qinfo: QuantizationInfo | None = None,
    device: DeviceLike = None,
) -> GCTensor:
    """A tensor whose contents are undefined."""
    result = GCTensor(TensorInfo(shape, data_type, qinfo=qinfo), device=device)
    result.allocate()
    return result


def full(
    shape: int | Iterable[int],
    value: Any,
    data_type: DataTypeLike = DataType.F32,
    *,
    qinfo: QuantizationInfo | None = None,
    device: DeviceLike = None,
) -> GCTensor:
    """A tensor that the device fills with a number, or with anything else that broadcasts."""
    info = TensorInfo(as_shape(shape), data_type, qinfo=qinfo)
    if tracing.get() is not None:
        if (number := _fill_number(value, info)) is not None:
            return call(Fill("full", number, info.internal), [])
        return copy(_stretched(value, info, device))
    result = result_tensor(info, as_device(device))
    assign(result, value)
    return result


def zeros(
    shape: int | Iterable[int],
    data_type: DataTypeLike = DataType.F32,
    *,
    qinfo: QuantizationInfo | None = None,
    device: DeviceLike = None,
) -> GCTensor:
    """A tensor of zeros."""
    return full(shape, 0, data_type, qinfo=qinfo, device=device)


def assign(target: TensorBase, value: Any) -> None:
    """Queue a copy of `value` to every element of a tensor, converted and broadcast."""
    info, trace = target.info, tracing.get()
    check_not_repeated("the tensor", info)
    if trace is not None:
        if _fill_number(value, info) is not None:
            value = full((), value, info.data_type, qinfo=info.qinfo)
        trace.copy(_stretched(value, info, trace.device), target)
    elif not isinstance(target, GCTensor):
        raise GCError("to assign to a tensor of a Sketch, do it in a function given to create_op")
    elif (number := _fill_number(value, info)) is not None:
        call_by_signature(Fill, (), {"value": number}, (), target)
    else:
        copy(_stretched(value, info, target.device), target)


def _stretched(value: Any, like: TensorInfo, device: DeviceLike) -> GCTensor:
    """A tensor of the type and the shape of `like`."""
    source = _converted(value, like, device)
    while source.ndim > len(like.shape) and source.shape[0] == 1:
        source = source[0]
    return broadcast_to(source, like.shape)


def _fill_number(value: Any, like: TensorInfo) -> Any:
    """`value` if it is a number that a shader can store in such a tensor, else None."""
    number = as_number(value) if like.data_type.internal.held_in else None
    if number is None or not is_integer(like):
        return number
    return derived(lambda each: _elements(each, like.dtype).item(), number)


def _converted(value: Any, like: TensorInfo, device: DeviceLike) -> Any:
    """A tensor of the type of `like`. For a quantized one, only arrays of its raw type are raw."""
    if not isinstance(value, TensorBase):
        is_raw = isinstance(value, np.ndarray) and value.dtype == like.dtype
        if like.qinfo is None or is_raw:
            return tensor(_elements(value, like.dtype), qinfo=like.qinfo, device=device)
        value = tensor(_elements(value, np.dtype(np.float32)), device=device)
    if (value.dtype, value.qinfo) == (like.dtype, like.qinfo):
        return value
    return cast(value, like.data_type, out_qinfo=like.qinfo)


def _elements(value: Any, dtype: np.dtype[Any]) -> Array:
    """`value` as an array of that type. Reals are truncated to integers, which must fit."""
    if dtype.names and isinstance(value, tuple | list):
        try:
            return np.array(value, dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise GCError(f"cannot convert {value!r} to {dtype}: {error}") from None
    given = as_array(value)
    if not (dtype.names and given.dtype.names) and not np.can_cast(given.dtype, np.float64):
        raise GCError(f"a tensor of {dtype} takes real numbers, not {given.dtype}")
    with np.errstate(all="ignore"):
        values = given.astype(dtype, copy=False)
        if dtype.kind in "iu" and not np.can_cast(given.dtype, dtype):
            lost = ~(np.abs(given.astype(np.float64) - values) < 1)
            if lost.any():
                raise GCError(f"a tensor of {dtype} cannot hold {given[lost][0]}")
    return values
