"""Walking a graph, and finding the elementwise work that can follow an operation in its shader."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from gcrun.ops.codegen.program import Node
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.movement.reshaping import Reshape
from gcrun.ops.movement.views import Select

# An epilogue is compiled once for each result that an invocation of a GEMM holds.
_MAX_EPILOGUE_OPERATIONS = 16


class Chain(NamedTuple):
    """A GEMM or a reduction and operations on it, of which only the last is needed elsewhere."""

    head: Node
    nodes: tuple[Node, ...] = ()

    @property
    def last(self) -> Node:
        return self.nodes[-1] if self.nodes else self.head

    @property
    def inputs(self) -> list[Node]:
        return [*self.head.operands, *self.side_inputs]

    @property
    def side_inputs(self) -> list[Node]:
        inside = {self.head, *self.nodes}
        operands = (operand for node in self.nodes for operand in node.operands)
        return list(dict.fromkeys(operand for operand in operands if operand not in inside))


def is_generated(node: Node) -> bool:
    """Whether a generated shader can compute the value where it is needed."""
    is_known_type = bool(node.info.data_type.internal.held_in)
    return isinstance(node.operation, Pointwise | Select) and is_known_type


def in_order(
    outputs: Iterable[Node], is_computed: Callable[[Node], bool] = lambda _: True
) -> list[Node]:
    """All that the outputs depend on, each after its operands. It looks behind computed ones."""
    done: dict[Node, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        operands = pending[-1].operands if is_computed(pending[-1]) else ()
        missing = [operand for operand in operands if operand not in done]
        if missing:
            pending += reversed(missing)
        else:
            done[pending.pop()] = None
    return list(done)


def users_of(order: Sequence[Node]) -> dict[Node, list[Node]]:
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in order:
        for operand in node.operands:
            users[operand].append(node)
    return users


def chains_after(
    head: Node,
    candidates: Iterable[Node],
    users: Mapping[Node, Sequence[Node]],
    outputs: Collection[Node],
) -> list[Chain]:
    """The chains that could be the epilogue of `head`, longest first."""
    inside, chains = [head], []
    for node in candidates:
        follows = any(operand in inside for operand in node.operands)
        alike = isinstance(node.operation, Pointwise) and node.info.size == head.info.size
        if not (follows and alike):
            continue
        if inside[-1] in outputs or len(inside) > _MAX_EPILOGUE_OPERATIONS:
            break
        inside.append(node)
        closed = all(user in inside for earlier in inside[:-1] for user in users[earlier])
        computes = not isinstance(node.operation, Reshape)  # a last reshape is free anyway
        if closed and computes:
            chains.append(Chain(head, tuple(inside[1:])))
    return chains[::-1]
