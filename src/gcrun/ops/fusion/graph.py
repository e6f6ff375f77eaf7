"""Walking a graph, and finding the elementwise work that can follow a GEMM in its own shader."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from gcrun.ops.codegen.program import Node
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.movement.reshaping import Reshape

# An epilogue is compiled once for each result that an invocation of a GEMM holds.
_MAX_EPILOGUE_OPERATIONS = 16


class Chain(NamedTuple):
    """A product and operations on it, of which only the last is needed elsewhere."""

    product: Node
    nodes: tuple[Node, ...]

    @property
    def side_inputs(self) -> list[Node]:
        inside = {self.product, *self.nodes}
        operands = (operand for node in self.nodes for operand in node.operands)
        return list(dict.fromkeys(operand for operand in operands if operand not in inside))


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
    product: Node,
    candidates: Iterable[Node],
    users: Mapping[Node, Sequence[Node]],
    outputs: Collection[Node],
) -> list[Chain]:
    """The chains that could be the epilogue of `product`, longest first."""
    inside, chains = [product], []
    for node in candidates:
        follows = any(operand in inside for operand in node.operands)
        alike = isinstance(node.operation, Pointwise) and node.info.size == product.info.size
        if not (follows and alike):
            continue
        if inside[-1] in outputs or len(inside) > _MAX_EPILOGUE_OPERATIONS:
            break
        inside.append(node)
        closed = all(user in inside for earlier in inside[:-1] for user in users[earlier])
        computes = not isinstance(node.operation, Reshape)  # a last reshape is free anyway
        if closed and computes and node.info.data_type is product.info.data_type:
            chains.append(Chain(product, tuple(inside[1:])))
    return chains[::-1]
