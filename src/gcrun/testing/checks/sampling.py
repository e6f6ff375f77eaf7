"""Choosing the workgroups of a launch that is too large to simulate whole."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Sequence

from gcrun.backends.protocol import GridSize

_SHARE_OF_EDGES = 0.8


def corners(grid: GridSize) -> Sequence[int]:
    """The least sample that touches every edge, by flat index and in order."""
    places = itertools.product(*({0, side - 1} for side in grid))
    return sorted(_flat(grid, place) for place in places)


def sample(grid: GridSize, count: int) -> Sequence[int]:
    """About `count` workgroups, by flat index and in order. The same ones each time.

    The corners and the middle of each edge are always among them, and so are the whole edges if
    they leave room for others. The rest come in pairs of neighbours, the likeliest to race.
    """
    total = math.prod(grid)
    if count >= total:
        return range(total)
    marks = itertools.product(*({0, side // 2, side - 1} for side in grid))
    chosen = {_flat(grid, place) for place in marks}
    for axis in range(3):
        step = math.prod(grid[:axis]) * (grid[axis] > 1)
        chosen |= {step, total - 1 - step}
    if len(edges := {*itertools.islice(_edges(grid), 3 * count)}) < count * _SHARE_OF_EDGES:
        chosen |= edges
    others = _others(grid)
    while len(chosen) < count:
        chosen.add(next(others))
    return sorted(chosen)


def _flat(grid: GridSize, place: Sequence[int]) -> int:
    return place[0] + grid.x * (place[1] + grid.y * place[2])


def _edges(grid: GridSize) -> Iterator[int]:
    """The workgroups that are the first or the last on all axes but one; corners come again."""
    for axis in range(3):
        ends = [range(side) if at == axis else {0, side - 1} for at, side in enumerate(grid)]
        yield from (_flat(grid, place) for place in itertools.product(*ends))


def _others(grid: GridSize) -> Iterator[int]:
    """Pairs for ever: in turn on a face of the grid, and anywhere."""
    rng, axes = random.Random(0), [axis for axis in range(3) if grid[axis] > 1]
    for is_on_face in itertools.cycle((len(axes) > 1, False)):
        place = [rng.randrange(side) for side in grid]
        if is_on_face:
            axis = rng.choice(axes)
            place[axis] = rng.choice((0, grid[axis] - 1))
        yield _flat(grid, place)
        axis = rng.choice(axes)
        place[axis] = min(place[axis] + 1, grid[axis] - 1)
        yield _flat(grid, place)
