"""Counting the invocations that reach each line of a shader and take each branch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from gcrun.backends.sim.lanes import Lanes, Mask
from gcrun.backends.sim.observer import Observer, Site
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Op

_NO_STATEMENTS = (Op.Variable, Op.Phi, Op.Function, Op.FunctionParameter, Op.FunctionEnd)


class Reached(Observer):
    """Its counts are by position in the module's code."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._starts: Counter[int] = Counter()
        self._taken: Counter[tuple[int, int]] = Counter()

    def block(self, batch: Lanes, sites: Sequence[Site], active: Mask) -> None:
        self._starts[sites[0].position] += active.count

    def branch(self, batch: Lanes, site: Site, taken: Sequence[Mask | None]) -> None:
        for way, mask in enumerate(taken):
            self._taken[site.position, way] += mask.count if mask else 0

    def lines(self) -> dict[int, int]:
        """Every line with code. A block's line is stated within it: others are left from before."""
        counts: dict[int, int] = {}
        line, stated, entries = 0, set[int](), 0
        for position, each in enumerate(self._module.code):
            entries = max(entries, self._starts[position])
            if each.op == Op.Line:
                line = each.line
            elif each.op in (Op.Label, Op.FunctionEnd):
                counts |= {at: max(counts.get(at, 0), entries) for at in stated}
                line, stated, entries = 0, set(), self._starts[position]
            elif line and each.op not in _NO_STATEMENTS:
                stated.add(line)
        return counts

    def branches(self) -> Iterator[tuple[int, list[int]]]:
        """The line of each branch, and how often it went each way. Constant ones are left out."""
        module = self._module
        for position, (line, each) in enumerate(module.code_with_lines()):
            if each.op in (Op.BranchConditional, Op.Switch) and each.args[0] not in module.declared:
                ways = 2
                if each.op == Op.Switch:  # each case is a label and a number of one word or two
                    is_wide = module.declared[module.value_types[each.selector]].width > 32
                    ways = 1 + (len(each.args) - 2) // (2 + is_wide)
                yield line, [self._taken[position, way] for way in range(ways)]
