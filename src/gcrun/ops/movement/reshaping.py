"""Reshape: the same elements in the same order, in another shape."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from gcrun.core.dtypes import as_data_type
from gcrun.core.errors import GCError, Status
from gcrun.core.tensor_info import TensorInfo, as_shape, info_with
from gcrun.ops.codegen.scalars import Scope
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.operator import (
    Operation,
    Operator,
    Output,
    TensorLike,
    call,
    info_of,
    result_info,
    trace_of,
)
from gcrun.ops.plan import Plan
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor, tensor


@dataclass(frozen=True)
class Reshape(Pointwise):
    name = "reshape"

    shape: tuple[int, ...] | None  # None: the output's

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (source,) = inputs
        shape = output.shape if self.shape is None and output else self.shape
        if shape is None:
            raise GCError("the output of reshape cannot be blank: it gives the new shape")
        if math.prod(shape) != source.size:
            raise GCError(
                f"reshape must keep the number of elements, but {source.shape} has "
                f"{source.size:,} and {shape} has {math.prod(shape):,}"
            )
        return TensorInfo(shape, source.data_type, qinfo=source.qinfo)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        return values[0]

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        # As unsigned integers every bit survives, those of NaNs and subnormals too.
        bits = as_data_type(f"u{8 * output.element_size}")
        source, target = (info_with(info.internal.with_type(bits)) for info in (*inputs, output))
        return super().plan(device, [source], target)


def reshape(
    x: TensorLike, shape: int | Iterable[int], *, copy: bool = False, out: Output = None
) -> GCTensor:
    """`x` in another shape, of which one extent may be -1.

    The result shares a dense tensor's memory, at no cost, unless `copy` or `out` is given.
    """
    source = info_of(x)
    operation = Reshape(_resolved(shape, source.size))
    if copy or out is not None or not source.is_dense or trace_of([x]) is not None:
        return call(operation, [x], out)
    info = result_info(operation, [source])
    shared = x if isinstance(x, GCTensor) else tensor(x)
    view = GCTensor(info, device=shared.device)
    view.internal.attach(shared.internal.ready("the input of reshape"))
    return view


def _resolved(shape: int | Iterable[int], size: int) -> tuple[int, ...]:
    extents = list(shape) if isinstance(shape, Iterable) else [shape]
    free = [i for i, n in enumerate(extents) if isinstance(n, numbers.Integral) and n == -1]
    if len(free) > 1:
        raise GCError(f"only one extent of reshape may be -1, not those of {tuple(extents)}")
    if free:
        known = math.prod(as_shape(extents[: free[0]] + extents[free[0] + 1 :]))
        if not known or size % known:
            raise GCError(f"reshape cannot divide {size:,} elements into {tuple(extents)}")
        extents[free[0]] = size // known
    return as_shape(extents)


class PlainMovement(Operator):
    """An operator from one tensor to another, with no options."""

    _kind: ClassVar[Operation]

    @classmethod
    def validate(cls, src: TensorInfo, dst: TensorInfo) -> Status:
        """Whether `configure` would accept such tensors."""
        return cls._validate(lambda: cls._kind, [src], dst)

    def configure(self, src: GCTensor, dst: GCTensor) -> None:
        """Choose the tensors. `dst` may be blank, except in a reshape."""
        self._configure(self._kind, [src], dst)


class GCReshapeLayer(PlainMovement):
    """Copies src into a dst of another shape or padding."""

    _kind = Reshape(None)
