"""Max and average pooling."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from gcrun.core.arguments import as_enum
from gcrun.core.errors import GCError, Status
from gcrun.core.tensor_info import TensorInfo, dense_info
from gcrun.ops.convolution import geometry
from gcrun.ops.convolution.geometry import Margins, Movement, Pair, hashable
from gcrun.ops.convolution.windows import WindowKind, WindowOperation
from gcrun.ops.operator import Operator, Output, TensorLike, call_by_signature
from gcrun.ops.plan import NO_NUMBERS
from gcrun.runtime.tensor import GCTensor

_LARGE_WINDOW = 256  # from here on, a workgroup shares one out


class PoolingType(enum.Enum):
    MAX = "max"
    AVG = "avg"


@dataclass(frozen=True)
class Pool(WindowOperation):
    pooling: PoolingType
    size: tuple[int, int]
    movement: Movement
    ceil_mode: bool
    counts_padding: bool

    @property
    def name(self) -> str:
        return f"{self.pooling.value}_pool2d"

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (x,), sweeps = inputs, self.movement.sweeps(self.size)
        self.check_source(x, mixes=self.pooling is PoolingType.AVG)
        if any(max(sweep.before, sweep.after) >= sweep.size for sweep in sweeps):
            raise GCError(f"the padding of {self.name} must be less than its size, {self.size}")
        sides = geometry.swept_sides(self.name, x, sweeps, self.ceil_mode)
        return dense_info(x, geometry.result_shape(self.name, x, sides, x.shape[-1]))

    def window_kind(self, source: TensorInfo, target: TensorInfo) -> WindowKind:
        rows, columns = self.movement.sweeps(self.size)
        taps = min(rows.size, source.shape[-3]) * min(columns.size, source.shape[-2])
        defines = ["MEAN" if self.pooling is PoolingType.AVG else "LARGEST"]
        defines += ["SHARED_WINDOW"] * (taps >= _LARGE_WINDOW)
        values = {"rows": rows[:4], "columns": columns[:4], "COUNTS_PADDING": self.counts_padding}
        zero = source.qinfo.offset if source.qinfo else 0
        return WindowKind(defines, rows, columns, values | {"ZERO": zero}, taps)


def _operation(
    pooling: str, size: Pair, stride: Pair | None, padding: Margins, *flags: bool
) -> Pool:
    extents = geometry.as_pair(size, "size")
    movement = Movement.of(extents if stride is None else stride, padding)
    return Pool(as_enum(PoolingType, pooling, "pooling type"), extents, movement, *map(bool, flags))


def max_pool2d(
    x: TensorLike,
    size: Pair,
    *,
    stride: Pair | None = None,
    padding: Margins = 0,
    ceil_mode: bool = False,
    out: Output = None,
) -> GCTensor:
    """The largest value of each window of an NHWC image. `stride` is `size` unless it is given."""
    options = hashable(("max", size, stride, padding, ceil_mode, True))
    return call_by_signature(_operation, options, NO_NUMBERS, (x,), out)


def avg_pool2d(
    x: TensorLike,
    size: Pair,
    *,
    stride: Pair | None = None,
    padding: Margins = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    out: Output = None,
) -> GCTensor:
    """The mean of each window of an NHWC image, summed in F32. Padding counts as zeros."""
    options = hashable(("avg", size, stride, padding, ceil_mode, count_include_pad))
    return call_by_signature(_operation, options, NO_NUMBERS, (x,), out)


class GCPoolingLayer(Operator):
    """`ops.max_pool2d` or `ops.avg_pool2d`, as `pool_type` is "max" or "avg"."""

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        dst: TensorInfo,
        pool_type: str,
        size: Pair,
        *,
        stride: Pair | None = None,
        padding: Margins = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        options = (pool_type, size, stride, padding, ceil_mode, count_include_pad)
        return cls._validate(lambda: _operation(*options), [src], dst)

    def configure(
        self,
        src: GCTensor,
        dst: GCTensor,
        pool_type: str,
        size: Pair,
        *,
        stride: Pair | None = None,
        padding: Margins = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        """Choose the tensors. `dst` may be blank."""
        operation = _operation(pool_type, size, stride, padding, ceil_mode, count_include_pad)
        self._configure(operation, [src], dst)
