"""What a module says only to debuggers and other tools. A driver need not know those extensions."""

from __future__ import annotations

from gcrun.spirv.instruction import Instruction
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Decoration, Op

NOTE_EXTENSIONS = frozenset(
    {
        "SPV_KHR_non_semantic_info",
        "SPV_KHR_relaxed_extended_instruction",
        "SPV_GOOGLE_decorate_string",
        "SPV_GOOGLE_hlsl_functionality1",
        "SPV_GOOGLE_user_type",
    }
)
_TEXTS = (Op.DecorateString, Op.MemberDecorateString)


def note_sets(module: Module) -> set[int]:
    """The imported sets of instructions that compute nothing."""
    imports = module.all(Op.ExtInstImport)
    return {e.result for e in imports if e.name.startswith("NonSemantic.") or "DebugInfo" in e.name}


def names_a_counter(each: Instruction) -> bool:
    return each.op == Op.DecorateId and each.decoration == Decoration.CounterBuffer


def without_notes(module: Module) -> list[Instruction]:
    """The instructions that a driver needs, and the names."""
    sets = note_sets(module)
    if not sets and NOTE_EXTENSIONS.isdisjoint(each.name for each in module.all(Op.Extension)):
        return module.without_source()
    calls = module.all(Op.ExtInst, Op.ExtInstWithForwardRefsKHR)
    ids = sets | {each.result for each in calls if each.set in sets}

    def is_note(each: Instruction) -> bool:
        if each.op == Op.Extension:
            return each.name in NOTE_EXTENSIONS
        if each.op in (Op.Name, Op.Decorate, Op.DecorateId):
            return names_a_counter(each) or each.target in ids
        return each.op in _TEXTS or each.result in ids

    return [each for each in module.without_source() if not is_note(each)]
