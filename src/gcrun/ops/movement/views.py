"""Views: tensors that share the memory of another, and cost no dispatch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gcrun.core import views
from gcrun.core.errors import GCError, Status
from gcrun.core.layout import Layout
from gcrun.core.tensor_info import TensorInfo, dense_info, info_with
from gcrun.ops.codegen.indexing import IndexMap
from gcrun.ops.codegen.planning import plan_copy
from gcrun.ops.codegen.scalars import Scope
from gcrun.ops.operator import Operation, Operator, Output, TensorLike, Traced, call, info_of
from gcrun.ops.plan import Plan
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor, tensor, view_of


class Movement(Operation):
    """An operation whose plan is copies, which take any layout."""

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        return True

    def writes_view(self, info: TensorInfo) -> bool:
        return True


@dataclass(frozen=True)
class Select(Movement):
    """A view as a node of a graph. A generated shader reads through it, and its plan is a copy."""

    name = "a view"
    takes_any_type = True

    selection: views.Selection

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        return dense_info(inputs[0], self.selection.shape)

    def view(self, source: TensorInfo) -> TensorInfo:
        """The selected elements, where they lie in the memory of `source`."""
        return info_with(source.internal.with_layout(self.selection.of(source.internal.layout)))

    def operand_map(self, index_map: IndexMap, operand: TensorInfo, output: TensorInfo) -> IndexMap:
        return index_map.then(self.selection.of(Layout.dense(operand.shape)))

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        return values[0]

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        return plan_copy(device, self.view(inputs[0]), output)


def select(x: TensorLike, selection: views.Selection, out: Output = None) -> GCTensor:
    """A view, or with `out` a copy of it."""
    if out is not None or isinstance(x, Traced):
        return call(Select(selection), [x], out)
    source = x if isinstance(x, GCTensor) else tensor(x)
    return view_of(source, selection.of(source.info.internal.layout))


def permute(x: TensorLike, axes: Iterable[int] | None = None, *, out: Output = None) -> GCTensor:
    """A view with the dimensions in the order of `axes`, or else reversed."""
    return select(x, views.permuted(info_of(x).shape, axes), out)


def broadcast_to(x: TensorLike, shape: int | Iterable[int], *, out: Output = None) -> GCTensor:
    """A read-only view that repeats `x` to fill `shape`, by NumPy's rule."""
    return select(x, views.broadcast(info_of(x).shape, shape), out)


class GCPermute(Operator):
    """Copies src into dst, with the dimensions in the order of `axes`."""

    @classmethod
    def validate(cls, src: TensorInfo, dst: TensorInfo, axes: Iterable[int]) -> Status:
        """Whether `configure` would accept such tensors and axes."""
        return cls._validate(lambda: _permutation(src, axes), [src], dst)

    def configure(self, src: GCTensor, dst: GCTensor, axes: Iterable[int]) -> None:
        """Choose the tensors and the order. `dst` may be blank."""
        self._configure(_permutation(src, axes), [src], dst)


def _permutation(src: object, axes: Iterable[int]) -> Select:
    if not isinstance(src, TensorInfo | GCTensor):
        raise GCError(f"permute needs a tensor or its info, not {type(src).__name__}")
    return Select(views.permuted(src.shape, axes))
