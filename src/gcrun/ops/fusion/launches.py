"""Graphs that write tensors in place: by users' kernels, by assignments and by `out=`.

Other work may read what such a call writes, so nothing fuses across it. The graph is cut into
stages at the calls, and what a later stage needs becomes a real tensor for the time of one call.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.layout import Layout
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Numbers, Variable
from gcrun.ops.codegen.program import Node
from gcrun.ops.fusion.graph import in_order
from gcrun.ops.fusion.runnable import Captured, RunnableGraph, ScheduledGraph
from gcrun.ops.movement.reshaping import Reshape, reshape
from gcrun.ops.movement.views import Select, select
from gcrun.runtime.arguments.host_memory import check_receives
from gcrun.runtime.device import Device
from gcrun.runtime.memory import Memory
from gcrun.runtime.temporaries import result_tensor
from gcrun.runtime.tensor import GCTensor, view_of
from gcrun.runtime.tensor_base import copy
from gcrun.shader.compiled import Shader

Values = dict[Node, GCTensor]


class Call(NamedTuple):
    """A launch or a copy, whose arguments hold nodes for tensors and variables for numbers."""

    function: Callable[..., object]
    positional: Sequence[Any]
    named: dict[str, Any]
    nodes: Sequence[Node]
    written: Sequence[Node]
    shaders: Sequence[Shader]


class _Stage(NamedTuple):
    sources: Sequence[Node]
    graph: ScheduledGraph | None  # computes `results` from `sources`
    results: Sequence[Node]
    call: Call | None
    dead: Sequence[Node]


def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """`value`, with `replace` applied to what its tuples, lists and dictionaries hold."""
    if isinstance(value, dict):
        return {key: replaced(item, replace) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [replaced(item, replace) for item in value]
        return getattr(value, "_make", type(value))(items)
    return replace(value)


class StagedGraph(RunnableGraph):
    """`stage_of` counts the calls before each operation was added.

    `local` is the memory that the traced function allocated itself and writes in place. Each run
    gets its own.
    """

    def __init__(
        self,
        device: Device,
        inputs: Sequence[Node],
        outputs: Sequence[tuple[Node, TensorInfo]],
        calls: Sequence[Call],
        stage_of: Mapping[Node, int],
        local: Collection[Memory],
    ) -> None:
        super().__init__(device, inputs, outputs)
        order = in_order([*(node for call in calls for node in call.nodes), *self.results])
        self._constants: Values = {}
        self._wholes: dict[Node, Node] = {}  # for a local tensor, the first node of its memory
        firsts: dict[object, Node] = {}
        for node in order:
            if isinstance(node, Captured):
                held = self._constants[node] = self._on_device(node.value, "a tensor of the graph")
                if held.internal.memory in local:
                    self._wholes[node] = firsts.setdefault(held.internal.memory, node)
        written = {self._base(node) for call in calls for node in call.written}
        self._written_inputs = [at for at, node in enumerate(self.inputs) if node in written]
        self._stages = self._cut(order, calls, stage_of)

    def _base(self, node: Node) -> Node:
        return self._wholes.get(viewed(node), viewed(node))

    def _cut(
        self, order: Sequence[Node], calls: Sequence[Call], stage_of: Mapping[Node, int]
    ) -> list[_Stage]:
        last = len(calls)
        # A result whose memory this call makes before the last stage is returned as it is.
        self._returned = {
            node
            for node in self.results
            if stage_of.get(self._base(node), last) < last or self._base(node) in self._wholes
        }
        real = {node for call in calls for node in call.nodes} | self._returned
        real |= {node for node in self.results if stage_of.get(node, -1) < last}
        for node in reversed(order):
            for operand in node.operands:
                if stage_of.get(operand, -1) < stage_of[node] or (node in real and _is_view(node)):
                    real.add(operand)
        self._views = [
            [node for node in order if node in real and _is_view(node) and stage_of[node] == at]
            for at in range(last + 1)
        ]
        stages, needed = [], self._with_wholes(self._returned)
        for at, call in reversed([*enumerate([*calls, None])]):
            made = [n for n in order if n in real and stage_of.get(n) == at and not _is_view(n)]
            if call is None:
                made = [node for node in self.results if node not in self._returned]
            sources, graph = self._subgraph(made, {n for n in order if stage_of.get(n) == at})
            used = {*sources, *made, *self._views[at], *(call.nodes if call else ())}
            used = self._with_wholes(used | {view.operands[0] for view in self._views[at]})
            stages.append(_Stage(sources, graph, made, call, [*(used - needed)]))
            needed |= used
        return stages[::-1]

    def _with_wholes(self, nodes: set[Node]) -> set[Node]:
        return nodes | {self._wholes[node] for node in nodes if node in self._wholes}

    def _subgraph(
        self, results: Sequence[Node], inside: set[Node]
    ) -> tuple[list[Node], ScheduledGraph | None]:
        """The nodes that `results` need from outside, and the graph from those to them."""
        clones: dict[Node, Node] = {}
        for node in in_order(results, inside.__contains__):
            clones[node] = Node(node.info)
            if node in inside:
                operands = tuple(clones[operand] for operand in node.operands)
                clones[node] = dataclasses.replace(node, operands=operands)
        sources = [node for node in clones if node not in inside]
        outputs = [(clones[node], node.info) for node in results]
        inputs = [clones[node] for node in sources]
        return sources, ScheduledGraph(self.device, inputs, outputs) if results else None

    def shaders(self) -> Iterator[Shader]:
        for stage in self._stages:
            yield from stage.graph.shaders() if stage.graph else ()
            yield from stage.call.shaders if stage.call else ()

    def run(
        self, inputs: Sequence[Any], outputs: Sequence[Any], numbers: Numbers
    ) -> list[GCTensor]:
        arrays = [at for at in self._written_inputs if isinstance(inputs[at], np.ndarray)]
        for at in arrays:
            check_receives(inputs[at], f"the workload writes its input {at + 1}")
        sources = self._sources(inputs)
        targets = [out if out is None else self._target(out, at) for at, out in enumerate(outputs)]
        values: Values = dict(zip(self.inputs, sources, strict=True))

        def real(value: Any) -> Any:
            if isinstance(value, Node):
                return values[value] if value in values else self._captured(value, values)
            return value.compute(numbers) if issubclass(type(value), Variable) else value

        computed: list[GCTensor] = []
        for stage, views in zip(self._stages, self._views, strict=True):
            if stage.graph is not None:
                given: list[GCTensor | None] = [None] * len(stage.results)
                if stage.call is None:
                    pairs = zip(self.results, targets, strict=True)
                    given = [out for node, out in pairs if node not in self._returned]
                computed = stage.graph.run([*map(real, stage.sources)], given, numbers)
                if stage.call is not None:
                    values.update(zip(stage.results, computed, strict=True))
                    computed = []
            for view in views:
                values[view] = _view_of(real(view.operands[0]), view)
            if (call := stage.call) is not None:
                call.function(*map(real, call.positional), **replaced(call.named, real))
                for node in stage.dead:
                    values.pop(node, None)
        for at in arrays:
            inputs[at][...] = sources[at].numpy()
        for at, (node, out) in enumerate(zip(self.results, targets, strict=True)):
            if node in self._returned:
                computed.insert(at, real(node) if out is None else copy(real(node), out))
        return computed

    def _captured(self, node: Node, values: Values) -> GCTensor:
        held, first = self._constants[node], self._wholes.get(node)
        if first is None:
            return held
        if first is not node:
            whole = values[first] if first in values else self._captured(first, values)
            values[node] = GCTensor(device=self.device)
            values[node].info.internal = held.info.internal
            values[node].internal.attach(whole.internal.ready())
            return values[node]
        values[node] = result_tensor(held.info, self.device)
        if not held.internal.ready().fresh:
            copy(_all_memory(held), _all_memory(values[node]))
        return values[node]


def viewed(node: Node) -> Node:
    """The node whose memory `node` is a view of, or else itself."""
    while _is_view(node):
        node = node.operands[0]
    return node


def _is_view(node: Node) -> bool:
    operation = node.operation
    return isinstance(operation, Select) or (isinstance(operation, Reshape) and operation.is_view)


def _view_of(source: GCTensor, node: Node) -> GCTensor:
    if isinstance(node.operation, Select):
        return select(source, node.operation.selection)
    return reshape(source, node.info.shape)


def _all_memory(held: GCTensor) -> GCTensor:
    return view_of(held, Layout.dense((held.info.total_size // held.info.element_size,)))
