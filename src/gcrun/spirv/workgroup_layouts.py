"""Two ways to mend offsets and strides on workgroup memory that is not a block.

Older modules have them, and Vulkan now forbids them (VUID-StandaloneSpirv-None-10684).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from gcrun.core.sizes import round_up
from gcrun.spirv.builder import Builder
from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Capability, Decoration, Op, StorageClass
from gcrun.spirv.types import alignment

_EXPLICIT = {each for each in Capability if each.name.startswith("WorkgroupMemoryExplicitLayout")}
_FUNCTION_START = (Op.Function, Op.Label, Op.Variable, Op.Line, Op.NoLine)


def with_one_workgroup_block(module: Module) -> bytes:
    """The variables become its members, with their layouts. NVIDIA's pointers into them need those.

    The result is valid only if the module may have such a block, each variable has a layout, and
    no function but the entry point names one.
    """
    with module.reading():
        builder, values, shared = Builder(module), Evaluator(module), StorageClass.Workgroup
        old = {id_: each for id_, each in module.variables.items() if each.storage_class == shared}
        block, end, chains = builder.type(Op.TypeStruct, *map(module.pointee, old.values())), 0, []
        whole = builder.global_value(
            Op.Variable, builder.type(Op.TypePointer, shared, block), shared
        )
        builder.decorate(block, Decoration.Block)
        for index, (id_, each) in enumerate(old.items()):
            kind = values.type(module.pointee(each))
            offset = round_up(end, alignment(kind))
            builder.decorate_member(block, index, Decoration.Offset, offset)
            end = offset + kind.size
            member = builder.constant(index)
            chains.append(Instruction(Op.AccessChain, (each.result_type, id_, whole, member)))
        (entry,), code = module.all(Op.EntryPoint), list(module.code)
        start = next(at for at, each in enumerate(code) if each.result == entry.entry_point)
        at = next(at for at in range(start, len(code)) if code[at].op not in _FUNCTION_START)
        builder.code = [*code[:at], *chains, *code[at:]]
        interface = [id_ for id_ in entry.interface if id_ not in old]
        mended = builder.build(
            entry.with_operand("interface", *interface, whole) if each == entry else each
            for each in module.instructions[: module.code_start]
            if each.result not in old
        )
        return mended.assemble(mended.instructions)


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
