"""Reshape: the same elements in the same order, in another shape."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gcrun.core.errors import GCError
from gcrun.core.layout import NO_PADDING, Layout
from gcrun.core.tensor_info import TensorInfo, as_shape, dense_info
from gcrun.ops.codegen.planning import plan_copy
from gcrun.ops.codegen.scalars import Scope
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.elementwise.layers import OneInputOperator
from gcrun.ops.operator import (
    Output,
    TensorLike,
    call,
    info_of,
    result_info,
    trace_of,
)
from gcrun.ops.plan import Plan
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor, as_array, tensor, view_of
from gcrun.runtime.tensor_base import TensorBase


@dataclass(frozen=True)
class Reshape(Pointwise):
    name = "reshape"
    takes_any_type = True

    shape: tuple[int, ...] | None  # None: the output's
    is_view: bool = False  # in a graph: whether a kernel's writes to one show in the other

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
        return dense_info(source, shape)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        return values[0]

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        return plan_copy(device, inputs[0], output)


def reshape(
    x: TensorLike, shape: int | Iterable[int], *, copy: bool = False, out: Output = None
) -> GCTensor:
    """`x` in another shape, of which one extent may be -1.

    The result is a view wherever NumPy's is, unless `x` has padding or `copy` or `out` is given.
    """
    source = info_of(x)
    shape, spec = _resolved(shape, source.size), source.internal
    operation = Reshape(shape)
    if trace_of([x]) is not None:
        operation = Reshape(shape, is_view=not copy)
    elif not copy and out is None and source.padding == NO_PADDING:
        result_info(operation, [source])
        layout = (
            Layout.dense(shape) if spec.is_dense or not spec.size else spec.layout.reshaped(shape)
        )
        if layout is not None:
            return view_of(
                x if isinstance(x, GCTensor) else tensor(x), layout, "the input of reshape"
            )
    return call(operation, [x], out)


def flattened(x: TensorLike) -> TensorLike:
    """In one dimension. An array stays one, so that it goes to the device of the other operands."""
    return reshape(x, -1) if isinstance(x, TensorBase) else as_array(x).ravel()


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


class GCReshapeLayer(OneInputOperator):
    """Copies src into a dst of another shape or padding."""

    _kind = Reshape(None)
