"""Graphs of elementwise operations, flattened into what one shader loads, computes and stores."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, cast

from gcrun.backends.info import Limits
from gcrun.core.sizes import round_up
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.views import updates_whole_words
from gcrun.ops.codegen import scalars
from gcrun.ops.codegen.indexing import IndexMap
from gcrun.ops.operation import Operation
from gcrun.ops.plan import VECTOR_BYTES, Encoder, binding_bytes

# Past these a graph is split: compile time grows faster than the code, and the table must fit the
# 16 kB that a uniform block is sure to hold.
MAX_OPERATIONS = 200
MAX_ACCESSES = 48
MAX_AXES = 384
PUSHED_WORDS = 32  # what push constants are sure to hold; further variables go in the table


@dataclass(frozen=True, eq=False)
class Node:
    """A value in a graph. One without an operation comes from outside."""

    info: TensorInfo
    operation: Operation | None = None
    operands: tuple[Node, ...] = ()


class Stored(NamedTuple):
    """Where a value is in memory: a plan's operand, and the layout to read it by."""

    operand: int
    info: TensorInfo


class TensorAccess(NamedTuple):
    """The load or store of a run of one tensor."""

    number: int
    tensor: Stored
    index_map: IndexMap
    binding: int
    is_store: bool
    size: int  # of its part


@dataclass
class Part:
    """The outputs with one number of elements, which are computed together."""

    size: int
    scope: scalars.Scope
    loads: list[TensorAccess] = field(default_factory=list)
    stores: list[tuple[TensorAccess, str]] = field(default_factory=list)
    values: dict[tuple[Node, IndexMap], str] = field(default_factory=dict)


class NoFitError(Exception):
    """The graph is more than one shader can do."""


class _WritesGlsl(Protocol):
    glsl: Callable[[scalars.Scope, Sequence[str], Sequence[TensorInfo], TensorInfo], str]
    operand_map: Callable[[IndexMap, TensorInfo, TensorInfo], IndexMap]


class ElementwiseProgram:
    """What computes `outputs` from the nodes that are `stored`. The rest are Pointwise or views.

    With `may_broadcast` its shader also serves later calls in which an input is stretched.
    """

    def __init__(
        self,
        outputs: Sequence[tuple[Node, Stored]],
        stored: Mapping[Node, Stored],
        limits: Limits,
        *,
        may_broadcast: bool = False,
    ) -> None:
        self.limits, self.may_broadcast = limits, may_broadcast
        self.constants: list[int | Encoder] = []
        self.variables: list[Encoder] = []
        self.accesses: list[TensorAccess] = []
        self.axes = 0  # of all index maps, with one more for the row of each
        self.parts: dict[int, Part] = {}
        self._stored = stored
        self._bindings: dict[Hashable, int] = {}
        self._operations = 0
        for node, target in outputs:
            size = node.info.size
            part = self.parts.setdefault(
                size, Part(size, scalars.Scope(self._constant, self._variable))
            )
            value = self._value(part, node, IndexMap())
            part.stores.append((self._access(part, target, IndexMap(), is_store=True), value))

    @property
    def part_vectors(self) -> int:
        """The length of `parts` in the shader's table."""
        return len(self.parts)

    @property
    def run(self) -> int:
        """The elements that one invocation computes."""
        return VECTOR_BYTES // max(access.tensor.info.element_size for access in self.accesses)

    def in_place_pairs(self) -> Iterator[tuple[int, int]]:
        """The (input, output) operands where each invocation reads only what it then replaces."""
        loads = [access for access in self.accesses if not access.is_store]
        for part in self.parts.values():
            for store, _ in part.stores:
                written = store.tensor.info
                if not updates_whole_words(written.internal.layout, written.element_size):
                    continue
                alike = [load for load in part.loads if load.index_map == store.index_map]
                unsafe = {load.tensor.operand for load in loads if load not in alike}
                for operand in {load.tensor.operand for load in alike} - unsafe:
                    yield operand, store.tensor.operand

    def _constant(self, bits: int | Encoder) -> str:
        vector, component = divmod(len(self.constants), 4)
        self.constants.append(bits)
        return f"constants[{vector}].{'xyzw'[component]}"

    def _variable(self, encoder: Encoder) -> str:
        if len(self.variables) == PUSHED_WORDS:
            return self._constant(encoder)
        self.variables.append(encoder)
        return f"number{len(self.variables) - 1}"

    def _value(self, part: Part, node: Node, index_map: IndexMap) -> str:
        """The variable for the element of `node` that `index_map` picks."""
        if (node, index_map) not in part.values:
            if node in self._stored:
                value = self._load(part, self._stored[node], index_map)
            else:
                value = self._compute(part, node, index_map)
            part.values[node, index_map] = part.scope.let(node.info, value)
        return part.values[node, index_map]

    def _load(self, part: Part, tensor: Stored, index_map: IndexMap) -> str:
        access = self._access(part, tensor, index_map, is_store=False)
        part.loads.append(access)
        word = f"in{access.number}[k / {4 // tensor.info.element_size}u]"
        return f"{scalars.row_of(tensor.info).load}({word}, k)"

    def _compute(self, part: Part, node: Node, index_map: IndexMap) -> str:
        self._operations += 1
        if self._operations > MAX_OPERATIONS:
            raise NoFitError
        operation = cast("_WritesGlsl", node.operation)
        arguments = [
            self._value(part, operand, operation.operand_map(index_map, operand.info, node.info))
            for operand in node.operands
        ]
        infos = [operand.info for operand in node.operands]
        return operation.glsl(part.scope, arguments, infos, node.info)

    def _access(
        self, part: Part, tensor: Stored, index_map: IndexMap, *, is_store: bool
    ) -> TensorAccess:
        # The accesses to a tensor that is larger than a binding may be far apart at any one time.
        number = len(self.accesses)
        fits = round_up(tensor.info.total_size, VECTOR_BYTES) <= binding_bytes(self.limits)
        shared = fits and not is_store
        key = (tensor.operand, None if shared else number)
        binding = self._bindings.setdefault(key, len(self._bindings))
        if binding >= self.limits.max_storage_bindings or number >= MAX_ACCESSES:
            raise NoFitError
        access = TensorAccess(
            number, tensor, index_map.stored_as(tensor.info), binding, is_store, part.size
        )
        self.accesses.append(access)
        self.axes += max(1, sum(len(layout.shape) + 1 for layout in access.index_map))
        if self.axes > MAX_AXES:
            raise NoFitError
        return access
