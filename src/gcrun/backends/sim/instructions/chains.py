"""Access chains. An index outside its array is reported here, and the pointer leads nowhere."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.kinds import ARRAYS
from gcrun.backends.sim.memory import STRAY, Pointer
from gcrun.backends.sim.observer import OutOfBounds, Use
from gcrun.backends.sim.operation import Operation, Place, Run, builds
from gcrun.backends.sim.values import Value, as_signed, widened
from gcrun.backends.sim.variables import Local
from gcrun.core.dtypes import Array
from gcrun.core.sizes import ceil_div, round_up
from gcrun.spirv.opcodes import Decoration, Op, StorageClass
from gcrun.spirv.types import alignment
from gcrun.spirv.usage import ATOMICS, STORES

CHAINS = frozenset(op for op in Op if "AccessChain" in op.name and not op.name.endswith("NV"))
COHERENT = (Decoration.Coherent, Decoration.Volatile)
LOCAL_CLASSES = (
    *(StorageClass.Function, StorageClass.Private),
    *(StorageClass.Input, StorageClass.UniformConstant),
)


class Descriptors(NamedTuple):
    """A pointer to an array of blocks."""

    blocks: list[Pointer]
    name: str


class _Index(NamedTuple):
    """An index that is known only when the code runs."""

    operand: int
    length: int | None
    stride: int = 0


def is_local(operation: Operation, pointer: int) -> bool:
    return operation.context.type_of(pointer).storage_class in LOCAL_CLASSES


def stride_of(operation: Operation, pointer: int) -> int:
    """The bytes between what a pointer leads to and its neighbours."""
    context, kind = operation.context, operation.context.type_of(pointer)
    for stride in context.module.decorations[kind.result].get(Decoration.ArrayStride, ()):
        return stride
    pointee = context.values.type(kind.type)
    return round_up(pointee.size, alignment(pointee))


def _is_written(operation: Operation, pointer: int) -> bool:
    return any(
        _is_written(operation, each.result)
        if each.op in CHAINS
        else each.op in STORES or each.op in ATOMICS
        for each in operation.context.users[pointer]
    )


def _checked(
    batch: Batch, operation: Operation, index: Value, length: int | None
) -> tuple[Any, Array | None]:
    """An int if the active lanes agree on it, else an array; and the lanes where it is stray."""
    batch.use(index.undefined, operation.site, Use.INDEX)
    data = as_signed(index.data)
    if len(data) == 1:
        least = most = data.item()
    else:
        active = batch.active(data)
        least, most = int(active.min()), int(active.max())
    found = least if least == most else data.astype(np.int64)
    if length is None or 0 <= least <= most < length:
        return found, None
    return found, batch.mask.on & ((found < 0) | (found >= length))


def _report(
    batch: Batch, operation: Operation, base: Any, stray: Array, *where: Any, aims: Any = None
) -> None:
    """`where` is the index and the length."""
    if batch.listeners.out_of_bounds:
        lanes, (index, length) = np.flatnonzero(stray), where
        region = base.region if isinstance(base, Pointer) else None
        fault = OutOfBounds(
            operation.site,
            lanes,
            region.name if region else getattr(base, "name", "a variable pointer"),
            region,
            _is_written(operation, operation.instruction.result),
            np.broadcast_to(index, len(stray))[lanes],
            length,
            offsets=widened(aims, len(stray))[lanes] if region else None,
        )
        batch.tell(batch.listeners.out_of_bounds, fault)


def _check_descriptor_index(batch: Batch, operation: Operation, index: Any) -> None:
    """Some GPUs take the descriptor of a subgroup's first lane for all, unless told not to."""
    if type(index) is int or not batch.listeners.misuse:
        return
    context, result = operation.context, operation.instruction.result
    near = (result, *operation.inputs, *(each.result for each in context.users[result]))
    if not any(context.is_decorated(id_, Decoration.NonUniform) for id_ in near):
        why = "the index of a descriptor differs within a subgroup, and lacks nonuniformEXT"
        batch.misuse(batch.differs_in_subgroup(index), operation.site, why)


