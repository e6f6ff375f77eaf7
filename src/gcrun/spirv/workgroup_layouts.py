"""Taking offsets and strides off workgroup memory, where they have no effect.

Only a block has an explicit layout there. Such decorations on any other variable were ignored until
Vulkan forbade them (VUID-StandaloneSpirv-None-10684), so older modules have them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from gcrun.spirv.instruction import Instruction
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Capability, Decoration, Op, StorageClass

_EXPLICIT = {each for each in Capability if each.name.startswith("WorkgroupMemoryExplicitLayout")}


def without_workgroup_layouts(module: Module) -> bytes:
    """A buffer may have the same types, so workgroup memory gets undecorated copies of them."""
    with module.reading():
        pointers = {
            each.result: each.type
            for each in module.all(Op.TypePointer)
            if each.storage_class == StorageClass.Workgroup
        }
        if any(Decoration.Block in module.decorations[each] for each in pointers.values()):
            return module.assemble(module.instructions)
        ids = itertools.count(module.bound)
        needed, copies = set(pointers.values()), {}
        for each in reversed(module.types):
            if each.result in needed and each.op in (Op.TypeStruct, Op.TypeArray):
                copies[each.result] = next(ids)
                needed.update(each.inputs)
        return module.assemble([*_rewritten(module, pointers, copies, ids)], next(ids))


def _rewritten(
    module: Module, pointers: dict[int, int], copies: dict[int, int], ids: Iterator[int]
) -> Iterator[Instruction]:
    def copy_behind(pointer: int) -> int | None:
        return copies.get(pointers.get(module.value_types[pointer], 0))

    for each in module.instructions:
        if each.op == Op.Capability and each.capability in _EXPLICIT:
            continue
        if each.op == Op.Decorate and each.target in pointers:
            continue
        if each.result in pointers:
            yield each.with_operand("type", copies.get(each.type, each.type))
        elif each.result in copies:
            yield each
            yield Instruction(each.op, tuple(copies.get(id_, id_) for id_ in each.args))
        elif each.op == Op.Load and (copy := copy_behind(each.pointer)):
            yield Instruction(Op.Load, (copy, value := next(ids), *each.args[2:]))
            yield Instruction(Op.CopyLogical, (each.result_type, each.result, value))
        elif each.op == Op.Store and (copy := copy_behind(each.pointer)):
            yield Instruction(Op.CopyLogical, (copy, value := next(ids), each.object))
            yield each.with_operand("object", value)
        else:
            yield each
