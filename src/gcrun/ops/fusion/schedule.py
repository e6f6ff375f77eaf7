"""From a graph to a plan.

Elementwise values and views stay in registers until something needs them in memory: an output, a
GEMM, a re-layout, or a shader that is out of bindings. Those that wait together share one dispatch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gcrun.ops.codegen.launching import ProgramLauncher
from gcrun.ops.codegen.planning import plan_copy
from gcrun.ops.codegen.program import ElementwiseProgram, Node, NoFitError, Stored
from gcrun.ops.fusion.epilogues import choose_epilogues, fits_reduction
from gcrun.ops.fusion.graph import Chain, is_generated
from gcrun.ops.fusion.large_views import with_large_views_copied
from gcrun.ops.fusion.placement import Placed, Placement
from gcrun.ops.fusion.scratch import with_shared_scratch
from gcrun.ops.movement.reshaping import Reshape
from gcrun.ops.plan import Plan, Step, renumbered
from gcrun.ops.reduction.base import Reduction
from gcrun.ops.reduction.planning import plan_reduction
from gcrun.ops.reduction.program import ReductionProgram
from gcrun.ops.view_copies import plan_with_copies
from gcrun.runtime.device import Device


class Schedule(NamedTuple):
    plan: Plan
    in_place: frozenset[tuple[int, int]]  # the (input, output) operands that may share memory


def schedule(device: Device, inputs: Sequence[Placed], outputs: Sequence[Placed]) -> Schedule:
    """The outputs must be the last of the operands; the scratch is numbered after them."""
    return _Scheduler(device, inputs, with_large_views_copied(device, inputs, outputs)).result()


class _Scheduler:
    def __init__(self, device: Device, inputs: Sequence[Placed], outputs: Sequence[Placed]) -> None:
        self.device = device
        self.inputs, self.outputs = inputs, outputs
        self.first_scratch = outputs[-1][1].operand + 1
        self.scratch: list[int] = []
        self.steps: list[Step] = []
        self.places = places = Placement(inputs, outputs)
        self.ready, self.targets, self.order = places.ready, places.targets, places.order
        self.waiting: list[Placed] = []  # elementwise values for the next dispatch
        self.overwritable: dict[tuple[int, int], int] = {}  # in place, within so many steps

    def result(self) -> Schedule:
        self._emit_all()
        self._flush()
        plan = with_shared_scratch(self.steps, self.first_scratch, self.scratch)
        return Schedule(plan, frozenset(self._safe_pairs()))

    def _emit_all(self) -> None:
        computed = [node for node in self.order if node not in self.ready]
        everything = [(node, each) for node, stores in self.targets.items() for each in stores]
        if all(map(is_generated, computed)) and self._fits(everything):
            self.waiting = everything
            return
        fused = choose_epilogues(self.device, self.places, computed)
        absorbed = {node for chain, _ in fused.values() for node in (chain.head, *chain.nodes)}
        for node in self.order:
            if node in fused:
                chain, plan = fused[node]
                if plan is None:
                    self._emit_reduction(chain)
                else:
                    self._emit(plan, chain.inputs, node)
            elif node in absorbed or not node.info.size:
                continue
            elif is_generated(node):
                self._make_fit(node)
            elif isinstance(node.operation, Reduction):
                self._emit_reduction(Chain(node))
            elif node not in self.targets and self.places.shared_layout(node) is not None:
                continue  # a view of a type that no generated shader takes
            elif node.operation is not None and node not in self.ready:
                *layouts, output = map(self.places.layout, (*node.operands, node))
                plan = plan_with_copies(node.operation, self.device, layouts, output)
                self._emit(plan, node.operands, node)
            for target in self.targets.get(node, ()):
                if not self._holds(target, node):
                    self._request(node, target)

    def _emit_reduction(self, chain: Chain) -> None:
        """Its shader also computes the elementwise work before it, as far as that fits."""
        for node in chain.inputs:
            if not fits_reduction(self.device, self.places, chain, self.ready):
                self._store(node)
        target = self._home(chain.last)
        limits, scratch = self.device.info.limits, self.first_scratch + len(self.scratch)
        program = ReductionProgram(chain.head, chain.last, target, self.ready, limits)
        plan = plan_reduction(self.device, program, scratch)
        self.ready[chain.last] = target
        self.scratch += plan.scratch
        self.steps += plan.steps

    def _emit(self, plan: Plan, operands: Sequence[Node], result: Node) -> None:
        """Add the steps of an operation that is not elementwise."""
        numbers = [self._in_memory(operand).operand for operand in operands]
        if any(target.operand in numbers for _, target in self.waiting):
            self._flush()
        self.ready[result] = self._home(result)
        numbers += [self.ready[result].operand, *map(self._new_scratch, plan.scratch)]
        self.steps += [renumbered(step, numbers) for step in (*plan.once, *plan.steps)]

    def _home(self, node: Node) -> Stored:
        """Where to put a result: in an output if it is one, or is one but for its shape."""
        if node in self.targets:
            return self.targets[node][0]
        for user in self.places.users[node]:
            for target in self.targets.get(user, [])[:1]:
                if isinstance(user.operation, Reshape) and target.info.is_dense:
                    self.ready[user] = target
                    return Stored(target.operand, node.info)
        return Stored(self._new_scratch(node.info.total_size), self.places.layout(node))

    def _holds(self, target: Stored, node: Node) -> bool:
        return node in self.ready and self.ready[node].operand == target.operand

    def _in_memory(self, node: Node) -> Stored:
        """Where the value is, or will be after the next flush."""
        found = self.ready.get(node) or next((at for n, at in self.waiting if n is node), None)
        if found is not None:
            return found
        if (shared := self.places.shared_layout(node)) is not None:
            return Stored(self._in_memory(node.operands[0]).operand, shared)
        target = Stored(self._new_scratch(node.info.total_size), self.places.layout(node))
        if node.info.size:
            self._request(node, target)
        return target

    def _new_scratch(self, size: int) -> int:
        self.scratch.append(size)
        return self.first_scratch + len(self.scratch) - 1

    def _store(self, node: Node) -> None:
        """Have the value in memory now, so that no later shader computes it again."""
        if node not in self.ready:
            stored = self._in_memory(node)
            self._flush()
            self.ready.setdefault(node, stored)

    def _request(self, node: Node, target: Stored) -> None:
        if not node.info.data_type.internal.held_in:  # no generated shader takes the type
            source = self.ready[node]
            copy = plan_copy(self.device, source.info, target.info)
            self.steps += [
                renumbered(each, (source.operand, target.operand)) for each in copy.steps
            ]
            return
        if not self._fits([*self.waiting, (node, target)]):
            self._flush()
            self._make_fit(node)
        self.waiting.append((node, target))

    def _make_fit(self, node: Node) -> None:
        """Store operands, latest first, until one shader can compute `node`."""
        alone = [(node, Stored(-1, node.info))]
        if self._fits(alone):
            return
        self._flush()
        for operand in sorted(node.operands, key=self.order.index, reverse=True):
            if operand not in self.ready and not self._fits(alone):
                self._store(operand)

    def _fits(self, outputs: Sequence[Placed]) -> bool:
        if not all(node.info.data_type.internal.held_in for node, _ in outputs):
            return False
        try:
            ElementwiseProgram(outputs, self.ready, self.device.info.limits)
        except NoFitError:
            return False
        return True

    def _flush(self) -> None:
        if not self.waiting:
            return
        program = ElementwiseProgram(self.waiting, self.ready, self.device.info.limits)
        self.steps += ProgramLauncher(self.device, program, "fused").steps()
        self.overwritable |= dict.fromkeys(program.in_place_pairs(), len(self.steps))
        for node, target in self.waiting:
            self.ready.setdefault(node, target)
        self.waiting = []

    def _safe_pairs(self) -> list[tuple[int, int]]:
        """An output may replace an input that nothing reads once it has been written."""
        first: dict[int, int] = {}
        last: dict[int, int] = {}
        for index, step in enumerate(self.steps):
            for operand in step.operands:
                first.setdefault(operand, index)
                last[operand] = index
        pairs = [(a.operand, b.operand) for _, a in self.inputs for _, b in self.outputs]
        return [
            (source, target)
            for source, target in pairs
            if last.get(source, -1) < self.overwritable.get((source, target), first.get(target, 0))
        ]
