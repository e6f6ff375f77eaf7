"""Joining plans: reusing temporary buffers."""

from __future__ import annotations

from collections.abc import Sequence

from gcrun.ops.plan import Plan, Step, renumbered


def with_shared_scratch(steps: Sequence[Step], first: int, sizes: Sequence[int]) -> Plan:
    """A plan in which temporaries that are not in use at the same time share a buffer.

    The temporaries are the operands from `first` up, and `sizes` are their bytes.
    """
    last_use = {operand: index for index, step in enumerate(steps) for operand in step.operands}
    numbers = {operand: operand for operand in range(first)}
    buffers: list[int] = []
    idle: list[int] = []
    for index, step in enumerate(steps):
        temporaries = sorted(operand for operand in step.operands if operand >= first)
        for operand in temporaries:
            if operand in numbers:
                continue
            size = sizes[operand - first]
            if not idle:
                idle.append(len(buffers))
                buffers.append(size)
            nearest = min((abs(buffers[buffer] - size), buffer) for buffer in idle)[1]
            idle.remove(nearest)
            buffers[nearest] = max(buffers[nearest], size)
            numbers[operand] = first + nearest
        idle += [numbers[operand] - first for operand in temporaries if last_use[operand] == index]
    return Plan([renumbered(step, numbers) for step in steps], buffers)
