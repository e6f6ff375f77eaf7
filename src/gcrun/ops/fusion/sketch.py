"""Building a graph, operator by operator."""

from __future__ import annotations

import array
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from gcrun.core.errors import GCError, Status, status_of
from gcrun.core.tensor_info import TensorInfo, fill_blank
from gcrun.ops.codegen.planning import plan_copy
from gcrun.ops.codegen.program import Node
from gcrun.ops.fusion.launches import Call, StagedGraph, replaced, viewed
from gcrun.ops.fusion.runnable import Captured, RunnableGraph, ScheduledGraph
from gcrun.ops.fusion.workload import Workload
from gcrun.ops.operator import (
    Operation,
    Traced,
    check_matches,
    info_of,
    result_info,
)
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.device import Device
from gcrun.runtime.image import GCImage
from gcrun.runtime.kernel_state import KernelState
from gcrun.runtime.memory import Memory
from gcrun.runtime.tensor import GCTensor, compares_by_value
from gcrun.runtime.tensor_base import TensorBase, copy
from gcrun.runtime.tracing import Trace, tracing


class VirtualTensor(Traced):
    """A value of a Sketch. It has an info but no memory, and operators on it join the sketch."""

    def __init__(self, builder: GraphBuilder, node: Node) -> None:
        self.builder, self.node, self._info = builder, node, node.info.copy()

    @property
    def info(self) -> TensorInfo:
        return self._info

    def numpy(self, *_: object, **__: object) -> NoReturn:
        raise GCError(
            "a tensor of a graph has no values while the graph is being built, so neither NumPy "
            "nor an `if` can use it; apply only gcrun.ops to it, and make it an output to read it"
        )

    def __eq__(self, other: object) -> bool:
        if compares_by_value(other, self.shape):
            self.numpy()
        return self is other

    __hash__ = object.__hash__
    __array__ = __bool__ = __float__ = numpy

    def __repr__(self) -> str:
        return f"<virtual {self.info!r}>"

    def add_to_graph(self, operation: Operation, inputs: Sequence[Any], out: Any) -> Any:
        return self.builder.add(operation, inputs, out)


def check_arguments(op: Callable[..., Any], args: Any, options: Any) -> None:
    if not callable(op) or isinstance(op, type):
        raise GCError(f"a Sketch takes functions of gcrun.ops, such as ops.add, not {op!r}")
    try:
        inspect.signature(op).bind(*args, **options)
    except (TypeError, ValueError) as error:
        raise GCError(f"bad arguments for {getattr(op, '__name__', op)}: {error}") from None


