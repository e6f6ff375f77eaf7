"""Resizing images."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gcrun.core.arguments import as_enum
from gcrun.core.errors import GCError, Status
from gcrun.core.tensor_info import TensorInfo, dense_info
from gcrun.ops.convolution import geometry
from gcrun.ops.convolution.geometry import Pair, hashable
from gcrun.ops.convolution.windows import WindowKind, WindowOperation
from gcrun.ops.operator import Operator, Output, TensorLike, call_by_signature
from gcrun.ops.plan import NO_NUMBERS
from gcrun.runtime.tensor import GCTensor


class Mode(enum.Enum):
    BILINEAR = "bilinear"
    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"


class _Scaling(NamedTuple):
    """Result i lies at (i * step + start) / parts of the source."""

    step: int
    start: int
    parts: int

    def reads(self, first: int, last: int) -> tuple[int, int]:
        low, high = ((index * self.step + self.start) // self.parts for index in (first, last))
        return low, high + 1

    def words(self) -> tuple[int, ...]:
        """As resize.glsl takes it."""
        fraction = (self.step % self.parts << 32) // self.parts
        return self.step, self.start + self.parts, self.parts, fraction


@dataclass(frozen=True)
class Resize(WindowOperation):
    name = "resize"

    size: tuple[int, int] | None  # None: the output's
    mode: Mode
    align_corners: bool

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (x,) = inputs
        self.check_source(x, mixes=self.mode is Mode.BILINEAR)
        if self.align_corners and self.mode is not Mode.BILINEAR:
            raise GCError(f"align_corners is for the mode bilinear, not {self.mode.value}")
        if self.size:
            sides: Sequence[int] = self.size
        elif output is None:
            raise GCError("the output of resize cannot be blank: it gives the size")
        else:
            geometry.check_image(self.name, output)
            sides = output.shape[-3:-1]
        return dense_info(x, geometry.result_shape(self.name, x, sides, x.shape[-1]))

    def window_kind(self, source: TensorInfo, target: TensorInfo) -> WindowKind:
        rows, columns = map(self._scaling, source.shape[-3:-1], target.shape[-3:-1])
        defines = ["RESAMPLED", *["BILINEAR"] * (self.mode is Mode.BILINEAR)]
        values = {"rows": rows.words(), "columns": columns.words()}
        return WindowKind(defines, rows, columns, values)

    def _scaling(self, source: int, target: int) -> _Scaling:
        if self.align_corners:
            return _Scaling(source - 1, 0, max(target - 1, 1))
        starts = {Mode.BILINEAR: source - target, Mode.NEAREST: 0, Mode.NEAREST_EXACT: source}
        return _Scaling(2 * source, starts[self.mode], 2 * target)


def _operation(mode: str, align_corners: bool, *size: Pair) -> Resize:
    named = mode.replace("-", "_") if isinstance(mode, str) else mode
    sides = geometry.as_pair(size[0], "size") if size else None
    return Resize(sides, as_enum(Mode, named, "mode"), bool(align_corners))


def resize(
    x: TensorLike,
    size: Pair,
    *,
    mode: str = "bilinear",
    align_corners: bool = False,
    out: Output = None,
) -> GCTensor:
    """An NHWC image at another (height, width), as PyTorch's `interpolate`.

    `mode` is "bilinear", "nearest" or "nearest-exact".
    """
    options = (mode, align_corners, hashable(size))
    return call_by_signature(_operation, options, NO_NUMBERS, (x,), out)


class GCScale(Operator):
    """dst = src at the size of dst, as `ops.resize`."""

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        dst: TensorInfo,
        *,
        mode: str = "bilinear",
        align_corners: bool = False,
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        return cls._validate(lambda: _operation(mode, align_corners), [src], dst)

    def configure(
        self, src: GCTensor, dst: GCTensor, *, mode: str = "bilinear", align_corners: bool = False
    ) -> None:
        """Choose the tensors."""
        self._configure(_operation(mode, align_corners), [src], dst)
