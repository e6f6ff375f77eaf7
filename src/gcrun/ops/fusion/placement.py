"""Where the values of a graph lie in memory, or will."""

from __future__ import annotations

from collections.abc import Sequence

from gcrun.core.layout import Layout
from gcrun.core.tensor_info import TensorInfo, info_with
from gcrun.ops.codegen.program import Node, Stored
from gcrun.ops.fusion.graph import in_order, is_generated, users_of
from gcrun.ops.movement.reshaping import Reshape
from gcrun.ops.movement.views import Select

Placed = tuple[Node, Stored]


class Placement:
    def __init__(self, inputs: Sequence[Placed], outputs: Sequence[Placed]) -> None:
        self.ready = dict(inputs)  # what is in memory by now
        self.targets: dict[Node, list[Stored]] = {}
        for node, target in outputs:
            if node.info.size:
                self.targets.setdefault(node, []).append(target)
        self.order = in_order(self.targets)
        self.users = users_of(self.order)

    def layout(self, node: Node) -> TensorInfo:
        if node in self.ready:
            return self.ready[node].info
        if node in self.targets:
            return self.targets[node][0].info
        return self.shared_layout(node) or self._for_reshaping(node) or node.info

    def shared_layout(self, node: Node) -> TensorInfo | None:
        """That of a view or a reshape in the memory of its operand, if strides can say it."""
        operation = node.operation
        if not (isinstance(operation, Select | Reshape) and node.info.size):
            return None
        source = self.layout(node.operands[0])
        if isinstance(operation, Select):
            return operation.view(source)
        if source.is_dense:
            return node.info
        layout = source.internal.layout.reshaped(node.info.shape)
        return layout and info_with(source.internal.with_layout(layout))

    def _for_reshaping(self, node: Node) -> TensorInfo | None:
        """In the order of its one use, if that permutes rows to reshape them, as attention does."""
        if len(self.users[node]) != 1 or node.operation is None:
            return None
        (user,), rank = self.users[node], len(node.info.shape)
        if not isinstance(user.operation, Select) or user.info.size != node.info.size:
            return None
        steps = user.operation.selection.steps
        in_place = [(axis, 1) for axis in range(rank)]
        if sorted(steps) != in_place or [*steps[-1:]] != in_place[-1:]:
            return None
        if not any(isinstance(each.operation, Reshape) for each in self.users[user]):
            return None
        layout = Layout.dense(user.info.shape).permuted([*map(steps.index, in_place)])
        info = info_with(node.info.internal.with_layout(layout))
        return info if is_generated(node) or node.operation.writes_view(info) else None
