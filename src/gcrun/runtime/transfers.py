"""Moving a tensor's elements between the host and the device, and few bytes besides."""

from __future__ import annotations

import contextvars
from typing import TYPE_CHECKING

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.tensor_info import check_not_repeated
from gcrun.core.tensor_spec import TensorSpec
from gcrun.runtime.tensor_base import copy

if TYPE_CHECKING:
    from gcrun.runtime.tensor import GCTensor

_SMALL_BYTES = 4096  # so few take less time to read than a dispatch that would leave some out


def read(tensor: GCTensor) -> Array:
    """The elements as a new dense array."""
    state, spec = tensor.internal, tensor.info.internal
    if spec.is_dense:
        return spec.view(state.read_storage())
    start, stop = spec.byte_span()
    if not spec.is_view or stop - start <= max(_distinct_bytes(spec), _SMALL_BYTES):
        elements = _within(spec, state.read_storage(start, stop))
        return elements if spec.is_contiguous else elements.copy()
    state.check_readable()
    distinct = tensor[tuple(slice(None if stride else 1) for stride in spec.layout.strides)]
    elements = read(_copy_now(distinct, None))
    return np.broadcast_to(elements, spec.shape).copy() if spec.layout.repeats else elements


def write(tensor: GCTensor, values: Array) -> None:
    """Replace the elements with an array of their shape and type, and change no other byte."""
    state, spec = tensor.internal, tensor.info.internal
    check_not_repeated("the tensor", tensor.info)
    start, stop = (0, 0) if spec.is_dense else spec.byte_span()
    if spec.is_dense or spec.is_contiguous:
        storage = np.ascontiguousarray(values, spec.dtype).reshape(-1).view(np.uint8)
    elif stop - start == _distinct_bytes(spec):
        storage = np.empty(stop - start, np.uint8)
        _within(spec, storage)[...] = values
    elif spec.is_view:
        state.ready()
        dense = type(tensor)(tensor.info, device=tensor.device)
        dense.allocate()
        write(dense, values)
        _copy_now(dense, tensor)
        return
    else:
        storage = state.read_storage(start, stop)
        _within(spec, storage)[...] = values
    state.write_storage(storage, start)


def _distinct_bytes(spec: TensorSpec) -> int:
    count = spec.dtype.itemsize
    for extent, stride in zip(spec.shape, spec.layout.strides, strict=True):
        count *= extent if stride else 1
    return count


def _within(spec: TensorSpec, storage: Array) -> Array:
    """The elements, if `storage` is the bytes of their span."""
    layout = spec.layout
    return spec.with_layout(layout._replace(offset=layout.offset - layout.span()[0])).view(storage)


def _copy_now(source: GCTensor, out: GCTensor | None) -> GCTensor:
    """In an empty context, where no command list, graph or check takes the work."""
    return contextvars.Context().run(copy, source, out)
