"""The variables of an invocation, which lanes write under their masks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gcrun.backends.sim.lanes import Mask
from gcrun.backends.sim.values import Path, Tree, Value, merged, part_of, with_part
from gcrun.core.dtypes import Array


class Cell:
    """Holds a value for each lane of a mask.

    A store by fewer lanes is kept as a layer above the rest, and is merged in only when other lanes
    look. So a loop counter inside an `if` stays one number, and its stores cost nothing.
    """

    __slots__ = ("_layers", "_owns_top")

    def __init__(self, mask: Mask, value: Tree = None) -> None:
        self._layers = [(mask, value)]
        self._owns_top = False  # nothing else has the arrays of the top layer

    def _top(self, mask: Mask) -> tuple[Mask, Tree]:
        """The top layer, once it has all lanes of a mask."""
        layers = self._layers
        while len(layers) > 1 and not mask.is_within(layers[-1][0]):
            inner, value = layers.pop()
            layers[-1] = (layers[-1][0], merged(inner.on, value, layers[-1][1]))
            self._owns_top = False
        return layers[-1]

    def load(self, mask: Mask) -> Tree:
        top, value = self._layers[-1]
        self._owns_top = False
        return value if top is mask else self._top(mask)[1]

    def store(self, mask: Mask, value: Tree) -> None:
        layers = self._layers
        while layers and layers[-1][0].is_within(mask):
            layers.pop()
        if layers:
            self._top(mask)
        layers.append((mask, value))
        self._owns_top = False

    def load_part(self, mask: Mask, path: Path) -> Value:
        whole = self._top(mask)[1]
        data = part_of(whole.data, path)
        marks = None if whole.undefined is None else part_of(whole.undefined, path)
        if self._owns_top:
            return Value(data.copy(), None if marks is None else marks.copy())
        return Value(data, marks)

    def store_part(self, mask: Mask, path: Path, part: Value) -> None:
        top, whole = self._top(mask)
        on = None if top is mask and all(type(index) is int for index in path) else mask.on
        data = with_part(whole.data, path, part.data, on, in_place=self._owns_top)
        marks = None
        if whole.undefined is not None or part.undefined is not None:
            marks = with_part(whole.marks, path, part.marks, on, in_place=self._owns_top)
        self._layers[-1] = (top, Value(data, marks))
        self._owns_top = True


@dataclass(slots=True)
class Local:
    """A pointer to a part of a variable. `cells` is a tree of Cell, and `path` leads into each.

    `valid` is None, or is false in the lanes where an index was out of bounds.
    """

    cells: Tree
    name: str
    path: Path = ()
    valid: Array | None = None
    length: int = 0  # of an array of images or samplers, whose type may not say

    def merged(self, on: Array, other: Local) -> Local:
        """For one pointer as it was in different rounds of a loop."""
        pairs = zip(self.path, other.path, strict=True)
        path = tuple(a if a is b else np.where(on, a, b) for a, b in pairs)
        valid = np.where(on, *(True if p.valid is None else p.valid for p in (self, other)))
        return Local(self.cells, self.name, path, valid)
