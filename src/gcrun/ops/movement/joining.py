"""Concatenation and padding: copies into parts of the output."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, Status, status_of
from gcrun.core.options import ConvertPolicy
from gcrun.core.tensor_info import TensorInfo, dense_info, info_with
from gcrun.core.variables import Variable, named
from gcrun.core.views import as_axis
from gcrun.ops.codegen.planning import plan_copy
from gcrun.ops.elementwise.base import as_number
from gcrun.ops.elementwise.casting import Cast
from gcrun.ops.elementwise.filling import Fill
from gcrun.ops.movement.reshaping import flattened
from gcrun.ops.movement.views import Movement
from gcrun.ops.operator import Operator, Output, TensorLike, call, call_by_signature, result_info
from gcrun.ops.plan import Plan, Step, renumbered
from gcrun.runtime.device import Device
from gcrun.runtime.memory import buffer_limit
from gcrun.runtime.tensor import GCTensor


def _copied_into(
    device: Device, source: TensorInfo, output: TensorInfo, corner: Sequence[int], *operands: int
) -> list[Step]:
    """The steps that put `source` into the output, from that corner on."""
    if not source.size:
        return []
    box = [slice(start, start + n) for start, n in zip(corner, source.shape, strict=True)]
    part = info_with(output.internal.with_layout(output.internal.layout.sliced(box)))
    if source.qinfo == part.qinfo:
        plan = plan_copy(device, source, part)
    else:
        plan = Cast(None, ConvertPolicy.SATURATE).plan(device, [source], part)
    return [renumbered(step, operands) for step in plan.steps]


@dataclass(frozen=True)
class Concat(Movement):
    name = "concat"

    axis: int

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        first = inputs[0]
        axis = as_axis(self.axis, first.shape, self.name)
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for number, info in enumerate(inputs, 1):
            if info.data_type is not first.data_type:
                raise GCError(
                    f"the inputs of concat must have one type, but the first is {first.data_type} "
                    f"and input {number} is {info.data_type}; convert one with ops.cast"
                )
            if len(info.shape) <= axis or info.shape != (*before, info.shape[axis], *after):
                raise GCError(
                    f"the inputs of concat may differ only along axis {axis}, but the first has "
                    f"the shape {first.shape} and input {number} has {info.shape}"
                )
        like = output if output is not None and output.data_type is first.data_type else first
        return dense_info(like, (*before, sum(info.shape[axis] for info in inputs), *after))

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        steps, corner = [], [0] * len(output.shape)
        for index, info in enumerate(inputs):
            steps += _copied_into(device, info, output, corner, index, len(inputs))
            corner[self.axis] += info.shape[self.axis]
        return Plan(steps)


def concat(xs: Iterable[TensorLike], axis: int | None = 0, *, out: Output = None) -> GCTensor:
    """The tensors joined along `axis`. None joins them flattened."""
    inputs = _listed(xs)
    if axis is None:
        inputs = [flattened(x) for x in inputs]
    return call(_concat(0 if axis is None else axis), inputs, out)


def _listed(xs: Any) -> list[Any]:
    inputs = list(xs) if np.iterable(xs) else []
    if not inputs:
        raise GCError(f"concat takes a list of one or more tensors, not {xs!r}")
    return inputs


def _concat(axis: int) -> Concat:
    return Concat(as_int(axis, "the axis of concat"))


class GCConcatenateLayer(Operator):
    """dst = the inputs joined along an axis, which counts in NumPy's order, as `ops.concat`."""

    @classmethod
    def validate(cls, inputs: Sequence[TensorInfo], dst: TensorInfo, axis: int = 0) -> Status:
        """Whether `configure` would accept such tensors and axis."""
        return status_of(lambda: result_info(_concat(axis), _listed(inputs), dst))

    def configure(self, inputs: Sequence[GCTensor], dst: GCTensor, axis: int = 0) -> None:
        """Choose the tensors. `dst` may be blank."""
        self._configure(_concat(axis), _listed(inputs), dst)


@dataclass(frozen=True)
class Pad(Movement):
    name = "pad"

    widths: tuple[tuple[int, int], ...]  # for each dimension, or one pair for all
    value: float | Variable

    def _pairs(self, source: TensorInfo) -> tuple[tuple[int, int], ...]:
        if len(self.widths) not in (1, len(source.shape)):
            raise GCError(
                f"pad needs one pair of widths for each dimension of {source.shape}, or one for "
                f"all, not {len(self.widths)} pairs"
            )
        return self.widths if len(self.widths) > 1 else self.widths * len(source.shape)

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (source,) = inputs
        extents = zip(source.shape, self._pairs(source), strict=True)
        result = dense_info(source, tuple(n + sum(pair) for n, pair in extents))
        return Fill(self.name, self.value).infer([], result)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        (source,) = inputs
        buffer_limit(device.info, output.total_size)  # or planning alone could take hours
        fill = Fill(self.name, self.value).plan(device, [], output)
        steps = [renumbered(step, [1]) for step in fill.steps if source.size < output.size]
        corner = [before for before, _ in self._pairs(source)]
        return Plan(steps + _copied_into(device, source, output, corner, 0, 1))


def pad(x: TensorLike, widths: Any, value: float = 0, *, out: Output = None) -> GCTensor:
    """`x` with a border of `value`.

    `widths` is a number, a pair (before, after) for every dimension, or such a pair for each.
    """
    return call_by_signature(Pad, (_widths(widths),), {"value": _number(value)}, [x], out)


def _widths(widths: Any) -> tuple[tuple[int, int], ...]:
    given = np.atleast_2d(np.array(widths, object))
    if given.ndim != 2 or given.shape[1] not in (1, 2):
        raise GCError(
            f"the widths of pad are a number, (before, after), or such pairs, not {widths!r}"
        )
    return tuple(
        (as_int(row[0], "a width of pad", 0), as_int(row[-1], "a width of pad", 0)) for row in given
    )


def _number(value: Any) -> Any:
    if (number := as_number(value)) is None:
        raise GCError(f"the value of pad must be a real number, not {value!r}")
    return number


class GCPadLayer(Operator):
    """dst = src with a border, as `ops.pad`."""

    @classmethod
    def validate(cls, src: TensorInfo, dst: TensorInfo, widths: Any, value: float = 0) -> Status:
        """Whether `configure` would accept such tensors and options."""
        return cls._validate(lambda: Pad(_widths(widths), _number(value)), [src], dst)

    def configure(self, src: GCTensor, dst: GCTensor, widths: Any, value: float = 0) -> None:
        """Choose the tensors and the border. `dst` may be blank."""
        number = _number(value)
        if isinstance(src, GCTensor):
            Fill(Pad.name, number).infer([], src.info)
        self._configure(Pad(_widths(widths), named("value")), [src], dst, {"value": number})
