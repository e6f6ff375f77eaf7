"""How a product's tiles fill a GPU, in waves of one for each compute unit, and how splits help."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

from gcrun.backends.info import DeviceInfo
from gcrun.core.sizes import ceil_div
from gcrun.ops.matmul.problem import BATCH, Axes, M, N
from gcrun.ops.matmul.tilings import Kind, Tiling

_MOST_SPLITS = 32
_SHORTEST_SPLIT = 128  # of K
_MOST_WAVES = 16  # with more, a partly filled one hardly counts


class TailCut(NamedTuple):
    """A product as a body that fits whole waves, and the tail that is left."""

    body: Axes
    start: Axes  # of the tail
    tail: Axes


def units_of(info: DeviceInfo) -> int:
    """The compute units, or a guess where the API does not tell."""
    return info.compute_units or (64 if info.kind == "discrete" else 8)


def tail_cut(info: DeviceInfo, kind: Kind, tiling: Tiling, size: Axes) -> TailCut | None:
    """The cut, along one axis, that leaves the least for the tail. None if there is no such cut."""
    sides = (1, *tiling.tile(info, kind)[:2])
    counts = [ceil_div(size[axis], sides[axis]) for axis in (BATCH, M, N)]
    tiles = math.prod(counts)
    in_waves = tiles - tiles % units_of(info)
    if in_waves in (0, tiles):
        return None
    layers = [tiles // count for count in counts]  # the tiles at one position along each axis
    axis = min((BATCH, M, N), key=lambda axis: in_waves % layers[axis])
    name, cut = Axes._fields[axis], in_waves // layers[axis] * sides[axis]
    if not cut:
        return None
    body, tail = (size._replace(**{name: extent}) for extent in (cut, size[axis] - cut))
    return TailCut(body, Axes(**{name: cut}), tail)


def with_splits(info: DeviceInfo, kind: Kind, tiling: Tiling, size: Axes) -> Iterator[Tiling]:
    """The tiling as it is, and with each split of K that fills one to four waves."""
    yield tiling
    units, tiles = units_of(info), tiling.workgroups(tiling.tiles(info, kind, size))
    most = min(_MOST_SPLITS, size.k // max(tiling.tile(info, kind)[2], _SHORTEST_SPLIT))
    if most < 2 or tiles > _MOST_WAVES * units:
        return

    def filling(count: int, *waves: int) -> list[int]:
        return sorted({min(each * units // max(count, 1), most) for each in waves} - {0, 1})

    for splits in filling(tiles, 1, 2, 4):
        yield dataclasses.replace(tiling, splits=splits)
    if tiling.splits_tail and (cut := tail_cut(info, kind, tiling, size)):
        for splits in filling(tiling.tiles(info, kind, cut.tail), 1, 2):
            yield dataclasses.replace(tiling, splits=splits, tail=1)
