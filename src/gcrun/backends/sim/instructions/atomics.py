"""Atomic operations, and barriers. Lanes that share a word take their turns in rising order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.observer import Barrier, Use
from gcrun.backends.sim.operation import Operation, Run, builds
from gcrun.backends.sim.transfers import (
    Target,
    Transfer,
    gathered,
    marks_at,
    of_lanes,
    only,
    placed,
    set_marks,
)
from gcrun.backends.sim.values import Value, as_signed, as_unsigned, computed, widened
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Op, StorageClass

_ONE_PART = np.zeros((1, 1), np.int64)
_FEW = 24  # lanes on one word; more are served word by word, and fewer turn by turn
_COMBINE: dict[int, np.ufunc] = {
    **dict.fromkeys((Op.AtomicIAdd, Op.AtomicIIncrement, Op.AtomicFAddEXT), np.add),
    **dict.fromkeys((Op.AtomicISub, Op.AtomicIDecrement), np.subtract),
    **dict.fromkeys((Op.AtomicSMin, Op.AtomicUMin, Op.AtomicFMinEXT), np.fmin),
    **dict.fromkeys((Op.AtomicSMax, Op.AtomicUMax, Op.AtomicFMaxEXT), np.fmax),
    Op.AtomicAnd: np.bitwise_and,
    Op.AtomicOr: np.bitwise_or,
    Op.AtomicXor: np.bitwise_xor,
}
_VIEWS: dict[int, Callable[[Array], Array]] = {
    **dict.fromkeys((Op.AtomicSMin, Op.AtomicSMax), as_signed),
    **dict.fromkeys((Op.AtomicUMin, Op.AtomicUMax), as_unsigned),
}
_REPLACING = (Op.AtomicStore, Op.AtomicExchange)


def _one_turn(op: int, old: Array, values: Array, expected: Array) -> Any:
    if op == Op.AtomicCompareExchange:
        return np.where(old == expected, values, old)
    return values if op in _REPLACING else _COMBINE[op](old, values)


def _all_turns(op: int, first: Array, values: Array, expected: Array) -> Array:
    """What one word holds before each lane's turn, and after the last."""
    states = np.concatenate([first, values])
    if op in _COMBINE:
        return _COMBINE[op].accumulate(states, dtype=states.dtype)
    if op in _REPLACING:
        return states
    held = first.tolist()
    for value, wanted in zip(values.tolist(), expected.tolist(), strict=True):
        held.append(value if held[-1] == wanted else held[-1])
    return np.array(held, states.dtype)


def _apply(op: int, words: Array, indexes: Array, values: Array, expected: Array) -> Array:
    """Change the words, and return what each lane found."""
    order = np.argsort(indexes, kind="stable")
    starts = np.flatnonzero(np.diff(indexes[order], prepend=-1))
    counts = np.diff(starts, append=len(order))
    found = np.empty(len(indexes), words.dtype)
    for start, count in zip(starts[counts > _FEW], counts[counts > _FEW], strict=True):
        lanes = order[start : start + count]
        at = indexes[lanes[0]]
        states = _all_turns(op, words[at : at + 1], values[lanes], expected[lanes])
        found[lanes], words[at] = states[:-1], states[-1]
    starts, counts = starts[counts <= _FEW], counts[counts <= _FEW]
    for turn in range(counts.max(initial=0)):
        lanes = order[starts[counts > turn] + turn]
        found[lanes] = old = words[indexes[lanes]]
        words[indexes[lanes]] = _one_turn(op, old, values[lanes], expected[lanes])
    return found


def _defines(op: int, values: Array) -> Any:
    """Where the result does not need the old contents. An And clears bytes to pack others in."""
    if op == Op.AtomicAnd:
        return (np.ascontiguousarray(values).view(np.uint8).reshape(len(values), -1) == 0).any(1)
    return op in _REPLACING


