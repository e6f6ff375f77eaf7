"""A function as blocks of steps. A step calls Python with some registers and sets another."""

from __future__ import annotations

import heapq
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gcrun.backends.sim import flow
from gcrun.backends.sim.instructions.conversions import in_16_bits
from gcrun.backends.sim.instructions.matrices import in_whole_subgroups
from gcrun.backends.sim.instructions.promises import held_to_promises
from gcrun.backends.sim.kinds import POINTERS, name_of, refusal
from gcrun.backends.sim.loops import Loop
from gcrun.backends.sim.observer import Site
from gcrun.backends.sim.operation import BUILDERS, Context, Operation, Run
from gcrun.instrument.precision import is_relaxed
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.opcodes import Op

_ENDS = (Op.Branch, Op.BranchConditional, Op.Switch, Op.Return, Op.ReturnValue, Op.Unreachable)
_Time = tuple[int, int]  # a block, and a step in it
_UNUSED = 0  # the register for results that nothing reads


class Edge(NamedTuple):
    target: int
    moves: tuple[tuple[int, int], ...]  # the registers of each phi's Cell and of its value


@dataclass(eq=False)
class Block:
    """It ends with `end`, a branch, return, call or barrier, which reads the registers `operands`.

    A call's first operand is the Cell for its result, and its one edge leads to what follows. So
    does that of a workgroup's barrier, which `barrier` tells the observers of.
    """

    sites: tuple[Site, ...]
    end: Site
    steps: list[tuple[Run, Callable[[list[Any]], Any], int, Site | None]]
    operands: list[int]
    edges: list[Edge]
    cases: list[int]  # of a switch, for each edge after the first
    barrier: Run | None
    loop: Loop | None = None


@dataclass
class Function:
    """`globals` has the register of each id from outside. `cells` start with an empty Cell."""

    blocks: list[Block]
    registers: int
    parameters: list[int]
    globals: dict[int, int]
    cells: list[int]


def build(context: Context, site: Site, instruction: Instruction) -> tuple[Run, list[int]]:
    """An instruction's function, and the ids of what it takes."""
    if instruction.op not in BUILDERS:
        raise refusal(context.module, name_of(instruction.op))
    operation = Operation(context, site, instruction)
    run = BUILDERS[instruction.op](operation)
    if site.position >= 0 and instruction.result:
        run = in_whole_subgroups(operation, held_to_promises(operation, run))
    if (
        context.mediump_bits < 32
        and is_relaxed(instruction, context.module)
        and context.type_of(instruction.result).op not in POINTERS
    ):
        run = in_16_bits(operation, run)
    return run, operation.inputs


class _Step(NamedTuple):
    """Values go by their ids, or by other names where the module has none for them."""

    run: Run
    inputs: Sequence[Hashable]
    result: Hashable = 0
    site: Site | None = None


@dataclass
class _Draft:
    """A block. `reads` are its end's operands, and then the values of its edges' phis."""

    sites: list[Site] = field(default_factory=list)
    steps: list[_Step] = field(default_factory=list)
    reads: list[Hashable] = field(default_factory=list)
    edges: list[tuple[int, list[Hashable]]] = field(default_factory=list)
    barrier: Run | None = None


def _cell(id_: Hashable) -> Hashable:
    """For a value that lanes get at different times: a phi, a call's result, or a loop's."""
    return ("cell", id_)


def _load(batch: Any, cell: Any) -> Any:
    return cell.load(batch.mask)


def _store(batch: Any, cell: Any, value: Any) -> None:
    cell.store(batch.mask, value)


def _draft(context: Context, blocks: list[flow.SourceBlock]) -> tuple[list[_Draft], dict[int, int]]:
    """The blocks, cut after each call and workgroup barrier, and where each label leads."""
    drafts, firsts, lasts = list[_Draft](), {}, {}
    phis = defaultdict[tuple[int, int], list[tuple[int, int]]](list)
    for block in blocks:
        firsts[block.label] = len(drafts)
        drafts.append(draft := _Draft())
        for site in block.sites:
            each = site.instruction
            draft.sites.append(site)
            if each.op == Op.FunctionCall:
                draft.reads = [_cell(each.result), *each.arguments]
                draft.edges = [(len(drafts), [])]
                drafts.append(draft := _Draft())
            if each.op in (Op.Phi, Op.FunctionCall):
                draft.steps.append(_Step(_load, [_cell(each.result)], each.result, site))
            elif each.op == Op.ControlBarrier and not context.is_of_subgroup(each):
                draft.barrier, draft.edges = build(context, site, each)[0], [(len(drafts), [])]
                drafts.append(draft := _Draft())
            elif each.op not in _ENDS:
                draft.steps.append(_Step(*build(context, site, each), each.result, site))
            if each.op == Op.Phi:
                for value, parent in zip(each.inputs[::2], each.inputs[1::2], strict=True):
                    phis[parent, block.label].append((each.result, value))
        lasts[block.label] = draft
    for label, draft in lasts.items():
        end = draft.sites[-1].instruction
        draft.reads = [] if end.op == Op.Branch else [*end.inputs[:1]]
        for target in flow.targets(context.module, end):
            draft.edges.append((firsts[target], [_cell(phi) for phi, _ in phis[label, target]]))
            draft.reads += [value for _, value in phis[label, target]]
    return drafts, firsts


