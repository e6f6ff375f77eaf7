"""Views whose elements, taken in order, leap through more memory than one binding holds.

A generated shader would need a dispatch for every few elements of such a view, as of a large
transpose. A plain copy is cut into boxes instead, so the view goes through a dense copy.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from gcrun.core.tensor_info import TensorInfo, dense_info
from gcrun.ops.codegen.planning import plan_copy
from gcrun.ops.codegen.program import Node
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.fusion.placement import Placed, Placement
from gcrun.ops.movement.views import Movement
from gcrun.ops.plan import Plan, binding_bytes
from gcrun.runtime.device import Device

_LEAST_SHARE = 64  # a dispatch should use at least one part in so many of a binding


@dataclasses.dataclass(frozen=True)
class _Copy(Movement):
    name = "a copy"

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        return dense_info(inputs[0], inputs[0].shape)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        return plan_copy(device, inputs[0], output)


def with_large_views_copied(
    device: Device, inputs: Sequence[Placed], outputs: Sequence[Placed]
) -> Sequence[Placed]:
    """The outputs of a graph in which no elementwise work reads or writes such a view."""
    places, most = Placement(inputs, outputs), binding_bytes(device.info.limits)
    infos = [node.info for node in places.order] + [at.info for _, at in (*inputs, *outputs)]
    if all(info.total_size <= most for info in infos):
        return outputs
    clones: dict[Node, Node] = {}
    dense: dict[Node, Node] = {}
    for node in places.order:
        new = dense if isinstance(node.operation, Pointwise) else clones
        operands = tuple(new[operand] for operand in node.operands)
        clones[node] = dataclasses.replace(node, operands=operands) if operands else node
        leaps = _leaps(places.shared_layout(node) or places.layout(node), most)
        dense[node] = _copied(clones[node]) if leaps else clones[node]
    return [
        (_copied(clones[node]) if _leaps(at.info, most) else dense[node], at)
        if node.info.size
        else (node, at)
        for node, at in outputs
    ]


def _copied(node: Node) -> Node:
    return Node(_Copy().infer([node.info], None), _Copy(), (node,))


def _leaps(info: TensorInfo, most_bytes: int) -> bool:
    shape, strides, _ = info.internal.layout.merged()
    most, count, span = most_bytes // info.element_size, 1, 0
    for extent, stride in zip(shape[:0:-1], strides[:0:-1], strict=True):
        span += (extent - 1) * abs(stride)
        if span > most:
            return count * max(most // abs(stride), 1) < most // _LEAST_SHARE
        count *= extent
    return False
