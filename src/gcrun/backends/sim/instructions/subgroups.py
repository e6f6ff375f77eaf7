"""Subgroup operations, among the lanes that are active together."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.instructions.derivatives import has_square_quads
from gcrun.backends.sim.instructions.formulas import conformed
from gcrun.backends.sim.instructions.glsl450 import highest_bit
from gcrun.backends.sim.kinds import refusal
from gcrun.backends.sim.operation import Builder, Operation, Run, builds
from gcrun.backends.sim.values import (
    Value,
    any_part,
    as_signed,
    as_unsigned,
    at_lanes,
    computed,
    part_of,
    rearranged,
    widened,
)
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Op

_REDUCE, _INCLUSIVE, _EXCLUSIVE, _CLUSTERED = range(4)  # GroupOperation
_WORD_STARTS = np.arange(0, 128, 32)[:, None]


def bits_below(count: Any) -> Array:
    """A ballot, of shape (4, lanes), whose lowest `count` bits are set."""
    bits: Array = ((1 << np.clip(count - _WORD_STARTS, 0, 32)) - 1).astype(np.uint32)
    return bits


def _in_subgroups(*ops: int) -> Callable[[Builder], Builder]:
    """Registers a builder whose function does not get the scope, which is always the subgroup."""

    def register(builder: Builder) -> Builder:
        def build(operation: Operation) -> Run:
            name = Op(operation.instruction.op).name
            if "Quad" in name and has_square_quads(operation):
                raise refusal(operation.context.module, f"Op{name} with DerivativeGroupQuadsKHR")
            if hasattr(operation.instruction, "execution"):
                operation.inputs = operation.inputs[1:]
            return builder(operation)

        return builds(*ops)(build)

    return register


def _combined(batch: Batch, combine: np.ufunc, array: Array, identity: Any, *how: int) -> Array:
    """Over the active lanes. `how` is a GroupOperation, and then the size of a cluster."""
    lanes, (mode, *cluster) = batch.lanes, how or (_REDUCE,)
    identity = np.array(identity, array.dtype)
    array = np.where(batch.mask.on, array, identity)
    if mode in (_REDUCE, _CLUSTERED):
        is_first = lanes.in_subgroup % (cluster[0] if cluster else lanes.subgroup_size) == 0
        totals: Array = combine.reduceat(array, np.flatnonzero(is_first), -1, array.dtype)
        return at_lanes(totals, np.cumsum(is_first) - 1)
    for power in range((min(lanes.subgroup_size, lanes.group_size) - 1).bit_length()):
        earlier = np.roll(array, 1 << power, -1)
        array = np.where(lanes.in_subgroup >> power > 0, combine(earlier, array), array)
    if mode == _EXCLUSIVE:
        return np.where(lanes.in_subgroup > 0, np.roll(array, 1, -1), identity)
    return array


def _spread(batch: Batch, marks: Array | None, *how: int) -> Array | None:
    return None if marks is None else _combined(batch, np.maximum, marks, 0, *how)


def _extreme(dtype: np.dtype[Any], sign: int) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min
    return sign * np.inf


_ARITHMETIC: dict[str, tuple[np.ufunc, Callable[[np.dtype[Any]], Any]]] = {
    "Add": (np.add, lambda dtype: 0),
    "Mul": (np.multiply, lambda dtype: 1),
    "Min": (np.fmin, lambda dtype: _extreme(dtype, 1)),
    "Max": (np.fmax, lambda dtype: _extreme(dtype, -1)),
    "And": (np.bitwise_and, lambda dtype: ~np.zeros((), dtype)),
    "Or": (np.bitwise_or, lambda dtype: 0),
    "Xor": (np.bitwise_xor, lambda dtype: 0),
}


@_in_subgroups(*range(Op.GroupNonUniformIAdd, Op.GroupNonUniformLogicalXor + 1))
def _arithmetic(operation: Operation) -> Run:
    each, site, dtype = operation.instruction, operation.site, operation.kind.dtype
    name = Op(each.op).name.removeprefix("GroupNonUniform")
    combine, identity = next(row for end, row in _ARITHMETIC.items() if name.endswith(end))
    view = as_signed if name[0] == "S" else as_unsigned if name[0] == "U" else np.asarray
    if each.operation > _CLUSTERED:
        raise refusal(operation.context.module, f"a partitioned Op{Op(each.op).name}")
    cluster = [operation.constant(each) for each in operation.inputs[1:]]
    how = (each.operation, *(max(size, 1) for size in cluster))

    def run(batch: Batch, value: Value, *_: Value) -> Value:
        array = view(value.data)
        data = _combined(batch, combine, array, identity(array.dtype), *how)
        result = computed(conformed(data, dtype), _spread(batch, value.undefined, *how))
        if name in ("FMin", "FMax") and batch.tracks and np.isnan(array).any():
            only_nans = _combined(batch, np.logical_and, np.isnan(array), True, *how)
            only_nans &= _combined(batch, np.logical_or, np.isnan(array), False, *how)
            result = batch.marked(result, only_nans, site, "the least or greatest of only NaNs")
        return _in_clusters(batch, operation, result, *cluster)

    return run


def _in_clusters(batch: Batch, operation: Operation, value: Value, size: int = 1) -> Value:
    if size.bit_count() != 1:
        batch.misuse(np.array([True]), operation.site, "the size of a cluster is no power of two")
    is_large = np.array([size > batch.lanes.subgroup_size])
    return batch.marked(value, is_large, operation.site, "a cluster larger than the subgroup")


@_in_subgroups(Op.GroupNonUniformElect)
def _elect(operation: Operation) -> Run:
    return lambda batch: Value(batch.first_active() == batch.lanes.index)


@_in_subgroups(
    *(Op.GroupNonUniformAll, Op.SubgroupAllKHR, Op.GroupNonUniformQuadAllKHR),
    *(Op.GroupNonUniformAny, Op.SubgroupAnyKHR, Op.GroupNonUniformQuadAnyKHR),
    *(Op.GroupNonUniformAllEqual, Op.SubgroupAllEqualKHR),
)
def _vote(operation: Operation) -> Run:
    name = Op(operation.instruction.op).name
    is_all, how = "All" in name, (_CLUSTERED, 4) if "Quad" in name else ()

    def run(batch: Batch, value: Value) -> Value:
        votes = value.data
        if "Equal" in name:
            same = votes == at_lanes(votes, batch.first_active())
            votes = same.reshape(-1, same.shape[-1]).all(0)
        data = _combined(batch, np.logical_and if is_all else np.logical_or, votes, is_all, *how)
        return computed(data, _spread(batch, any_part(value), *how))

    return run


@_in_subgroups(Op.GroupNonUniformBroadcastFirst, Op.SubgroupFirstInvocationKHR)
def _first(operation: Operation) -> Run:
    return lambda batch, v: rearranged(lambda array: at_lanes(array, batch.first_active()), v)


# From a lane's own number, the operand and the size of a cluster to the lane that is read.
_SOURCES: dict[int, Callable[[Array, Array, int], Any]] = {
    Op.GroupNonUniformBroadcast: lambda own, index, size: index,
    Op.SubgroupReadInvocationKHR: lambda own, index, size: index,
    Op.GroupNonUniformShuffle: lambda own, index, size: index,
    Op.GroupNonUniformShuffleXor: lambda own, mask, size: own ^ mask,
    Op.GroupNonUniformShuffleUp: lambda own, delta, size: own - delta,
    Op.GroupNonUniformShuffleDown: lambda own, delta, size: own + delta,
    Op.GroupNonUniformQuadBroadcast: lambda own, at, size: np.where(at < 4, own & ~3 | at, -1),
    Op.GroupNonUniformQuadSwap: lambda own, direction, size: own ^ direction + 1,
    Op.GroupNonUniformRotateKHR: lambda own, delta, size: own & -size | (own + delta) % size,
}
_UNIFORM_OPERAND = (
    *(Op.GroupNonUniformBroadcast, Op.SubgroupReadInvocationKHR),
    Op.GroupNonUniformRotateKHR,
)


@_in_subgroups(*_SOURCES)
def _shuffle(operation: Operation) -> Run:
    op, site = operation.instruction.op, operation.site
    cluster = [operation.constant(each) for each in operation.inputs[2:]]

    def run(batch: Batch, value: Value, operand: Value, *_: Value) -> Value:
        lanes, number = batch.lanes, as_unsigned(operand.data).astype(np.int64)
        own, size = lanes.in_subgroup, lanes.subgroup_size
        wanted = _SOURCES[op](own, number, max(cluster[0], 1) if cluster else size)
        is_outside = (wanted < 0) | (wanted >= size)
        exists = ~is_outside & (lanes.local - own + wanted < lanes.group_size)
        source = np.where(exists, lanes.index - own + wanted, lanes.index)
        result = rearranged(lambda array: at_lanes(array, source), value)
        if not batch.tracks:
            return result
        result = computed(result.data, result.undefined, operand.undefined)
        result = batch.marked(result, is_outside, site, "a shuffle from outside the subgroup")
        is_inactive = ~(exists & batch.mask.on[source])
        result = batch.marked(result, is_inactive, site, "a shuffle from an inactive invocation")
        if op in _UNIFORM_OPERAND:
            why = "a broadcast or rotation whose operand differs within the subgroup"
            result = batch.marked(result, batch.differs_in_subgroup(number), site, why)
        if op == Op.GroupNonUniformQuadBroadcast and batch.tracks:
            least, most = (
                _combined(batch, combine, number, _extreme(number.dtype, sign), _CLUSTERED, 4)
                for combine, sign in ((np.minimum, 1), (np.maximum, -1))
            )
            why = "a broadcast whose operand differs within the quad"
            result = batch.marked(result, least != most, site, why)
        return _in_clusters(batch, operation, result, *cluster)

    return run


@_in_subgroups(Op.GroupNonUniformBallot, Op.SubgroupBallotKHR)
def _ballot(operation: Operation) -> Run:
    def run(batch: Batch, vote: Value) -> Value:
        own = batch.lanes.in_subgroup
        bits = (bits_below(own + 1) ^ bits_below(own)) * vote.data
        return computed(_combined(batch, np.bitwise_or, bits, 0), _spread(batch, vote.undefined))

    return run


@_in_subgroups(Op.GroupNonUniformInverseBallot, Op.GroupNonUniformBallotBitExtract)
def _ballot_bit(operation: Operation) -> Run:
    def run(batch: Batch, ballot: Value, chosen: Value | None = None) -> Value:
        lanes, site = batch.lanes, operation.site
        index = as_unsigned(chosen.data).astype(np.int64) if chosen else lanes.in_subgroup
        path = (widened(index // 32 % 4, lanes.count),)
        word = rearranged(lambda array: part_of(array, path), ballot)
        bit = word.data >> index % 32 & 1 != 0
        value = computed(bit, word.undefined, chosen.undefined if chosen else None)
        if chosen:
            why = "a bit of a ballot beyond the subgroup"
            return batch.marked(value, index >= lanes.subgroup_size, site, why)
        why = "the inverse of a ballot that differs within the subgroup"
        return batch.marked(value, batch.differs_in_subgroup(ballot.data), site, why)

    return run


@_in_subgroups(
    Op.GroupNonUniformBallotBitCount,
    *(Op.GroupNonUniformBallotFindLSB, Op.GroupNonUniformBallotFindMSB),
)
def _ballot_bits(operation: Operation) -> Run:
    each, dtype = operation.instruction, operation.kind.dtype
    mode = each.operation if each.op == Op.GroupNonUniformBallotBitCount else None

    def run(batch: Batch, ballot: Value) -> Value:
        end: Any = batch.lanes.subgroup_size
        if mode in (_INCLUSIVE, _EXCLUSIVE):
            end = batch.lanes.in_subgroup + (mode == _INCLUSIVE)
        counted = bits_below(end)
        bits: Array = as_unsigned(ballot.data) & counted
        marks = None if ballot.undefined is None else (ballot.undefined * (counted != 0)).max(0)
        if mode is not None:
            return computed(np.bitwise_count(bits).sum(0).astype(dtype), marks)
        if each.op == Op.GroupNonUniformBallotFindMSB:
            found = np.where(bits != 0, highest_bit(bits) + _WORD_STARTS, -1).max(0)
        else:
            places = np.where(bits != 0, highest_bit(bits & -bits) + _WORD_STARTS, -1)
            found = as_signed(as_unsigned(places).min(0))
        why = "the first or last bit of an empty ballot"
        return batch.marked(computed(found.astype(dtype), marks), found < 0, operation.site, why)

    return run
