"""The blocks of a function, in the order that makes lanes meet again where Vulkan says they do.

Every construct comes before its merge block, and a loop's body before its continue block. Running
the earliest block that any lane waits at then gives maximal reconvergence.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from gcrun.backends.sim.observer import Site
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.module import Module
from gcrun.spirv.notes import note_sets
from gcrun.spirv.opcodes import Op

_WITHOUT_EFFECT = (Op.Nop, Op.Line, Op.NoLine, Op.LifetimeStart, Op.LifetimeStop)


@dataclass
class SourceBlock:
    """`sites` ends with the branch or return. `merge` is the instruction before that, if any."""

    label: int
    sites: list[Site] = field(default_factory=list)
    merge: Instruction | None = None


@dataclass
class SourceFunction:
    parameters: list[int] = field(default_factory=list)
    blocks: list[SourceBlock] = field(default_factory=list)


def read_functions(module: Module) -> dict[int, SourceFunction]:
    notes = note_sets(module)
    functions, function = {}, SourceFunction()
    for position, (line, each) in enumerate(module.code_with_lines()):
        op = each.op
        if op == Op.Function:
            function = functions[each.result] = SourceFunction()
        elif op == Op.FunctionParameter:
            function.parameters.append(each.result)
        elif op == Op.Label:
            function.blocks.append(SourceBlock(each.result))
        elif op in (Op.LoopMerge, Op.SelectionMerge):
            function.blocks[-1].merge = each
        elif op in (Op.ExtInst, Op.ExtInstWithForwardRefsKHR) and each.set in notes:
            continue
        elif op != Op.FunctionEnd and op not in _WITHOUT_EFFECT:
            function.blocks[-1].sites.append(Site(position, line, each))
    return functions


def cases(module: Module, switch: Instruction) -> list[tuple[int, int]]:
    """Each value, as unsigned, with its label."""
    width = module.declared[module.value_types[switch.selector]].width
    step, words = 3 if width > 32 else 2, switch.target
    rows = (words[at : at + step] for at in range(0, len(words), step))
    return [((row[0] | row[-2] << 32) % 2**width, row[-1]) for row in rows]


def targets(module: Module, branch: Instruction) -> list[int]:
    if branch.op == Op.Branch:
        return [branch.target_label]
    if branch.op == Op.BranchConditional:
        return [branch.true_label, branch.false_label]
    if branch.op == Op.Switch:
        return [branch.default, *(label for _, label in cases(module, branch))]
    return []


def in_structured_order(module: Module, blocks: list[SourceBlock]) -> list[SourceBlock]:
    """A reversed post-order, in which what must come last is visited first."""
    unseen = {block.label: block for block in blocks[1:]}

    def followers(block: SourceBlock) -> Iterator[int]:
        yield from block.merge.inputs if block.merge else ()
        yield from reversed(targets(module, block.sites[-1].instruction))

    order, stack = [], [(blocks[0], followers(blocks[0]))]
    while stack:
        label = next((each for each in stack[-1][1] if each in unseen), None)
        if label is None:
            order.append(stack.pop()[0])
        else:
            block = unseen.pop(label)
            stack.append((block, followers(block)))
    return order[::-1]