class Sketch:
    """Collects operators into a graph. Only what an output depends on is computed."""

    def __init__(self, device: DeviceLike = None) -> None:
        self.internal = GraphBuilder(as_device(device))
        self._inputs: list[Node] = []
        self._outputs: list[tuple[Node, TensorInfo]] = []

    def input(self, info: TensorInfo) -> VirtualTensor:
        """Declare the next input."""
        if not isinstance(info, TensorInfo) or info.is_blank:
            raise GCError(f"an input of a Sketch needs a TensorInfo with a shape, not {info!r}")
        self._inputs.append(Node(info.copy()))
        return VirtualTensor(self.internal, self._inputs[-1])

    def validate_op(self, op: Callable[..., Any], /, *args: Any, **options: Any) -> Status:
        """Whether `create_op` would accept the same arguments. Changes nothing."""
        count = len(self.internal.calls)
        status = status_of(lambda: self.create_op(op, *args, **options))
        del self.internal.calls[count:]
        return status

    def create_op(self, op: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        """The virtual result of `op`: a function of `gcrun.ops`, or one that calls them.

        A real tensor among the arguments is read by every run. An array is copied now.
        """
        check_arguments(op, args, options)
        if options.get("out") is not None:
            raise GCError(
                "an operator of a Sketch takes no out=; make its result an output, and pass the "
                "tensor when the workload runs"
            )
        return self.internal.apply(lambda: op(*args, **options), lambda _: None)

    def output(self, value: VirtualTensor, info: TensorInfo | None = None) -> TensorInfo:
        """Declare the next output, and return an info for its tensor. `info` can add padding."""
        if not isinstance(value, VirtualTensor | GCTensor):
            raise GCError(f"an output must be the result of an operator, not {value!r}")
        if info is not None and not isinstance(info, TensorInfo):
            raise GCError(f"the info of an output must be a TensorInfo, not {type(info).__name__}")
        node = self.internal.node(value)
        declared = TensorInfo() if info is None else info.copy()
        if declared.is_blank:
            fill_blank(declared, node.info)
        check_matches("the output", declared, node.info)
        self._outputs.append((node, declared))
        return declared.copy()

    def configure(self) -> Workload:
        """Generate and compile the shaders. Later changes to the sketch do not affect them."""
        if not (self._outputs or self.internal.calls):
            raise GCError("the Sketch has no output; declare one with output()")
        return Workload(self.internal.graph(self._inputs, self._outputs))


class GraphBuilder:
    """Turns the operations on one Sketch's tensors into nodes, and notes what writes in place."""

    def __init__(self, device: Device) -> None:
        self.calls: list[Call] = []
        self._device = device
        self._stage_of: dict[Node, int] = {}
        self._made: set[Memory] = set()  # by the traced function itself, and given to a call
        self._written: set[Memory] = set()

    def graph(
        self, inputs: Sequence[Node], outputs: Sequence[tuple[Node, TensorInfo]]
    ) -> RunnableGraph:
        if not self.calls:
            return ScheduledGraph(self._device, inputs, outputs)
        local = self._made & self._written
        return StagedGraph(self._device, inputs, outputs, self.calls, self._stage_of, local)

    def apply(
        self, function: Callable[[], Any], depends_on: Callable[[Callable[[], bytes]], object]
    ) -> Any:
        trace = Trace(self._device, self.add, self.launch, self.copy, depends_on, self._written)
        token = tracing.set(trace)
        try:
            return function()
        finally:
            tracing.reset(token)

    def add(self, operation: Operation, inputs: Sequence[Any], out: Any) -> Any:
        if out is not None and not (isinstance(out, TensorBase) and not out.info.is_blank):
            raise GCError(f"within a graph, out= of {operation.name} must be an allocated tensor")
        operands = tuple(map(self.node, inputs))
        infos = [operand.info for operand in operands]
        info = result_info(operation, infos, None if out is None else out.info)
        node = Node(info, operation, operands)
        self._stage_of[node] = len(self.calls)
        if out is None:
            return VirtualTensor(self, node)
        self.copy(VirtualTensor(self, node), out)
        return out

    def copy(self, source: TensorBase, target: TensorBase) -> None:
        nodes = [self._given(source, "the value", False), self._given(target, "the target", True)]
        steps = plan_copy(self._device, source.info, target.info).steps
        shaders = [step.dispatch.shader for step in steps]
        self.calls.append(Call(copy, nodes, {}, nodes, nodes[1:], shaders))

    def launch(self, kernel: KernelState, groups: Any, arguments: dict[str, Any]) -> None:
        nodes: list[Node] = []
        written: list[Node] = []

        def traced(name: str | None, value: Any) -> Any:
            parameter = kernel.signature.parameters.get(name or "")
            is_written = parameter is not None and parameter.is_written
            if isinstance(value, np.ndarray | bytearray | memoryview | array.array):
                if is_written:
                    raise GCError(
                        f"a launch in a graph cannot update the array {name!r}; pass a GCTensor, "
                        "from gcrun.tensor(array) or gcrun.empty"
                    )
                constant = np.array(value)
                constant.flags.writeable = False  # the launch then refuses to write by a reference
                return constant
            if isinstance(value, GCImage):
                self._note(value.internal.storage.internal.ready(), is_written)
            is_written |= name is not None and bool(kernel.shader.interface.references)
            if not isinstance(value, VirtualTensor | GCTensor):
                return value
            nodes.append(self._given(value, repr(name), is_written))
            written.extend(nodes[-1:] * is_written)
            return nodes[-1]

        kernel.signature.resolve(arguments)
        named = {
            name: replaced(v, functools.partial(traced, name)) for name, v in arguments.items()
        }
        grid = traced(None, groups)
        launch = kernel.launch_indirect if isinstance(grid, Node) else kernel.launch
        self.calls.append(Call(launch, [grid], named, nodes, written, [kernel.shader]))

    def _given(self, value: TensorBase, what: str, is_written: bool) -> Node:
        """The node of a tensor that a call takes. `what` names it in a refusal."""
        node = self.node(value)
        if isinstance(base := viewed(node), Captured) and isinstance(base.value, GCTensor):
            self._note(base.value.internal.ready(what), is_written)
        return node

    def _note(self, memory: Memory, is_written: bool) -> None:
        """From now on the traced function may not change the memory: the call has not run."""
        trace = tracing.get()
        if trace is not None and memory in trace.allocated:
            trace.allocated.remove(memory)
            self._made.add(memory)
        if is_written:
            self._written.add(memory)

    def node(self, value: Any) -> Node:
        if isinstance(value, VirtualTensor):
            if value.builder is not self:
                raise GCError("this tensor belongs to another Sketch, or to an earlier trace")
            return value.node
        info = info_of(value).copy()
        return Captured(info, value=value if isinstance(value, GCTensor) else np.array(value))
