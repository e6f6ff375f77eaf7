"""Local response normalization, which is ACL's normalization layer, as a graph of operators."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gcrun.core.arguments import as_float32, as_int
from gcrun.core.errors import GCError, Status
from gcrun.core.tensor_info import TensorInfo, dense_info
from gcrun.core.views import Selection
from gcrun.ops.convolution.graphs import plan_graph
from gcrun.ops.elementwise import arithmetic
from gcrun.ops.elementwise.casting import cast
from gcrun.ops.movement.joining import pad
from gcrun.ops.movement.views import select
from gcrun.ops.operator import Operation, Operator, Output, TensorLike, call
from gcrun.ops.plan import Plan
from gcrun.ops.reduction import functions
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor

_AXES = {"cross_map": (-1,), "in_map_1d": (-2,), "in_map_2d": (-3, -2)}  # of NHWC


@dataclass(frozen=True)
class LocalResponseNorm(Operation):
    name = "local response normalization"

    axes: tuple[int, ...]
    size: int
    factor: float
    beta: float
    kappa: float

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (x,) = inputs
        if not (x.data_type.is_float and -self.axes[0] <= len(x.shape) <= 4):
            raise GCError(f"{self.name} takes an NHWC image of floats, not {x!r}")
        return dense_info(x, x.shape)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        return plan_graph(device, self._computed, inputs, output)

    def _computed(self, x: Any) -> Any:
        rank, axes = x.ndim, [axis % x.ndim for axis in self.axes]
        padded = pad(x, [(self.size // 2,) * 2 if i in axes else (0, 0) for i in range(rank)])
        steps = tuple((axis, 1) for axis in (*range(rank), *axes))  # the windows overlap
        windows = Selection((*x.shape, *[self.size] * len(axes)), (0,) * rank, steps)
        values = cast(select(padded, windows), "f32")
        total = functions.sum(values * values, axis=tuple(range(rank, rank + len(axes))))
        scale = arithmetic.pow(total * self.factor + self.kappa, -self.beta)
        return cast(cast(x, "f32") * scale, x.data_type)


def _operation(
    norm_type: str, size: int, alpha: float, beta: float, kappa: float, is_scaled: bool
) -> LocalResponseNorm:
    if not isinstance(norm_type, str) or norm_type.lower() not in _AXES:
        raise GCError(f"{norm_type!r} is not a known norm_type; choose from {', '.join(_AXES)}")
    if as_int(size, "size", 1) % 2 == 0:
        raise GCError(f"a window has its element in the middle, so size must be odd, not {size}")
    axes = _AXES[norm_type.lower()]
    factor = as_float32(alpha, "alpha") / (size ** len(axes) if is_scaled else 1)
    numbers = as_float32(beta, "beta"), as_float32(kappa, "kappa")
    return LocalResponseNorm(axes, int(size), factor, *numbers)


def local_response_norm(
    x: TensorLike,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    norm_type: str = "cross_map",
    out: Output = None,
) -> GCTensor:
    """x / (k + alpha * m)^beta, where m is the mean square of a window around each element.

    The window spans `size` channels, or with `norm_type` columns, or rows and columns.
    """
    return call(_operation(norm_type, size, alpha, beta, k, is_scaled=True), [x], out)


class GCNormalizationLayer(Operator):
    """As `ops.local_response_norm`. Unless `is_scaled`, it takes the squares' sum, not mean."""

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        dst: TensorInfo,
        *,
        norm_type: str = "cross_map",
        size: int = 5,
        alpha: float = 1e-4,
        beta: float = 0.5,
        kappa: float = 1.0,
        is_scaled: bool = True,
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        options = (norm_type, size, alpha, beta, kappa, is_scaled)
        return cls._validate(lambda: _operation(*options), [src], dst)

    def configure(
        self,
        src: GCTensor,
        dst: GCTensor,
        *,
        norm_type: str = "cross_map",
        size: int = 5,
        alpha: float = 1e-4,
        beta: float = 0.5,
        kappa: float = 1.0,
        is_scaled: bool = True,
    ) -> None:
        """Choose the tensors. `dst` may be blank."""
        self._configure(_operation(norm_type, size, alpha, beta, kappa, is_scaled), [src], dst)
