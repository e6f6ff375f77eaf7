"""Filtering, by the equations of the Vulkan specification's chapter on image operations."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.texels import Texels
from gcrun.backends.sim.transfers import Transfer
from gcrun.backends.sim.values import Value, computed, rearranged, stacked
from gcrun.core.dtypes import Array
from gcrun.core.images import BORDERS, COMPARISONS, CUBE_FACES, Sampler

# For each face of a cube, the directions of its s and t and that in which it lies.
_FACES = np.array(
    [
        [[0, 0, -1], [0, -1, 0], [1, 0, 0]],
        [[0, 0, 1], [0, -1, 0], [-1, 0, 0]],
        [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
        [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
        [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
        [[-1, 0, 0], [0, -1, 0], [0, 0, -1]],
    ]
)
_BORDER_COLOURS = dict(zip(BORDERS, ((0, 0, 0, 0), (0, 0, 0, 1), (1, 1, 1, 1)), strict=True))
_GATHERED = ((0, 1), (1, 1), (1, 0), (0, 0))


def _along_face(face: Array, direction: Array) -> Array:
    turned: Array = np.einsum("lij,jl->il", _FACES[face], direction)
    return turned


def _on_cube(direction: Array) -> tuple[Array, Array]:
    """The face that a direction points at, and the place on it from 0 to 1."""
    axis = 2 - abs(direction)[::-1].argmax(0)
    face = 2 * axis + (np.choose(axis, direction) < 0)
    turned = _along_face(face, direction)
    return face, turned[:2] / turned[2] / 2 + 0.5


def _wrapped(index: Array, side: Array, mode: str) -> Any:
    if mode == "repeat":
        return index % side
    if mode == "mirrored_repeat":
        return np.minimum(index % (2 * side), (-1 - index) % (2 * side))
    if mode == "mirror_clamp_to_edge":
        index = np.maximum(index, -1 - index)
    return index if mode == "clamp_to_border" else np.clip(index, 0, side - 1)


def _whole(array: Array) -> Array:
    return np.clip(np.nan_to_num(np.floor(array)), -(2**40), 2**40).astype(np.int64)  # type: ignore[no-any-return]


@dataclass
class Lookup:
    """One instruction's reads through one sampler. Every array has a last axis for `lanes`.

    `coordinate` ends with the layer, if there are layers. `reference` is for depth comparisons.
    """

    batch: Batch
    transfer: Transfer
    lanes: Array
    texels: Texels
    sampler: Sampler
    coordinate: Array
    reference: Array | None

    def __post_init__(self) -> None:
        texels, self._layer, self._face = self.texels, np.zeros(1, np.int64), np.zeros(1, np.int64)
        faces = CUBE_FACES if texels.is_cube else 1
        if texels.is_array and len(self.coordinate) > texels.axes + texels.is_cube:
            layer = _whole(np.rint(self.coordinate[texels.axes + texels.is_cube]))
            self._layer = np.clip(layer, 0, texels.layers // faces - 1) * faces
        self._place = self.coordinate[: texels.axes]
        if texels.is_cube:
            self._face, self._place = _on_cube(self.coordinate[:3])

    def level_of_detail(self, *gradients: Array) -> Any:
        gradients = tuple(each[: self.texels.axes + self.texels.is_cube] for each in gradients)
        if self.texels.is_cube:
            at = _along_face(self._face, self.coordinate[:3])
            turned = (_along_face(self._face, each) for each in gradients)
            gradients = tuple((d[:2] * at[2] - at[:2] * d[2]) / (2 * at[2] ** 2) for d in turned)
        scales = [np.linalg.norm(each * self.texels.extents[:, :1], axis=0) for each in gradients]
        return np.log2(np.maximum(*scales))

    def level(self, detail: Array) -> Any:
        """The level to read, which may lie between two."""
        detail = np.clip(np.nan_to_num(detail), *self.sampler.lods).clip(0, self.texels.levels - 1)
        return np.ceil(detail + 0.5) - 1 if self.sampler.filters[2] == "nearest" else detail

    def sample(self, detail: Array, offset: Array | int) -> Value:
        magnify, minify, _ = self.sampler.filters
        is_magnified = np.clip(detail, *self.sampler.lods) <= 0
        is_linear = np.where(is_magnified, magnify == "linear", minify == "linear")
        detail = self.level(detail)
        first, terms = _whole(detail), []
        for level, share in ((first, 1 - detail % 1), (first + 1, detail % 1)):
            at = self._scaled(level) + offset - 0.5 * is_linear
            fraction = np.nan_to_num(at % 1) * is_linear
            for corner in itertools.product((0, 1), repeat=self.texels.axes):
                steps = np.array(corner)[:, None]
                weight = share * np.where(steps, fraction, 1 - fraction).prod(0)
                if weight.any():
                    terms.append((weight, self._texel(_whole(at) + steps, level, weight > 0)))
        if len(terms) == 1:
            return terms[0][1]
        is_float = terms[0][1].data.dtype.kind == "f"
        total = sum(weight * each.data if is_float else each.data for weight, each in terms)
        return computed(total, *(each.undefined for _, each in terms))  # type: ignore[arg-type]

    def gather(self, channel: int, offsets: Array) -> Value:
        """`offsets` is (axes, lanes), or with one more axis in front has one for each texel."""
        level, wanted = np.zeros(1, np.int64), np.ones(len(self.lanes), bool)
        first = _whole(self._scaled(level) - 0.5)
        steps = offsets if offsets.ndim == 3 else np.array(_GATHERED)[..., None] + offsets
        found = [self._texel(first + step, level, wanted) for step in steps]
        return rearranged(lambda *arrays: stacked(*(each[channel] for each in arrays)), *found)

    def _scaled(self, level: Array) -> Any:
        sides = self.texels.extents.take(level, 1, mode="clip")
        return self._place * sides if self.sampler.normalized else self._place

    def _texel(self, index: Array, level: Array, wanted: Array) -> Value:
        texels, face = self.texels, self._face
        sides = texels.extents.take(level, 1, mode="clip")
        if texels.is_cube:  # a texel past an edge is on the next face
            turned = np.vstack([(2 * index + 1) / sides - 1, np.ones(len(face))])
            face, place = _on_cube(np.einsum("lij,il->jl", _FACES[face], turned))
            index = np.clip(_whole(place * sides), 0, sides - 1)
        else:
            index = np.array(list(map(_wrapped, index, sides, self.sampler.addresses)))
        offsets, exists = texels.locate(index, self._layer + face, level)
        value = texels.read(self.batch, self.transfer, self.lanes, offsets, exists & wanted)
        if (is_border := wanted & ~exists).any():
            colour, places = np.array([0, 0, 0, 1]), texels.format.places
            colour[places] = np.array(_BORDER_COLOURS[self.sampler.border])[places]
            value.data[:, is_border] = colour[:, None]
        if self.reference is not None:
            value.data[0] = wanted & self._passes(self.reference, value.data[0])
        return value

    def _passes(self, reference: Array, depth: Array) -> Any:
        if self.texels.format.numeric == "unorm":
            reference = np.clip(reference, 0, 1)
        bits = COMPARISONS.index(self.sampler.compare or "never")  # less, equal and greater
        return bits >> (reference >= depth).astype(int) + (reference > depth) & 1 != 0
