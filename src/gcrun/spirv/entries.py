"""Cutting a module down to one of its entry points."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterator

from gcrun.core.errors import GCError, did_you_mean
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Decoration, ExecutionModel, Op, StorageClass
from gcrun.spirv.usage import Usage

_OF_AN_ENTRY = (Op.ExecutionMode, Op.ExecutionModeId)
_PASSED = (
    *(StorageClass.UniformConstant, StorageClass.Uniform),
    *(StorageClass.StorageBuffer, StorageClass.PushConstant),
)


def choose(names: Collection[str], wanted: str | None, shader: str) -> str:
    """The name that is wanted among those of a shader's entry points, or else the only one."""
    listed = ", ".join(names)
    if wanted is None and len(names) > 1:
        raise GCError(
            f"{shader} has several entry points: {listed}. "
            "Choose one with entry_point=, or --entry-point on the command line"
        )
    if wanted is not None and wanted not in names:
        hint = did_you_mean(wanted, names)
        raise GCError(f"{shader} has no entry point {wanted!r}, only {listed}.{hint}")
    return next(iter(names)) if wanted is None else wanted


def with_one_entry(data: bytes, shader: str, wanted: str | None) -> bytes:
    """SPIR-V with one compute entry point, and none of the others' functions.

    Their descriptors and push constants stay, so that a caller may pass the same to each.
    """
    module = Module(data, shader)
    with module.reading():
        entries = module.all(Op.EntryPoint)
        compute = {e.name: e for e in entries if e.execution_model == ExecutionModel.GLCompute}
        if not compute:
            raise GCError(f"{shader} is not a compute shader")
        entry = compute[choose(compute, wanted, shader)]
        if len(entries) == 1:
            return data
        module = with_unused_apart(Module(module.assemble(_needed_by(entry, module)), shader))
        return module.assemble(module.instructions)


def with_unused_apart(module: Module) -> Module:
    """Each descriptor that the code never uses gets a binding that no other has.

    It belongs to another entry point, so it is no alias of a block at the same binding.
    """
    used, places = Usage(module).used, {}
    for id_ in module.variables:
        if binding := (decorations := module.decorations[id_]).get(Decoration.Binding):
            places[id_] = (decorations.get(Decoration.DescriptorSet, (0,)), *binding)
    counts = Counter(places.values())
    numbers = {binding for _, binding in counts}
    free = (number for number in itertools.count() if number not in numbers)
    moved = {id_: next(free) for id_, at in places.items() if counts[at] > 1 and id_ not in used}
    instructions = (
        Instruction(Op.Decorate, (each.target, Decoration.Binding, moved[each.target]))
        if each.op == Op.Decorate and each.decoration == Decoration.Binding and each.target in moved
        else each
        for each in module.instructions
    )
    return Module(module.assemble(instructions), module.name)


def _reachable_code(module: Module, entry: int) -> list[Instruction]:
    functions: dict[int, list[Instruction]] = {}
    for each in module.code:
        if each.op == Op.Function:
            body = functions[each.result] = []
        body.append(each)
    reached, waiting = {entry}, [entry]
    while waiting:
        named = {id_ for each in functions[waiting.pop()] for id_ in each.inputs}
        called = (named & functions.keys()) - reached
        reached |= called
        waiting += called
    return [each for id_, body in functions.items() if id_ in reached for each in body]


def _needed_by(entry: Instruction, module: Module) -> Iterator[Instruction]:
    """Debug information goes too, since it refers to every function and variable."""
    debug_sets = {each.result for each in module.all(Op.ExtInstImport) if "DebugInfo" in each.name}
    notes = module.all(Op.ExtInst, Op.ExtInstWithForwardRefsKHR)
    dropped = {each.result for each in notes if each.set in debug_sets}
    code = [e for e in _reachable_code(module, entry.entry_point) if e.result not in dropped]
    used = {id_ for each in (*code, *module.variables.values()) for id_ in each.inputs}
    passed = {id_ for id_, each in module.variables.items() if each.storage_class in _PASSED}
    dropped |= module.variables.keys() - used - passed
    dropped |= {each.result for each in module.code} - {0, *(each.result for each in code)}
    for each in module.instructions[: module.code_start]:
        if each is entry:
            yield each.with_operand("interface", *(i for i in each.interface if i not in dropped))
        elif each.op == Op.GroupDecorate:
            yield each.with_operand("targets", *(i for i in each.targets if i not in dropped))
        elif each.op in _OF_AN_ENTRY:
            yield from [each] if each.entry_point == entry.entry_point else []
        elif each.op != Op.EntryPoint and dropped.isdisjoint((each.result, *each.inputs)):
            yield each
    yield from code
