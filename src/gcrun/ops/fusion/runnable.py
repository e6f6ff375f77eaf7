"""Graphs that can run on tensors."""

from __future__ import annotations

import abc
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo, check_not_repeated, fill_blank
from gcrun.core.variables import Numbers
from gcrun.core.views import overlaps
from gcrun.ops.codegen.program import Node, Stored
from gcrun.ops.fusion.graph import in_order
from gcrun.ops.fusion.schedule import Schedule, schedule
from gcrun.ops.operator import check_matches
from gcrun.runtime.device import Device
from gcrun.runtime.recent import remember
from gcrun.runtime.temporaries import result_tensor
from gcrun.runtime.tensor import GCTensor, tensor
from gcrun.runtime.tensor_base import copy
from gcrun.shader.compiled import Shader

_MAX_SCHEDULES = 32


@dataclass(frozen=True, eq=False)
class Captured(Node):
    """A real tensor or an array that an operator of the graph was given."""

    value: Any = None


class RunnableGraph(abc.ABC):
    """Checks the tensors of each run against those that were declared."""

    def __init__(
        self, device: Device, inputs: Sequence[Node], outputs: Sequence[tuple[Node, TensorInfo]]
    ) -> None:
        self.device = device
        self.inputs = list(inputs)
        self.results = [node for node, _ in outputs]
        self._output_infos = [info for _, info in outputs]

    @abc.abstractmethod
    def run(
        self, inputs: Sequence[Any], outputs: Sequence[Any], numbers: Numbers
    ) -> list[GCTensor]:
        """An output of None is allocated here."""

    @abc.abstractmethod
    def shaders(self) -> Iterator[Shader]:
        """That of each dispatch, for tensors exactly as declared."""

    def _sources(self, inputs: Sequence[Any]) -> list[GCTensor]:
        sources = list(inputs)
        for index, node in enumerate(self.inputs):
            value = sources[index]
            is_ready = type(value) is GCTensor and value.internal.device is self.device
            if not is_ready or value.internal.info.internal.key != node.info.internal.key:
                sources[index] = self._checked(
                    value, node.info, f"input {index + 1} of the workload"
                )
        return sources

    def _target(self, value: Any, index: int) -> GCTensor:
        info = self._output_infos[index]
        if value is None:
            return result_tensor(info, self.device)
        what = f"output {index + 1} of the workload"
        if not isinstance(value, GCTensor):
            raise GCError(f"{what} must be a GCTensor, not {type(value).__name__}")
        if self._on_device(value, what).info.is_blank:
            fill_blank(value.info, info)
            value.allocate()
        check_not_repeated(what, value.info)
        return self._checked(value, info, what)

    def _checked(self, value: Any, declared: TensorInfo, what: str) -> GCTensor:
        held = self._on_device(value, what)
        if held.info.internal.key != declared.internal.key:
            check_matches(what, held.info, declared)
        return held

    def _on_device(self, value: Any, what: str) -> GCTensor:
        if not isinstance(value, GCTensor):
            return tensor(value, device=self.device)
        if value.device is not self.device:
            self.device.sync()  # a device that was closed and opened again says so here
            raise GCError(
                f"{what} is on {value.device.info.id}, but the workload is on "
                f"{self.device.info.id}; move it with gcrun.tensor(t, device=...)"
            )
        return value


class ScheduledGraph(RunnableGraph):
    """A graph of operations, with a schedule for each set of layouts that it has met."""

    def __init__(
        self, device: Device, inputs: Sequence[Node], outputs: Sequence[tuple[Node, TensorInfo]]
    ) -> None:
        super().__init__(device, inputs, outputs)
        self._captured: list[GCTensor] = []
        self._captured_operands: dict[Node, int] = {}
        self._schedules: dict[Hashable, Schedule] = {}
        for node in in_order(self.results):
            if isinstance(node, Captured):
                held = self._on_device(node.value, "a tensor that the graph uses")
                if held not in self._captured:
                    self._captured.append(held)
                self._captured_operands[node] = len(inputs) + self._captured.index(held)
        self.declared()

    def run(
        self, inputs: Sequence[Any], outputs: Sequence[Any], numbers: Numbers
    ) -> list[GCTensor]:
        device, sources = self.device, self._sources(inputs)
        sources += self._captured
        targets = [*map(self._target, outputs, range(len(outputs)))]
        operands, first = sources + targets, len(sources)
        buffers: list[Any] = []
        key: tuple[Hashable, ...] = (device.internal.info,)
        for operand in operands:
            state = operand.internal
            if (memory := state.memory) is None or device.internal.mapped:
                role = "an input" if len(buffers) < first else "an output"
                memory = state.ready(f"{role} of the workload")
            buffers.append(memory.buffer)
            key += (state.info.internal.key,)
        plan, in_place = self._schedules.get(key) or self._schedule([t.info for t in operands])

        detours = []  # an output that would spoil another tensor goes through a tensor of its own
        for target in range(first, len(operands)) if len(set(buffers)) < len(buffers) else ():
            out = operands[target]
            neighbours = [other for other in operands[target + 1 :] if _overlap(out, other)]
            if any(_overlap(out, other, only_elements=True) for other in neighbours):
                raise GCError("two outputs of the workload share memory; give each its own tensor")
            shared = {(i, target) for i in range(first) if _overlap(operands[i], out)}
            if neighbours or not shared <= in_place:
                detours.append(target)
                operands[target] = result_tensor(out.info, device)
        if detours or plan.scratch:
            operands += plan.allocate_scratch(device)
            buffers = [operand.internal.ready().buffer for operand in operands]
        device.internal.run(plan.bind(device, tuple(buffers), numbers), operands)
        for target in detours:
            copy(operands[target], targets[target - first])
        return targets

    def shaders(self) -> Iterator[Shader]:
        return (step.dispatch.shader for step in self.declared().plan.steps)

    def declared(self) -> Schedule:
        sources = [node.info for node in self.inputs] + [held.info for held in self._captured]
        return self._schedule([*sources, *self._output_infos])

    def _schedule(self, infos: Sequence[TensorInfo]) -> Schedule:
        """The schedule for operands with these layouts."""
        key = (self.device.internal.info, *[info.internal.key for info in infos])
        found = self._schedules.get(key)
        if found is None:
            placed = [Stored(operand, info.copy()) for operand, info in enumerate(infos)]
            inputs = list(zip(self.inputs, placed, strict=False))
            for node, operand in self._captured_operands.items():
                check_matches("a tensor that the graph uses", infos[operand], node.info)
                inputs.append((node, placed[operand]))
            outputs = list(zip(self.results, placed[-len(self.results) :], strict=True))
            found = schedule(self.device, inputs, outputs)
            remember(self._schedules, key, found, _MAX_SCHEDULES)
        return found


def _overlap(first: GCTensor, second: GCTensor, *, only_elements: bool = False) -> bool:
    """Whether the two have a word in common, or with `only_elements` an element."""
    one, other = first.info.internal, second.info.internal
    size = 4 if only_elements else one.dtype.itemsize
    return first.internal.memory is second.internal.memory and overlaps(
        one.layout, other.layout, size
    )
