"""A finished graph, ready to run."""

from __future__ import annotations

from gcrun.core.errors import GCError
from gcrun.core.variables import Numbers
from gcrun.ops.fusion.runnable import RunnableGraph
from gcrun.ops.operator import TensorLike, trace_of
from gcrun.ops.plan import NO_NUMBERS


class Workload:
    """What `Sketch.configure` makes. It runs on any tensors of the declared shapes and types."""

    def __init__(self, graph: RunnableGraph, numbers: Numbers = NO_NUMBERS) -> None:
        self.internal = graph
        self._numbers = numbers  # of the call of a fused function that it stands for

    @property
    def dispatch_count(self) -> int:
        """The dispatches of one run."""
        return len([*self.internal.shaders()])

    @property
    def glsl(self) -> list[str]:
        """The complete source of each dispatch's shader, in order."""
        sources = [shader.source for shader in self.internal.shaders()]
        return [source.text for source in sources if source is not None]

    def run(self, *tensors: TensorLike) -> None:
        """Queue the work on the inputs and then the outputs, each in the order declared."""
        count = len(self.internal.inputs)
        if len(tensors) != count + len(self.internal.results):
            raise GCError(
                f"the workload takes {count} inputs and then {len(self.internal.results)} outputs, "
                f"but got {len(tensors)} tensors"
            )
        if trace_of(tensors) is not None:
            raise GCError("a Workload cannot be part of another graph; use its operators there")
        self.internal.run(tensors[:count], tensors[count:], self._numbers)

    def __repr__(self) -> str:
        graph = self.internal
        return (
            f"<Workload of {len(graph.inputs)} inputs, {len(graph.results)} outputs and "
            f"{self.dispatch_count} dispatches on {graph.device.info.id}>"
        )
