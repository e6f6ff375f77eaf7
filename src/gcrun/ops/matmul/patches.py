"""A convolution's A: the patches of an image, which patches.glsl reads where they lie."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from gcrun.core.errors import UnsupportedError
from gcrun.core.layout import Layout
from gcrun.core.sizes import round_up

BINDING = 35  # of patches.glsl's block


class Sampling(Protocol):
    def reads(self, first: int, last: int) -> tuple[int, int]:
        """Along one axis, bounds on what the results from `first` to `last` read, ends included."""


class Sweep(NamedTuple):
    """How a window moves along one axis of an image, which has padding `before` and `after`."""

    size: int
    stride: int
    before: int
    after: int
    dilation: int = 1

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def reads(self, first: int, last: int) -> tuple[int, int]:
        return first * self.stride - self.before, last * self.stride - self.before + self.reach - 1


class Pixels(NamedTuple):
    """The pixels of a result, numbered through all its images, and what they read of the source."""

    source: Layout  # NHWC
    height: int
    width: int
    rows: Sampling
    columns: Sampling

    def span(self, first: int, stop: int) -> tuple[int, int]:
        """Bounds on the positions in the source that those pixels read."""
        return self.box(self.source, first, stop, self.rows, self.columns).span()

    def box(self, layout: Layout, first: int, stop: int, *samplings: Sampling) -> Layout:
        """The least part of an NHWC layout that holds those pixels, or what they sample."""
        low, high = (
            (
                pixel // self.width // self.height,
                pixel // self.width % self.height,
                pixel % self.width,
            )
            for pixel in (first, stop - 1)
        )
        slices = []
        for axis, extent in enumerate(layout.shape[:3]):
            ends = (low[axis], high[axis])
            if low[:axis] != high[:axis]:
                ends = (0, extent - 1)
            elif axis and samplings:
                ends = samplings[axis - 1].reads(*ends)
            start, last = (min(max(end, 0), extent - 1) for end in ends)
            slices.append(slice(start, last + 1))
        return layout.sliced([*slices, slice(None)])

    def runs(
        self, first: int, stop: int, excess: Callable[[int, int], bool]
    ) -> Iterator[tuple[int, int]]:
        """The pixels, halved between images, then rows, then columns, while `excess` holds."""
        if not excess(first, stop):
            yield first, stop
            return
        for unit in (self.height * self.width, self.width, 1):
            lowest, highest = first // unit + 1, (stop - 1) // unit
            if lowest <= highest:
                middle = (lowest + highest + 1) // 2 * unit
                yield from self.runs(first, middle, excess)
                yield from self.runs(middle, stop, excess)
                return
        raise UnsupportedError(
            f"the part of an image of shape {self.source.shape} that one result needs does not "
            "fit this device's bindings (max_storage_bytes)"
        )


class Patches(NamedTuple):
    pixels: Pixels
    rows: Sweep
    columns: Sweep
    channels: int  # of one group

    def grain(self) -> int:
        """Runs of so many channels, or of any divisor, are neighbours and aligned."""
        source = self.pixels.source
        *strides, step = source.broadcast_to(source.shape).strides
        return math.gcd(self.channels, source.offset, *strides) if step == 1 else 1

    def block(self, origin: int, first_line: int, first_k: int) -> bytes:
        """The uniform block, for a group whose first element is at `origin` of the binding."""
        rows, columns, source = self.rows, self.columns, self.pixels.source
        _, height, width, _ = source.shape
        image, row, column, channel = source.strides
        shift = (columns.before + width + columns.after).bit_length()

        def place(y: int, x: int, element: int = 0) -> tuple[int, int]:
            return element + y * row + x * column, (y << shift) + x

        divisors = (self.pixels.width, self.pixels.height, self.channels, columns.size)
        words = [
            *(word for divisor in divisors for word in _reciprocal(divisor)),
            *place(-rows.before, -columns.before, origin),
            *(*place(0, 0, image), *place(rows.stride, 0), *place(0, columns.stride)),
            *(*place(rows.dilation, 0), *place(0, columns.dilation), *place(0, 0, channel)),
            *(first_line, first_k, (1 << shift) - 1, width, height << shift),
        ]
        words += [0] * (round_up(len(words), 4) - len(words))
        return struct.pack(f"<{len(words)}I", *(word % 2**32 for word in words))


def _reciprocal(divisor: int) -> tuple[int, int, int, int]:
    """For patches.glsl's `divided`, by Granlund and Montgomery's multiplication."""
    shift = (divisor - 1).bit_length()
    return divisor, -(-(1 << 31 + shift) // divisor), shift, 0
