"""Choosing the workgroups of a launch that is too large to simulate whole."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Sequence

from gcrun.backends.protocol import GridSize


def sample(grid: GridSize, count: int) -> Sequence[int]:
    """About `count` workgroups, by flat index and in order. The same ones each time.

    The corners and the middle of each edge are always among them. Most come in pairs of
    neighbours, since those are the likeliest to race.
    """
    total = math.prod(grid)
    if count >= total:
        return range(total)
    marks = itertools.product(*({0, side // 2, side - 1} for side in grid))
    chosen = {_flat(grid, place) for place in marks}
    for axis in range(3):
        step = math.prod(grid[:axis]) * (grid[axis] > 1)
        chosen |= {step, total - 1 - step}
    others = _others(grid)
    while len(chosen) < count:
        chosen.add(next(others))
    return sorted(chosen)


def _flat(grid: GridSize, place: Sequence[int]) -> int:
    return place[0] + grid.x * (place[1] + grid.y * place[2])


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
