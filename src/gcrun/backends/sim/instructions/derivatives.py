"""Derivatives, among four invocations that are neighbours in a row or in a square."""

from __future__ import annotations

from collections.abc import Callable

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.operation import Operation, Run, builds
from gcrun.backends.sim.values import Value, at_lanes, computed, rearranged
from gcrun.spirv.opcodes import ExecutionMode, Op


def has_square_quads(operation: Operation) -> bool:
    modes = operation.context.module.all(Op.ExecutionMode)
    return any(each.mode == ExecutionMode.DerivativeGroupQuadsKHR for each in modes)


def gradients(operation: Operation) -> Callable[[Batch, Value], list[Value]]:
    """A function that gives a value's derivatives in x and in y."""
    is_square, is_coarse = (
        has_square_quads(operation),
        "Coarse" in Op(operation.instruction.op).name,
    )

    def find(batch: Batch, value: Value) -> list[Value]:
        lanes, found = batch.lanes, []
        steps = (1, lanes.local_size[0] if is_square else 2)
        places = lanes.local_id[:2] % 2 if is_square else (lanes.local % 2, lanes.local // 2 % 2)
        corner = lanes.index - places[0] * steps[0] - places[1] * steps[1]
        for step, place in zip(steps, places, strict=True):
            first = corner if is_coarse else lanes.index - place * step
            a, b = (
                rearranged(lambda v, at=at: at_lanes(v, at), value) for at in (first, first + step)
            )
            is_missing = ~(batch.mask.on[first] & batch.mask.on[first + step])
            difference = computed(b.data - a.data, a.undefined, b.undefined)
            why = "a derivative with an inactive neighbour"
            found.append(batch.marked(difference, is_missing, operation.site, why))
        return found

    return find


@builds(*range(Op.DPdx, Op.FwidthCoarse + 1))
def _derivative(operation: Operation) -> Run:
    name, find = Op(operation.instruction.op).name, gradients(operation)

    def run(batch: Batch, value: Value) -> Value:
        x, y = find(batch, value)
        if name.startswith("Fwidth"):
            return computed(abs(x.data) + abs(y.data), x.undefined, y.undefined)
        return x if name.startswith("DPdx") else y

    return run