def _local_chain(operation: Operation, type_id: int) -> Run:
    context, members, indexes = operation.context, [], []
    is_handle = context.type_of(operation.inputs[0]).storage_class == StorageClass.UniformConstant
    for operand, id_ in enumerate(operation.inputs[1:]):
        kind = context.module.declared[type_id]
        if kind.op == Op.TypeStruct:
            members.append(operation.constant(id_))
            type_id = kind.members[members[-1]]
        else:
            type_id, length = context.kinds.parts(type_id)
            indexes.append(_Index(operand, length))

    def run(batch: Batch, base: Local, *operands: Value) -> Local:
        cells, path, valid = base.cells, base.path, base.valid
        for member in members:
            cells = cells[member]
        for operand, length, _ in indexes:
            length = length or base.length
            index, stray = _checked(batch, operation, operands[operand], length)
            if is_handle:
                _check_descriptor_index(batch, operation, index)
            if stray is not None:
                _report(batch, operation, base, stray, index, length)
                valid = ~stray if valid is None else valid & ~stray
            if type(index) is not int:
                index = np.minimum(np.maximum(index, 0), length - 1)
            elif stray is not None:
                index = 0
            path += (index,)
        # There is no zero of an image, so a stray index gets one of the array's own.
        return Local(cells, base.name, path, None if is_handle else valid)

    return run


def _descriptor(batch: Batch, operation: Operation, array: Descriptors, chosen: Value) -> Value:
    index, stray = _checked(batch, operation, chosen, len(array.blocks))
    _check_descriptor_index(batch, operation, index)
    if stray is None and type(index) is int:
        return array.blocks[index]
    addresses = np.array([each.address for each in array.blocks]).take(index, mode="clip")
    if stray is not None:
        _report(batch, operation, array, stray, index, len(array.blocks))
        addresses = addresses + stray * STRAY
    return Value(addresses.view(np.uint64))


@builds(*CHAINS)
def _chain(operation: Operation) -> Run:
    context, each = operation.context, operation.instruction
    name, module, base_type = Op(each.op).name, context.module, context.type_of(each.base)
    if "Untyped" in name:
        type_id, *operation.inputs = operation.inputs
    else:
        type_id = base_type.type
    if is_local(operation, each.base):
        return _local_chain(operation, type_id)
    ids, start, indexes = list(enumerate(operation.inputs[1:])), 0, []
    place = context.places.get(each.base, Place())
    layout, matrix, is_coherent = place.layout, place.matrix, place.is_coherent
    if "Ptr" in name:
        indexes.append(_Index(ids.pop(0)[0], None, stride_of(operation, each.base)))
    is_physical = base_type.storage_class == StorageClass.PhysicalStorageBuffer
    outer = module.declared[type_id]
    picks_block = (
        bool(ids)
        and outer.op in ARRAYS
        and base_type.storage_class in (StorageClass.Uniform, StorageClass.StorageBuffer)
        and context.is_decorated(outer.element_type, Decoration.Block, Decoration.BufferBlock)
    )
    if picks_block:
        type_id, ids = outer.element_type, ids[1:]
    for operand, id_ in ids:
        if module.declared[type_id].op == Op.TypeStruct:
            type_id, offset, layout = context.kinds.member(type_id, operation.constant(id_))
            start, is_coherent = start + offset, is_coherent or any(d in layout for d in COHERENT)
            continue
        step = context.kinds.step(type_id, layout, matrix)
        matrix = type_id if module.declared[type_id].op == Op.TypeMatrix else 0
        # A length of 0 stands for as many as the buffer holds, and None for no bounds.
        indexes.append(_Index(operand, None if is_physical else step.length or 0, step.stride))
        type_id = step.part
    context.places[each.result] = Place(layout, matrix, is_coherent)

    def run(batch: Batch, base: Any, *operands: Value) -> Value:
        if picks_block:
            base = _descriptor(batch, operation, base, operands[0])
        is_known = type(base) is Pointer
        offsets = (base.offsets if is_known else base.data.view(np.int64)) + start
        lost = None
        for operand, length, stride in indexes:
            whole = length
            if length == 0 and is_known:  # the last element may be there in part
                room = base.region.size - int(offsets.min())
                length, whole = ceil_div(room, stride), room // stride
            index, stray = _checked(
                batch, operation, operands[operand], length if is_known or length else None
            )
            offsets = offsets + index * stride
            if stray is not None:
                _report(batch, operation, base, stray, index, whole, aims=offsets)
                lost = stray if lost is None else lost | stray
        if lost is not None:
            window = 0 if is_known else base.data.view(np.int64) & -2 * STRAY
            offsets = np.where(lost, window + STRAY, offsets)
        if is_known:
            return Pointer(base.region, base.address, offsets)
        return Value(offsets.view(np.uint64), base.undefined)

    return run
