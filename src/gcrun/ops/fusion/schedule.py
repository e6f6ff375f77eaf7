"""From a graph to a plan.

Elementwise values stay in registers until something needs them in memory: an output, a GEMM, a
re-layout, or a shader that is out of bindings. Those that wait together share one dispatch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.codegen.launching import ProgramLauncher
from gcrun.ops.codegen.program import ElementwiseProgram, Node, NoFitError, Stored
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.elementwise.epilogue import build_epilogue
from gcrun.ops.fusion.graph import Chain, chains_after, in_order, users_of
from gcrun.ops.fusion.scratch import with_shared_scratch
from gcrun.ops.matmul.floating import Gemm
from gcrun.ops.movement.reshaping import Reshape
from gcrun.ops.plan import Plan, Step, renumbered
from gcrun.ops.view_copies import copied_operands, plan_with_copies
from gcrun.runtime.device import Device

Placed = tuple[Node, Stored]


class Schedule(NamedTuple):
    plan: Plan
    in_place: frozenset[tuple[int, int]]  # the (input, output) operands that may share memory


def schedule(device: Device, inputs: Sequence[Placed], outputs: Sequence[Placed]) -> Schedule:
    """The outputs must be the last of the operands; the scratch is numbered after them."""
    return _Scheduler(device, inputs, outputs).result()


class _Scheduler:
    def __init__(self, device: Device, inputs: Sequence[Placed], outputs: Sequence[Placed]) -> None:
        self.device = device
        self.inputs, self.outputs = inputs, outputs
        self.first_scratch = outputs[-1][1].operand + 1
        self.scratch: list[int] = []
        self.steps: list[Step] = []
        self.ready = dict(inputs)
        self.waiting: list[Placed] = []  # elementwise values for the next dispatch
        self.overwritable: dict[tuple[int, int], int] = {}  # in place, within so many steps
        self.targets: dict[Node, list[Stored]] = {}
        for node, target in outputs:
            if node.info.size:
                self.targets.setdefault(node, []).append(target)
        self.order = in_order(self.targets)
        self.users = users_of(self.order)

    def result(self) -> Schedule:
        self._emit_all()
        self._flush()
        plan = with_shared_scratch(self.steps, self.first_scratch, self.scratch)
        return Schedule(plan, frozenset(self._safe_pairs()))

    def _emit_all(self) -> None:
        computed = [node for node in self.order if node not in self.ready]
        everything = [(node, each) for node, stores in self.targets.items() for each in stores]
        if all(isinstance(node.operation, Pointwise) for node in computed) and self._fits(
            everything
        ):
            self.waiting = everything
            return
        fused = self._epilogues(computed)
        absorbed = {node for chain, _ in fused.values() for node in (chain.product, *chain.nodes)}
        for node in self.order:
            if node in fused:
                chain, plan = fused[node]
                self._emit(plan, [*chain.product.operands, *chain.side_inputs], node)
            elif node in absorbed or not node.info.size:
                continue
            elif isinstance(node.operation, Pointwise):
                self._make_fit(node)
            elif node.operation is not None:
                layouts = [self._layout(operand) for operand in node.operands]
                plan = plan_with_copies(node.operation, self.device, layouts, self._layout(node))
                self._emit(plan, node.operands, node)
            for target in self.targets.get(node, ()):
                if not self._holds(target, node):
                    self._request(node, target)

    def _epilogues(self, computed: Sequence[Node]) -> dict[Node, tuple[Chain, Plan]]:
        """The GEMMs that take an epilogue, by the epilogue's last node."""
        fused: dict[Node, tuple[Chain, Plan]] = {}
        free = list(computed)
        for product in computed:
            gemm = product.operation
            if not isinstance(gemm, Gemm) or not product.info.size:
                continue
            for chain in chains_after(product, free, self.users, self.targets):
                if plan := self._plan_chain(gemm, chain):
                    fused[chain.nodes[-1]] = (chain, plan)
                    free = [node for node in free if node not in chain.nodes]
                    break
        return fused

    def _plan_chain(self, gemm: Gemm, chain: Chain) -> Plan | None:
        product, output = chain.product, self._layout(chain.nodes[-1])
        if output.shape != product.info.shape:
            if not output.is_dense:
                return None
            output = product.info
        sides = {node: self._layout(node) for node in chain.side_inputs}
        try:
            epilogue = build_epilogue(product, gemm.activation, chain.nodes, sides)
        except NoFitError:
            return None
        layouts = [self._layout(operand) for operand in product.operands]
        if copied_operands(gemm, layouts, output):
            return None
        return gemm.plan_fused(self.device, layouts, output, epilogue)

    def _layout(self, node: Node) -> TensorInfo:
        """How the value lies in memory, or will."""
        if node in self.ready:
            return self.ready[node].info
        return self.targets[node][0].info if node in self.targets else node.info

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
        for user in self.users[node]:
            for target in self.targets.get(user, [])[:1]:
                if isinstance(user.operation, Reshape) and target.info.is_dense:
                    self.ready[user] = target
                    return Stored(target.operand, node.info)
        return Stored(self._new_scratch(node.info.total_size), node.info)

    def _holds(self, target: Stored, node: Node) -> bool:
        return node in self.ready and self.ready[node].operand == target.operand

    def _in_memory(self, node: Node) -> Stored:
        """Where the value is, or will be after the next flush."""
        found = self.ready.get(node) or next((at for n, at in self.waiting if n is node), None)
        if found is not None:
            return found
        if isinstance(node.operation, Reshape) and self._layout(node.operands[0]).is_dense:
            return Stored(self._in_memory(node.operands[0]).operand, node.info)
        target = Stored(self._new_scratch(node.info.total_size), node.info)
        if node.info.size:
            self._request(node, target)
        return target

    def _new_scratch(self, size: int) -> int:
        self.scratch.append(size)
        return self.first_scratch + len(self.scratch) - 1

    def _request(self, node: Node, target: Stored) -> None:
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
                stored = self._in_memory(operand)
                self._flush()
                self.ready.setdefault(operand, stored)

    def _fits(self, outputs: Sequence[Placed]) -> bool:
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
