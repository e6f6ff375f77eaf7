"""Variables, access chains, loads and stores."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.instructions import chains
from gcrun.backends.sim.instructions.composites import route
from gcrun.backends.sim.kinds import Kind, refusal
from gcrun.backends.sim.memory import STRAY, Pointer
from gcrun.backends.sim.observer import Origin, Site
from gcrun.backends.sim.operation import BUILDERS, Operation, Place, Run, builds
from gcrun.backends.sim.transfers import Transfer
from gcrun.backends.sim.values import UNWRITTEN, Tree, Value, computed, leaves, mapped, rearranged
from gcrun.backends.sim.variables import Cell, Local
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Op, Scope, StorageClass

# The bits of MemoryAccess.
_VOLATILE, _ALIGNED, _AVAILABLE, _VISIBLE, _NON_PRIVATE = 1, 2, 8, 16, 32
_STORED_BOOL = np.dtype(np.uint32)


def transfer_of(operation: Operation, pointer: int, at: int, **how: bool) -> Transfer:
    """For an access through a pointer, whose memory operands start at the word `at`."""
    flags, *words = operation.instruction.args[at:] or (0,)
    alignment = words.pop(0) if flags & _ALIGNED else 1
    scope = operation.constant(words[0]) if flags & (_AVAILABLE | _VISIBLE) else None
    place = operation.context.places.get(pointer, Place())
    if place.matrix:  # glslang takes the column of a row-major matrix for a vector in one piece
        alignment = min(alignment, operation.context.kinds.of(place.matrix).dtype.itemsize)
    if scope is None and (place.is_coherent or flags & _VOLATILE):
        scope = Scope.QueueFamily
    return Transfer(operation.site, scope, bool(flags & _NON_PRIVATE), alignment=alignment, **how)


@dataclass(frozen=True)
class _Leaf:
    """Numbers of one kind in memory. `used` marks those that the code looks at, if not all."""

    kind: Kind
    parts: Array
    used: Array | None


def _leaves_in_memory(operation: Operation, pointer: int, type_id: int) -> Tree:
    kinds, place = operation.context.kinds, operation.context.places.get(pointer, Place())
    offsets = kinds.offsets(type_id, place.layout, place.matrix)
    used = _used(operation, type_id) if operation.instruction.op == Op.Load else None

    def leaf(kind: Kind, offsets: Array, used: Array) -> _Leaf:
        is_all = used.dtype != bool or used.all()
        return _Leaf(kind, np.reshape(offsets, (-1, 1)), None if is_all else used.ravel())

    return mapped(leaf, kinds.of(type_id), offsets, offsets if used is None else used)


def _used(operation: Operation, type_id: int) -> Tree:
    """The numbers of a load that its users take, or None. A swizzle loads the whole vector."""
    result = operation.instruction.result
    users = operation.context.users[result]
    if not users or any(each.op not in (Op.CompositeExtract, Op.VectorShuffle) for each in users):
        return None
    used = mapped(lambda kind: np.zeros(kind.shape, bool), operation.kind)
    for each in users:
        if each.op == Op.VectorShuffle:
            (first,) = operation.kind_of(each.vector_1).shape
            for start, source in ((0, each.vector_1), (first, each.vector_2)):
                if source == result:
                    used |= np.isin(np.arange(len(used)) + start, each.components)
        else:
            members, path = route(operation, type_id, each.indexes)
            for part in leaves(functools.reduce(tuple.__getitem__, members, used)):
                part[path] = True
    return used


def _with_origin(batch: Batch, site: Site, name: str, value: Value) -> Value:
    marks = value.undefined
    if marks is None:
        return value
    active = batch.active(marks)
    if not active.any():
        return Value(value.data)
    if (active == UNWRITTEN).any():
        mark = batch.launch.mark_of(Origin(site, "a variable that nothing wrote", name))
        marks = np.where(marks == UNWRITTEN, mark, marks)
    return Value(value.data, marks)


def loader(operation: Operation, pointer: int, type_id: int, at: int) -> Run:
    site = operation.site

    def load_cell(batch: Batch, local: Local, cell: Cell) -> Any:
        value = cell.load_part(batch.mask, local.path) if local.path else cell.load(batch.mask)
        if local.valid is not None:
            value = value.merged(local.valid, Value(np.zeros(1, value.data.dtype)))
        return value if value.undefined is None else _with_origin(batch, site, local.name, value)

    def load_local(batch: Batch, local: Local, *_: Value) -> Tree:
        if type(local.cells) is Cell:
            return load_cell(batch, local, local.cells)
        return mapped(functools.partial(load_cell, batch, local), local.cells)

    if chains.is_local(operation, pointer):
        return load_local
    transfer, tree = (
        transfer_of(operation, pointer, at),
        _leaves_in_memory(operation, pointer, type_id),
    )

    def load_leaf(batch: Batch, source: Value, leaf: _Leaf) -> Value:
        kind, parts, used = leaf.kind, leaf.parts, leaf.used
        if not len(parts) or (used is not None and not used.any()):
            return kind.filled()
        is_bool = kind.dtype.kind == "b"
        value = transfer.load(batch, source, parts, _STORED_BOOL if is_bool else kind.dtype, used)
        value = rearranged(lambda array: array.reshape(*kind.shape, -1), value)
        return Value(value.data != 0, value.undefined) if is_bool else value

    return lambda batch, source, *_: mapped(functools.partial(load_leaf, batch, source), tree)


def storer(operation: Operation, pointer: int, type_id: int, at: int = 1 << 16) -> Run:
    def store_local(batch: Batch, local: Local, tree: Tree, *_: Value) -> None:
        mask = batch.mask if local.valid is None else batch.mask.where(local.valid)
        if mask is None:
            return
        if type(local.cells) is Cell and not local.path:
            local.cells.store(mask, tree)
            return
        for cell, value in zip(leaves(local.cells), leaves(tree), strict=True):
            if local.path:
                cell.store_part(mask, local.path, value)
            else:
                cell.store(mask, value)

    if chains.is_local(operation, pointer):
        return store_local
    transfer = transfer_of(operation, pointer, at)
    found = list(leaves(_leaves_in_memory(operation, pointer, type_id)))

    def store(batch: Batch, target: Value, tree: Tree, *_: Value) -> None:
        for leaf, value in zip(found, leaves(tree), strict=True):
            flat = rearranged(lambda array: array.reshape(-1, array.shape[-1]), value)
            if leaf.kind.dtype.kind == "b":
                flat.data = flat.data.astype(_STORED_BOOL)
            transfer.store(batch, target, leaf.parts, flat)

    return store


@builds(Op.Load)
def _load(operation: Operation) -> Run:
    return loader(operation, operation.instruction.pointer, operation.instruction.result_type, 3)


@builds(Op.Store)
def _store(operation: Operation) -> Run:
    each = operation.instruction
    return storer(operation, each.pointer, operation.context.module.value_types[each.object], 2)


@builds(Op.CopyMemory)
def _copy(operation: Operation) -> Run:
    each = operation.instruction
    types = (operation.context.type_of(pointer) for pointer in (each.source, each.target))
    type_id = next(kind.type for kind in types if kind.op == Op.TypePointer)
    flags = each.args[2] if len(each.args) > 2 else 0
    second = 3 + (flags & (_ALIGNED | _AVAILABLE | _VISIBLE)).bit_count()
    load = loader(operation, each.source, type_id, second if second < len(each.args) else 2)
    store = storer(operation, each.target, type_id, 2)
    return lambda batch, target, source, *_: store(batch, target, load(batch, source))


@builds(Op.Variable)
def _variable(operation: Operation) -> Run:
    """One that belongs to an invocation."""
    module, each = operation.context.module, operation.instruction
    if each.storage_class not in (StorageClass.Function, StorageClass.Private):
        raise refusal(module, f"an OpVariable of the class {StorageClass(each.storage_class).name}")
    kinds = operation.context.kinds.of(module.pointee(each))
    name = module.names.get(each.result) or f"%{each.result}"

    @functools.cache
    def unwritten(byte: int, mark: int) -> Tree:
        return mapped(lambda kind: kind.filled(byte, mark), kinds)

    def run(batch: Batch, initial: Tree = None) -> Local:
        if initial is None:
            initial = unwritten(batch.filling, UNWRITTEN * batch.tracks)
        return Local(mapped(functools.partial(Cell, batch.mask), initial), name)

    return run


@builds(Op.ArrayLength, Op.UntypedArrayLengthKHR)
def _array_length(operation: Operation) -> Run:
    context, each = operation.context, operation.instruction
    is_typed = each.op == Op.ArrayLength
    struct = context.type_of(each.structure).type if is_typed else each.structure
    operation.inputs = [each.structure if is_typed else each.pointer]
    array, start, layout = context.kinds.member(struct, each.array_member)
    stride, dtype = context.kinds.step(array, layout, 0).stride, operation.kind.dtype

    def run(batch: Batch, block: Value) -> Value:
        if isinstance(block, Pointer):
            sizes = block.region.size - block.offsets
        else:
            sizes = np.zeros(len(block.data), np.int64)
            for region, chosen, offsets in batch.addresses.resolve(block.data):
                sizes[chosen] = (region.size if region else 0) - offsets
        return Value((np.maximum(sizes - start, 0) // stride).astype(dtype))

    return run


def _comparison(compare: Callable[[Array, Array], Array]) -> Callable[[Operation], Run]:
    return lambda operation: (
        lambda batch, a, b: computed(compare(a.data, b.data), a.undefined, b.undefined)
    )


BUILDERS[Op.PtrEqual] = _comparison(np.equal)
BUILDERS[Op.PtrNotEqual] = _comparison(np.not_equal)


@builds(Op.PtrDiff)
def _difference(operation: Operation) -> Run:
    stride, dtype = chains.stride_of(operation, operation.inputs[0]), operation.kind.dtype
    why = "pointers that are subtracted lead into different arrays"

    def run(batch: Batch, a: Value, b: Value) -> Value:
        apart = (a.data - b.data).view(np.int64)
        is_foreign = (abs(apart) >= STRAY) | (apart % stride != 0)
        batch.misuse(is_foreign & (a.marks == 0) & (b.marks == 0), operation.site, why)
        return computed((apart // stride).astype(dtype), a.undefined, b.undefined)

    return run
