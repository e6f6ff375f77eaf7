"""A reduction with the elementwise work before and after it, as one shader does them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from gcrun.backends.info import Limits
from gcrun.core.layout import Layout
from gcrun.ops.codegen.indexing import IDENTITY, IndexMap
from gcrun.ops.codegen.program import (
    MAX_AXES,
    ElementwiseProgram,
    Node,
    NoFitError,
    Part,
    Stored,
    TensorAccess,
)
from gcrun.ops.codegen.scalars import Scope

if TYPE_CHECKING:
    from gcrun.ops.reduction.base import Reduction


class Extents(NamedTuple):
    """The shape in which a shader numbers the terms. It reduces along `length`."""

    outer: int
    length: int
    inner: int


class ReductionProgram(ElementwiseProgram):
    """Computes `last`, which is `reduction` or elementwise work on it, from the `stored` nodes.

    The dimensions are taken in the order in which the largest input lies in memory.
    """

    def __init__(
        self,
        reduction: Node,
        last: Node,
        target: Stored,
        stored: Mapping[Node, Stored],
        limits: Limits,
    ) -> None:
        super().__init__([], stored, limits, may_broadcast=True)
        self.operation = operation = cast("Reduction", reduction.operation)
        source, *others = reduction.operands
        infos = [operand.info for operand in reduction.operands]
        self.before, self.after = before, after = [
            Part(info.size, Scope(self._constant, self._variable))
            for info in (source.info, reduction.info)
        ]
        self.statistic = operation.statistic(before.scope, source.info)
        self.term = "NEUTRAL"
        if before.size:
            element = self._value(before, source, IDENTITY)
            self.term = operation.term(before.scope, element, source.info)
        values = ["results[k]"] + [
            self._value(after, each, IDENTITY.broadcast_from(each.info, reduction.info.shape))
            for each in others
        ]
        result = operation.glsl(after.scope, values, infos, reduction.info)
        after.values[reduction, IDENTITY] = after.scope.let(reduction.info, result)
        value = self._value(after, last, IDENTITY)
        after.stores.append((self._access(after, target, IDENTITY, is_store=True), value))
        self._reorder(source.info.shape, operation.axes(infos))

    @property
    def part_vectors(self) -> int:
        return 3

    @property
    def free_binding(self) -> int | None:
        """The one for the states of slices, if the device has it."""
        count = len(self._bindings)
        return count if count < self.limits.max_storage_bindings else None

    @property
    def has_aligned_runs(self) -> bool:
        """Whether each run starts at a multiple of its length."""
        return self.extents.inner == 1 or self.extents.inner % self.run == 0

    def _reorder(self, shape: tuple[int, ...], axes: Sequence[int]) -> None:
        """Number the terms as `extents`, and the results in the same order."""
        steps = _steps_in_memory(self.before.loads, shape)
        by_step = sorted(range(len(shape)), key=steps.__getitem__, reverse=True)
        along = [axis for axis in by_step if axis in axes]
        least = steps[along[-1]] if along else math.inf
        outer = [axis for axis in by_step if axis not in axes and steps[axis] >= least]
        inner = [axis for axis in by_step if axis not in axes and steps[axis] < least]
        groups = (outer, axes if self.operation.needs_order else along, inner)
        self.extents = Extents(*(math.prod(shape[axis] for axis in group) for group in groups))

        order = [axis for group in groups for axis in group]
        folded = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
        for access in self.accesses:
            is_term = self.operation.keeps_shape or access in self.before.loads
            start = Layout.dense(shape if is_term else folded).permuted(order).merged()
            if start.strides not in ((), (1,)) or not self.has_aligned_runs:
                index_map = IndexMap((start,))
                for layout in access.index_map:
                    index_map = index_map.then(layout)
                self.accesses[access.number] = access._replace(index_map=index_map)
        for part in (self.before, self.after):
            part.loads = [self.accesses[each.number] for each in part.loads]
            part.stores = [(self.accesses[each.number], value) for each, value in part.stores]
        self.axes = sum(max(1, sum(len(m.shape) + 1 for m in a.index_map)) for a in self.accesses)
        if self.axes > MAX_AXES:
            raise NoFitError


def _steps_in_memory(loads: Sequence[TensorAccess], shape: tuple[int, ...]) -> list[float]:
    """How far the largest input moves along each dimension; infinitely far if it stays."""
    layout = Layout.dense(shape)
    if loads:
        largest = max(loads, key=lambda each: each.tensor.info.size * each.tensor.info.element_size)
        if len(largest.index_map) == 1:
            layout = largest.index_map[0].reshaped(shape) or layout
    pairs = zip(shape, layout.strides, strict=True)
    return [abs(stride) if stride and extent != 1 else math.inf for extent, stride in pairs]
