"""Picking slices of a tensor by a tensor of indices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, Status
from gcrun.core.tensor_info import TensorInfo, as_shape, dense_info
from gcrun.core.views import as_axis
from gcrun.ops.movement.gathering import plan_take
from gcrun.ops.movement.reshaping import flattened
from gcrun.ops.movement.views import Movement
from gcrun.ops.operator import Operator, Output, TensorLike, call
from gcrun.ops.plan import Plan
from gcrun.runtime.device import Device
from gcrun.runtime.memory import buffer_limit
from gcrun.runtime.tensor import GCTensor, as_array
from gcrun.runtime.tensor_base import TensorBase


@dataclass(frozen=True)
class Take(Movement):
    name = "take"
    takes_any_type = True

    axis: int

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        source, indices = inputs
        if indices.data_type.internal.kind != "integer":
            raise GCError(f"the indices of take must be plain integers, not {indices.data_type}")
        axis = as_axis(self.axis, source.shape, self.name)
        shape = as_shape((*source.shape[:axis], *indices.shape, *source.shape[axis + 1 :]))
        if not source.shape[axis] and 0 not in shape:
            raise GCError(f"take cannot pick from axis {axis} of {source.shape}, which is empty")
        return dense_info(source, shape)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        source, indices = inputs
        buffer_limit(device.info, output.total_size)  # or planning alone could take hours
        return plan_take(device, source, indices, output, self.axis % len(source.shape))


def take(
    x: TensorLike, indices: TensorLike, axis: int | None = 0, *, out: Output = None
) -> GCTensor:
    """The slices of `x` along `axis` that `indices` names. None takes from the flattened tensor.

    A negative index counts from the end. One that is out of range gives zeros, and
    `gcrun.testing.check` reports it.
    """
    if axis is None:
        x, axis = flattened(x), 0
    return call(_operation(axis), [x, _as_indices(indices)], out)


def _operation(axis: int) -> Take:
    return Take(as_int(axis, "the axis of take"))


def _as_indices(indices: Any) -> Any:
    """Lists and NumPy's usual 64-bit integers as S32. An index that is out of range stays so."""
    if isinstance(indices, TensorBase):
        return indices
    values = as_array(indices)
    if values.dtype.kind == "b":
        raise GCError("the indices of take must be integers; for a mask, use ops.where")
    is_wide = values.dtype.kind in "iu" and values.itemsize > 4
    if not (is_wide or (not values.size and isinstance(indices, list | tuple))):
        return values
    return np.asarray(values.astype(np.float64).clip(-(2**31), 2**31 - 1), np.int32)


class GCGather(Operator):
    """dst = the slices of src that `indices` names, as `ops.take`."""

    @classmethod
    def validate(
        cls, src: TensorInfo, indices: TensorInfo, dst: TensorInfo, *, axis: int = 0
    ) -> Status:
        """Whether `configure` would accept such tensors and axis."""
        return cls._validate(lambda: _operation(axis), [src, indices], dst)

    def configure(self, src: GCTensor, indices: GCTensor, dst: GCTensor, *, axis: int = 0) -> None:
        """Choose the tensors. `dst` may be blank."""
        self._configure(_operation(axis), [src, indices], dst)
