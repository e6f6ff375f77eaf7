"""Putting values together, taking them apart, and choosing among them."""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.instructions.conversions import recut
from gcrun.backends.sim.observer import Origin, Use
from gcrun.backends.sim.operation import Operation, Run, builds
from gcrun.backends.sim.values import (
    Path,
    Tree,
    Value,
    as_unsigned,
    computed,
    concatenated,
    mapped,
    merged,
    part_of,
    rearranged,
    stacked,
    widened,
    with_part,
)
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Op

_NO_COMPONENT = 0xFFFFFFFF


def route(operation: Operation, type_id: int, indexes: Sequence[int]) -> tuple[list[int], Path]:
    """Literal indexes as the members to take in a tree, and the path into what is then left."""
    context, members, path = operation.context, [], []
    for index in indexes:
        kind = context.module.declared[type_id]
        if kind.op == Op.TypeStruct:
            members.append(index)
            type_id = kind.members[index]
        else:
            path.append(index)
            type_id = context.kinds.parts(type_id)[0]
    return members, tuple(path)


def _replaced(tree: Tree, members: Sequence[int], path: Path, part: Tree) -> Tree:
    if members:
        at = members[0]
        return (*tree[:at], _replaced(tree[at], members[1:], path, part), *tree[at + 1 :])
    if not path:
        return part

    def insert(whole: Array, new: Array) -> Array:
        return with_part(whole, path, new, None, in_place=False)

    return mapped(functools.partial(rearranged, insert), tree, part)


@builds(Op.CompositeExtract)
def _extract(operation: Operation) -> Run:
    each = operation.instruction
    type_id = operation.context.module.value_types[each.composite]
    members, path = route(operation, type_id, each.indexes)

    def part(value: Value) -> Value:
        return Value(value.data[path], None if value.undefined is None else value.undefined[path])

    def run(batch: Batch, tree: Tree) -> Tree:
        for member in members:
            tree = tree[member]
        return mapped(part, tree) if path else tree

    return run


@builds(Op.CompositeInsert)
def _insert(operation: Operation) -> Run:
    each = operation.instruction
    members, path = route(operation, each.result_type, each.indexes)
    return lambda batch, part, tree: _replaced(tree, members, path, part)


@builds(
    *(Op.CompositeConstruct, Op.ConstantComposite, Op.SpecConstantComposite),
    *(Op.CompositeConstructReplicateEXT, Op.ConstantCompositeReplicateEXT),
    Op.SpecConstantCompositeReplicateEXT,
)
def _construct(operation: Operation) -> Run:
    context, each = operation.context, operation.instruction
    op = context.module.declared[each.result_type].op
    is_filled = "Replicate" in Op(each.op).name or op == Op.TypeCooperativeMatrixKHR
    if op == Op.TypeStruct:
        copies = len(operation.kind) if is_filled else 1
        return lambda batch, *parts: parts * copies
    length = context.kinds.parts(each.result_type)[1] or 0

    def join(*arrays: Array) -> Array:
        if is_filled:
            return arrays[0][None].repeat(length, 0)
        if op in (Op.TypeVector, Op.TypeVectorIdEXT):
            return concatenated(*[each[None] if each.ndim == 1 else each for each in arrays])
        return stacked(*arrays)

    return lambda batch, *parts: mapped(functools.partial(rearranged, join), *parts)


@builds(Op.VectorShuffle)
def _shuffle(operation: Operation) -> Run:
    components = np.array(operation.instruction.components)
    is_missing = components == _NO_COMPONENT
    components[is_missing] = 0
    needs_both = components.max() >= operation.kind_of(operation.inputs[0]).shape[0]
    has_missing, why = is_missing.any(), "a component that a shuffle leaves out"

    def run(batch: Batch, a: Value, b: Value) -> Value:
        both = rearranged(concatenated, a, b) if needs_both else a
        value = rearranged(lambda array: array.take(components, 0), both)
        return (
            batch.marked(value, is_missing[:, None], operation.site, why) if has_missing else value
        )

    return run


@builds(Op.VectorExtractDynamic, Op.VectorInsertDynamic)
def _dynamic_component(operation: Operation) -> Run:
    (count,) = operation.kind_of(operation.inputs[0]).shape
    why = "a component that the vector does not have"

    def run(batch: Batch, vector: Value, *operands: Value) -> Value:
        index = as_unsigned(operands[-1].data)
        batch.use(operands[-1].undefined, operation.site, Use.INDEX)
        if len(operands) == 1:
            path = (widened(np.minimum(index, count - 1), batch.lanes.count),)
            value = rearranged(lambda array: part_of(array, path), vector)
        else:
            value = operands[0].merged(np.arange(count)[:, None] == index, vector)
        return batch.marked(value, index >= count, operation.site, why)

    return run


@builds(Op.Transpose)
def _transpose(operation: Operation) -> Run:
    return lambda batch, matrix: rearranged(lambda array: array.swapaxes(0, 1), matrix)


@builds(Op.Select)
def _select(operation: Operation) -> Run:
    def run(batch: Batch, condition: Value, a: Tree, b: Tree) -> Tree:
        if condition.data.size == 1:
            chosen = a if condition.data[0] else b
        else:
            chosen = merged(condition.data, a, b)
        if condition.undefined is None:
            return chosen
        return mapped(lambda v: computed(v.data, v.undefined, condition.undefined), chosen)

    return run


@builds(Op.CopyObject, Op.CopyLogical, Op.ExpectKHR, Op.ArithmeticFenceEXT)
def _copy(operation: Operation) -> Run:
    places, source = operation.context.places, operation.inputs[0]
    if source in places:
        places[operation.instruction.result] = places[source]
    return lambda batch, value, *_: value


@builds(Op.ConstantNull)
def _null(operation: Operation) -> Run:
    zeros = mapped(lambda kind: kind.filled(), operation.kind)
    return lambda batch: zeros


@builds(Op.Undef)
def _undefined(operation: Operation) -> Run:
    # glslang returns one from a function whose code runs off its end.
    users = operation.context.users[operation.instruction.result]
    is_returned = bool(users) and all(each.op == Op.ReturnValue for each in users)
    why = "the result of a function that ends with no return" if is_returned else "an OpUndef"

    def run(batch: Batch) -> Any:
        mark = batch.launch.mark_of(Origin(operation.site, why)) if batch.tracks else 0
        return mapped(lambda kind: kind.filled(batch.filling, mark), operation.kind)

    return run


@builds(Op.ReadClockKHR)
def _clock(operation: Operation) -> Run:
    kind = operation.kind

    def run(batch: Batch, scope: Value) -> Value:
        batch.launch.changes += 1  # so a loop that waits for a time is not taken for stuck
        now = np.array([time.monotonic_ns()], np.uint64)
        return Value(recut(now, kind.dtype).reshape(*kind.shape, 1))

    return run


@builds(Op.AssumeTrueKHR)
def _assume(operation: Operation) -> Run:
    why = "a condition that the code assumes is false"
    return lambda batch, condition: batch.misuse(~condition.data, operation.site, why)
