"""A user's search space, as a list of candidates with their grids."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gcrun.bench.tuning.search import Candidate
from gcrun.bench.tuning.trials import identity
from gcrun.bench.workloads.expressions import plain, scalars
from gcrun.bench.workloads.grids import Rule, Sizer, as_function
from gcrun.core.errors import GCError

_MOST_COMBINATIONS = 10**6


def _values(name: str, given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values = [plain(value) for value in (given if several else [given])]
    if not values or not all(isinstance(value, int | float | str) for value in values):
        raise GCError(f"{name} needs a list of numbers or strings to try, not {given!r}")
    return list({identity(value): value for value in values}.values())


def combinations(space: Mapping[str, object]) -> Iterator[dict[str, Any]]:
    """With the last parameter varying fastest."""
    if not isinstance(space, Mapping) or not space:
        raise GCError("a search space names values to try, as in {'WG': [32, 64, 128]}")
    axes = [_values(name, given) for name, given in space.items()]
    if (size := math.prod(map(len, axes))) > _MOST_COMBINATIONS:
        raise GCError(f"the space has {size} combinations; keep it within {_MOST_COMBINATIONS}")
    return (dict(zip(space, values, strict=True)) for values in itertools.product(*axes))


def candidates(
    space: Mapping[str, object],
    restrictions: Rule | Iterable[Rule],
    sizer: Sizer,
    fixed: Mapping[str, Any],
) -> list[Candidate]:
    """Every combination that meets the restrictions."""
    every, known = combinations(space), scalars(fixed)
    for name in space.keys() & fixed.keys():
        raise GCError(f"{name} is in the search space, so it cannot have a fixed value too")
    several = isinstance(restrictions, Iterable) and not isinstance(restrictions, str)
    listed: Any = restrictions if several else [restrictions]
    rules = [as_function(rule) for rule in listed]
    allowed = [params for params in every if all(rule(known | params) for rule in rules)]
    if not allowed:
        raise GCError("the restrictions rule out all combinations")
    return [Candidate(params, sizer(params, known)) for params in allowed]