def _keep_past_loops(drafts: list[_Draft], loops: list[range]) -> None:
    """Lanes leave a loop in different rounds, so what they take from it must go through a Cell."""
    innermost = {at: loop for loop in loops for at in loop}
    homes = {
        step.result: innermost[at] for at in innermost for step in drafts[at].steps if step.result
    }
    kept = set[Hashable]()

    def fetched(ids: Sequence[Hashable], at: int, steps: list[_Step]) -> list[Hashable]:
        leaving = {id_: object() for id_ in ids if id_ in homes and at not in homes[id_]}
        steps += (_Step(_load, [_cell(("kept", id_))], name) for id_, name in leaving.items())
        kept.update(leaving)
        return [leaving.get(id_, id_) for id_ in ids]

    for at, draft in enumerate(drafts):
        steps, draft.steps = draft.steps, []
        for step in steps:
            inputs = fetched(step.inputs, at, draft.steps)
            draft.steps.append(step._replace(inputs=inputs))
        draft.reads = fetched(draft.reads, at, draft.steps)
    for at in innermost:
        leaving = [step.result for step in drafts[at].steps if step.result in kept]
        drafts[at].steps += (_Step(_store, [_cell(("kept", id_)), id_]) for id_ in leaving)


def _allocate(drafts: list[_Draft], loops: list[range], lasting: list[int]) -> dict[Hashable, int]:
    """A register for each value. It is used again after the value's last use, to free memory."""
    born, dies = dict[Hashable, _Time](), dict[Hashable, _Time]()
    around = defaultdict[int, list[range]](list)
    for loop in loops:
        for at in loop:
            around[at].append(loop)
    outside: dict[Hashable, None] = dict.fromkeys(lasting)
    for at, draft in enumerate(drafts):
        last = _Step(_load, [*draft.reads, *(cell for _, cells in draft.edges for cell in cells)])
        for index, step in enumerate((*draft.steps, last)):
            for id_ in step.inputs:
                if id_ in born:  # a loop that it enters needs it in every round
                    entered = [each.stop for each in around[at] if born[id_][0] not in each]
                    dies[id_] = max(dies[id_], (max(entered), 0) if entered else (at, index))
                else:
                    outside[id_] = None
            if step.result and step.result not in outside:
                born[step.result] = dies[step.result] = (at, index)
    registers = {id_: at for at, id_ in enumerate(outside, _UNUSED + 1)}
    busy, count = list[tuple[_Time, int]](), len(registers) + 1
    for id_, time in born.items():
        if busy and busy[0][0] <= time:
            registers[id_] = heapq.heappop(busy)[1]
        else:
            registers[id_], count = count, count + 1
        heapq.heappush(busy, (dies[id_], registers[id_]))
    return registers


def _getter(registers: list[int]) -> Callable[[list[Any]], Any]:
    if len(registers) > 1:
        return operator.itemgetter(*registers)
    return operator.itemgetter(slice(registers[0], registers[0] + 1) if registers else slice(0))


def compile_function(context: Context, source: flow.SourceFunction) -> Function:
    module = context.module
    ordered = flow.in_structured_order(module, source.blocks)
    drafts, firsts = _draft(context, ordered)
    loops = [
        range(firsts[block.label], firsts[block.merge.merge_block])
        for block in ordered
        if block.merge and block.merge.op == Op.LoopMerge
    ]
    _keep_past_loops(drafts, loops)
    instructions = (site.instruction for site in ordered[0].sites)
    variables = [each.result for each in instructions if each.op == Op.Variable]
    registers = _allocate(drafts, loops, [*source.parameters, *variables])
    blocks = []
    for draft in drafts:
        end, reads = draft.sites[-1], [registers[each] for each in draft.reads]
        own = len(reads) - sum(len(cells) for _, cells in draft.edges)
        values = iter(reads[own:])
        steps = [
            (run, _getter([registers[id_] for id_ in inputs]), registers.get(result, _UNUSED), site)
            for run, inputs, result, site in draft.steps
        ]
        edges = [
            Edge(target, tuple((registers[cell], next(values)) for cell in cells))
            for target, cells in draft.edges
        ]
        cases = flow.cases(module, end.instruction) if end.instruction.op == Op.Switch else []
        numbers = [number for number, _ in cases]
        sites = tuple(draft.sites)
        blocks.append(Block(sites, end, steps, reads[:own], edges, numbers, draft.barrier))
    for loop in loops:
        holders = {id_: registers[id_] for id_ in (*source.parameters, *variables)}
        for site in drafts[loop.start].sites:
            if site.instruction.op == Op.Phi:
                holders[site.instruction.result] = registers[_cell(site.instruction.result)]
        inside = [site for at in loop for site in drafts[at].sites]
        blocks[loop.start].loop = Loop(context, inside, holders)
    return Function(
        blocks,
        max(registers.values(), default=_UNUSED) + 1,
        [registers[each] for each in source.parameters],
        {
            id_: at
            for id_, at in registers.items()
            if isinstance(id_, int) and id_ in module.declared
        },
        [at for id_, at in registers.items() if isinstance(id_, tuple)],
    )
