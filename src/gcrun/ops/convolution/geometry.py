"""Images, and the windows that move over them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.layout import Layout
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.matmul.patches import Sweep

Pair: TypeAlias = int | Sequence[int]  # one number for both, or (down, across)
Margins: TypeAlias = int | str | Sequence[int | Sequence[int]]

_LONGEST_SIDE = 1 << 28
_MOST_PIXELS = 1 << 31
_SMALLEST_BINDING = 1 << 27


def hashable(option: Any) -> Any:
    """With tuples for lists, so that a plan can be filed under it."""
    return tuple(map(hashable, option)) if isinstance(option, list | tuple) else option


def _two(value: Any, what: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise GCError(f"{what} is one number or two, as (height, width), not {value!r}")
    return value


def as_pair(value: Pair, what: str, low: int = 1) -> tuple[int, int]:
    first, second = (as_int(each, what, low, _LONGEST_SIDE) for each in _two(value, what))
    return first, second


class Movement(NamedTuple):
    """How a window moves, down and across, whatever its size."""

    stride: tuple[int, int]
    padding: tuple[tuple[int, int], ...] | None  # before and after; None for "same"
    dilation: tuple[int, int]

    @classmethod
    def of(cls, stride: Pair, padding: Margins, dilation: Pair = 1) -> Movement:
        steps, spacing = as_pair(stride, "stride"), as_pair(dilation, "dilation")
        if isinstance(padding, str):
            if padding.lower() not in ("same", "valid"):
                raise GCError(f'padding is numbers, "same" or "valid", not {padding!r}')
            if padding.lower() == "valid":
                return cls(steps, ((0, 0), (0, 0)), spacing)
            if steps != (1, 1):
                raise GCError(f'padding="same" needs a stride of 1, not {stride}; give numbers')
            return cls(steps, None, spacing)
        return cls(
            steps, tuple(as_pair(p, "padding", 0) for p in _two(padding, "padding")), spacing
        )

    def sweeps(self, size: Sequence[int]) -> tuple[Sweep, Sweep]:
        def sweep(axis: int) -> Sweep:
            total = (size[axis] - 1) * self.dilation[axis]
            before, after = self.padding[axis] if self.padding else (total // 2, total - total // 2)
            return Sweep(size[axis], self.stride[axis], before, after, self.dilation[axis])

        return sweep(0), sweep(1)


def nhwc(info: TensorInfo) -> Layout:
    """A lone image is a batch of one."""
    layout = info.internal.layout
    return layout.expanded(0) if len(layout.shape) == 3 else layout


def reads_image(info: TensorInfo) -> bool:
    """Whether a view is better read in place than copied.

    Channels that lie apart are read one by one. That costs nothing unless they make whole quads.
    """
    layout = nhwc(info)
    channels, step = layout.shape[-1], layout.strides[-1]
    fits = 2 * channels * abs(step) * info.element_size <= _SMALLEST_BINDING
    return step == 1 or (channels % 4 != 0 and fits)


def check_image(name: str, x: TensorInfo) -> None:
    if len(x.shape) not in (3, 4) or 0 in x.shape[-3:-1]:
        raise GCError(
            f"{name} takes images of shape (batch, height, width, channels), or one without the "
            f"batch, and of one pixel at least; not {x.shape}"
        )


def result_shape(name: str, x: TensorInfo, sides: Sequence[int], channels: int) -> tuple[int, ...]:
    shape = (*x.shape[:-3], *sides, channels)
    if max(*sides, *x.shape[-3:-1]) > _LONGEST_SIDE or math.prod(shape[:-1]) >= _MOST_PIXELS:
        raise UnsupportedError(
            f"{name} takes sides of at most 2^28 and makes fewer than 2^31 pixels, so it cannot "
            f"make {shape} of {x.shape}"
        )
    return shape


def swept_sides(name: str, x: TensorInfo, sweeps: Sequence[Sweep], ceil: bool = False) -> list[int]:
    """The places of the window. With `ceil`, the last may hang over the padding's end."""
    padded = [s.before + n + s.after for s, n in zip(sweeps, x.shape[-3:-1], strict=True)]
    if math.prod(padded) > _MOST_PIXELS:
        raise UnsupportedError(f"{name} takes padded images of at most 2^31 pixels, not {padded}")
    sides = []
    for sweep, extent in zip(sweeps, padded, strict=True):
        steps = (extent - sweep.reach + ceil * (sweep.stride - 1)) // sweep.stride
        if steps < 0:
            raise GCError(
                f"the window of {name} spans {sweeps[0].reach}x{sweeps[1].reach}, more than the "
                f"padded {padded[0]}x{padded[1]} of an NHWC image of shape {x.shape}"
            )
        sides.append(steps + (not ceil or steps * sweep.stride < extent - sweep.after))
    return sides