def _passed_on(indexes: Array, stored: Array, before: Array | None) -> tuple[Any, Array]:
    """The marks that lanes find and leave, since any of those that share a word may come first."""
    words, which = np.unique(indexes, return_inverse=True)
    of_word = np.zeros(len(words), stored.dtype)
    np.maximum.at(of_word, which, stored)
    is_shared = np.bincount(which)[which] > 1
    return computed(stored, before, of_word[which] * is_shared).undefined, of_word[which]


@builds(*_COMBINE, *_REPLACING, Op.AtomicLoad, Op.AtomicCompareExchange)
def _atomic(operation: Operation) -> Run:
    each, site, op = operation.instruction, operation.site, operation.instruction.op
    is_image = operation.context.type_of(each.pointer).storage_class == StorageClass.Image
    transfer = Transfer(site, operation.constant(each.memory), is_image=is_image)
    compares, writes = op == Op.AtomicCompareExchange, op != Op.AtomicLoad
    semantics = operation.constant(each.equal if compares else each.semantics)
    dtype = (operation.kind_of(each.value) if op == Op.AtomicStore else operation.kind).dtype
    size, view = dtype.itemsize, _VIEWS.get(op, lambda array: array)
    is_seen = bool(operation.context.users[each.result])
    operation.inputs = [each.pointer, *operation.inputs[3 + compares :]]

    def announce(batch: Batch, target: Target, succeeds: Array | None) -> None:
        what = {"is_atomic": True, "reads": op != Op.AtomicStore}
        done = target if succeeds is None else only(target, succeeds)
        transfer.announce(batch, done, size, writes=writes, semantics=semantics, **what)
        if succeeds is not None:
            failed, unequal = only(target, ~succeeds), operation.constant(each.unequal)
            transfer.announce(batch, failed, size, writes=False, semantics=unequal, **what)

    def perform(batch: Batch, target: Target, operands: list[Value]) -> Value:
        region, lanes, offsets = target
        offsets = widened(offsets, len(lanes))[0]
        words, indexes = region.numbers(dtype), offsets // size
        before, marks = words[indexes], marks_at(batch, site, region, offsets, size)
        found, succeeds = before, None
        if writes:
            values, expected = (widened(v.data, len(lanes)) for v in (operands[0], operands[-1]))
            found = _apply(op, view(words), indexes, view(values), view(expected)).view(dtype)
            succeeds = found == expected if compares else None
            batch.launch.changes += words[indexes].tobytes() != before.tobytes()
            kept = None if marks is None else np.where(_defines(op, values), 0, marks)
            given = [each.undefined for each in operands]
            if succeeds is not None and given[0] is not None:  # else the value is not stored
                given[0] = given[0] * succeeds
            stored = computed(values, kept, *given).undefined
            if stored is not None and not region.memory.is_shared:
                batch.report(stored, lanes, site, Use.STORE, region, offsets + region.start)
            elif stored is not None:
                marks, stored = _passed_on(indexes, widened(stored, len(lanes)), marks)
            set_marks(region, offsets, size, stored)
        if batch.listeners.access:
            announce(batch, target, succeeds)
        return Value(found, marks)

    def run(batch: Batch, pointer: Value, *operands: Value) -> Value:
        batch.polls += is_seen
        operands = operands or (Value(np.ones(1, dtype)),)
        results = []
        for target in transfer.targets(batch, pointer, _ONE_PART, writes=writes):
            valid = transfer.inside(batch, target, size, writes=writes)
            target = placed(batch, target if valid is None else only(target, valid[0]), None)
            if len(target.lanes):
                own = [of_lanes(batch, operand, target.lanes) for operand in operands]
                results.append((target.lanes, perform(batch, target, own)))
        return gathered(batch, results, (), dtype)

    return run


@builds(Op.ControlBarrier, Op.MemoryBarrier)
def _barrier(operation: Operation) -> Run:
    *executions, memory, semantics = map(operation.constant, operation.inputs)
    execution = executions[0] if executions else None

    def run(batch: Batch, *_: Value) -> None:
        if batch.listeners.barrier:
            event = Barrier(operation.site, batch.mask, execution, memory, semantics, batch.ended)
            batch.tell(batch.listeners.barrier, event)

    return run
