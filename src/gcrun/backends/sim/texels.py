"""An image or a texel buffer as a shader sees it."""

from __future__ import annotations

import numpy as np

from gcrun.backends.protocol import ImageView, TexelView
from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.memory import Region
from gcrun.backends.sim.observer import Use
from gcrun.backends.sim.transfers import Target, Transfer, marks_at, set_marks
from gcrun.backends.sim.values import MARK, Value, widened
from gcrun.core.dtypes import Array

_AXES = {"buffer": 1, "1d": 1, "2d": 2, "cube": 2, "3d": 3}
_BYTE = np.dtype(np.uint8)


class Texels:
    """`extents` has the shape (axes, levels). The faces of a cube count as layers."""

    def __init__(self, region: Region, view: ImageView | TexelView) -> None:
        self.region = region
        if isinstance(view, TexelView):
            self.format, dim, self.layers = view.format, "buffer", 1
            extents, starts = [(region.size // view.format.size, 1, 1)], [0]
        else:
            self.format, dim, self.layers = view.spec.format, view.dim, view.spec.layers
            levels = range(view.first_level, view.first_level + view.levels)
            extents = [view.spec.extent(level) for level in levels]
            starts = [view.spec.offset(level) - view.spec.offset(levels[0]) for level in levels]
        self.is_buffer, self.is_cube = dim == "buffer", dim.startswith("cube")
        self.is_array = dim.endswith("_array")
        self.axes = _AXES[dim.removesuffix("_array")]
        self.levels = len(extents)
        self.extents = np.array(extents).T[: self.axes]
        self._starts = np.array(starts)

    def locate(self, place: Array, layer: Array | int, level: Array) -> tuple[Array, Array]:
        """The offsets of texels at (axes, lanes), or 0 where there is none; and where there is."""
        exists = (level >= 0) & (level < self.levels) & (layer >= 0) & (layer < self.layers)
        sides, index = self.extents.take(level, 1, mode="clip"), layer
        for axis in reversed(range(self.axes)):
            exists = exists & (place[axis] >= 0) & (place[axis] < sides[axis])
            index = index * sides[axis] + place[axis]
        offsets = self._starts.take(level, mode="clip") + index * self.format.size
        return np.where(exists, offsets, 0), exists

    def _bytes(self) -> Array:
        size, data = self.format.size, self.region.numbers(_BYTE)
        return data[: len(data) - len(data) % size].reshape(-1, size)

    def read(
        self, batch: Batch, transfer: Transfer, lanes: Array, offsets: Array, wanted: Array
    ) -> Value:
        """(4, lanes), with zeros in the lanes that are not `wanted`."""
        size, offsets = self.format.size, offsets[wanted]
        if batch.listeners.access:
            target = Target(self.region, lanes[wanted], offsets[None])
            transfer.announce(batch, target, size, reads=True, writes=False)
        value = Value(np.zeros((4, len(lanes)), self.format.shader_dtype))
        value.data[:, wanted] = self.format.decode(self._bytes()[offsets // size]).T
        if (marks := marks_at(batch, transfer.site, self.region, offsets, 1)) is not None:
            value.undefined = np.zeros(value.data.shape, MARK)
            value.undefined[np.ix_(np.array(self.format.places), wanted)] = marks
        return value

    def write(
        self, batch: Batch, transfer: Transfer, lanes: Array, offsets: Array, texels: Value
    ) -> None:
        """`texels` is (channels, lanes). Those that the format lacks do not matter."""
        size, region = self.format.size, self.region
        channels = widened(texels.data.reshape(-1, texels.data.shape[-1]), len(lanes))
        if channels.dtype.kind in "iu":  # the instruction's signs follow the format
            channels = channels.view(f"{self.format.shader_dtype.kind}{channels.itemsize}")
        data = self.format.encode(np.pad(channels, ((0, 4 - len(channels)), (0, 0))).T)
        if batch.listeners.access:
            target, values = Target(region, lanes, offsets[None]), data.view(f"V{size}").T
            transfer.announce(batch, target, size, reads=False, writes=True, values=values)
        if batch.listeners.encoded:
            kept = self.format.decode(data).T[: len(channels)]
            batch.tell(batch.listeners.encoded, transfer.site, lanes, texels, kept)
        if texels.undefined is not None:
            marks = texels.undefined.reshape(len(channels), -1)
            marks = marks[[place for place in self.format.places if place < len(marks)]]
            batch.report(marks, lanes, transfer.site, Use.STORE, region, offsets + region.start)
        batch.launch.changes += not np.array_equal(self._bytes()[offsets // size], data)
        self._bytes()[offsets // size] = data
        set_marks(region, offsets + np.arange(size)[:, None], 1, None)
