"""What decides whether a loop goes on. If a round changes none of that, the loop is stuck."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from gcrun.backends.sim.instructions.chains import CHAINS, COHERENT, LOCAL_CLASSES
from gcrun.backends.sim.kinds import POINTERS
from gcrun.backends.sim.observer import Site
from gcrun.backends.sim.operation import Context, Place
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.opcodes import Op, StorageClass

_OUTSIDE = -1  # stands for memory, for what calls do, and for whatever else may be changed there
_BRANCHES = (Op.BranchConditional, Op.Switch)


class Control(NamedTuple):
    """The registers of variables and phis that a loop's branches depend on."""

    registers: list[int]
    depends_on_memory: bool


class Loop:
    """`holders` has the register of each variable and parameter, and of the header's phis."""

    def __init__(self, context: Context, sites: Sequence[Site], holders: dict[int, int]) -> None:
        self._context = context
        self._sites = sites
        self._holders = holders
        self.line = sites[0].line

    @cached_property
    def control(self) -> Control:
        sources, waiting = defaultdict[int, list[int]](list), []
        for site in self._sites:
            each = site.instruction
            if each.op in _BRANCHES:
                waiting.append(each.inputs[0])
            elif each.result:
                sources[each.result] += each.inputs
            holders = list(self._holders_behind(each))
            if each.op in (Op.FunctionCall, Op.ReadClockKHR) or "Image" in Op(each.op).name:
                holders.append(_OUTSIDE)
            if each.op not in CHAINS:
                sources[each.result] += holders
                if each.op != Op.Load:  # it may write
                    for holder in holders:
                        sources[holder] += (*each.inputs, *holders)
        sources.pop(0, None)
        found = set(waiting)
        while waiting:
            waiting += (new := set(sources[waiting.pop()]) - found)
            found |= new
        is_open = _OUTSIDE in found
        parameters = {each.result for each in self._context.module.all(Op.FunctionParameter)}
        chosen = found | parameters if is_open else found
        return Control([at for id_, at in self._holders.items() if id_ in chosen], is_open)

    def _holders_behind(self, user: Instruction) -> Iterator[int]:
        """For each pointer, the function's own variable that it leads to, or _OUTSIDE."""
        context, module = self._context, self._context.module
        for id_ in user.inputs:
            kind = module.declared.get(module.value_types.get(id_, 0))
            if kind is None or kind.op not in POINTERS:
                continue
            made = context.definitions.get(id_) or module.declared[id_]
            while made.op in CHAINS or made.op == Op.CopyObject:
                base = made.operand if made.op == Op.CopyObject else made.base
                made = context.definitions.get(base) or module.declared[base]
            if made.op != Op.Variable or kind.storage_class == StorageClass.Private:
                yield _OUTSIDE
            elif kind.storage_class in LOCAL_CLASSES:
                yield made.result
            elif made.result in context.written or self._may_see_stores(user, id_, made.result):
                yield _OUTSIDE

    def _may_see_stores(self, user: Instruction, pointer: int, variable: int) -> bool:
        """Through another block over the same memory. Only a plain load is sure not to."""
        context = self._context
        return (
            (user.op not in CHAINS and len(user.inputs) > 1)  # it has a scope
            or context.places.get(pointer, Place()).is_coherent
            or context.is_decorated(variable, *COHERENT)
        )
