"""Planning an operation that is a graph of other operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gcrun.core.tensor_info import TensorInfo, dense_info
from gcrun.ops.codegen.program import Node, Stored
from gcrun.ops.fusion.schedule import schedule
from gcrun.ops.fusion.sketch import GraphBuilder, VirtualTensor
from gcrun.ops.plan import Plan
from gcrun.runtime.device import Device


def plan_graph(
    device: Device, function: Callable[..., Any], inputs: Sequence[TensorInfo], output: TensorInfo
) -> Plan:
    """`function` takes a virtual tensor for each input."""
    builder = GraphBuilder(device)
    placed = [
        (Node(dense_info(info, info.shape)), Stored(i, info)) for i, info in enumerate(inputs)
    ]
    result = function(*(VirtualTensor(builder, node) for node, _ in placed))
    return schedule(device, placed, [(result.node, Stored(len(inputs), output))]).plan
