"""A user's search space, as a list of candidates with their grids."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gcrun.bench.expressions import Expression
from gcrun.bench.search import Candidate
from gcrun.bench.trials import identity
from gcrun.core.errors import GCError
from gcrun.runtime.kernel import as_groups

# A rule is an expression, or a function of a dictionary: a candidate and the scalar arguments.
Rule: TypeAlias = str | Callable[[dict[str, Any]], Any]
Grid: TypeAlias = Rule | int | Sequence[int]
_MOST_COMBINATIONS = 10**6


def scalars(values: Mapping[str, Any]) -> dict[str, Any]:
    plain = {name: _plain(value) for name, value in values.items()}
    return {name: value for name, value in plain.items() if isinstance(value, numbers.Real | str)}


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value


def _rule(rule: Rule) -> Callable[[dict[str, Any]], Any]:
    if not (isinstance(rule, str) or callable(rule)):
        raise GCError(f"a restriction is an expression or a function, not {rule!r}")
    return Expression(rule) if isinstance(rule, str) else rule


def grid(groups: Grid, known: dict[str, Any]) -> list[int]:
    """The workgroups along x, y and z. Fractions round up, so that "n / WG" covers n."""
    value: Any = _rule(groups)(known) if isinstance(groups, str) or callable(groups) else groups
    sides = value if isinstance(value, tuple | list) else [value]
    whole = [math.ceil(s) if isinstance(s, float) and math.isfinite(s) else s for s in sides]
    return list(as_groups(whole))


def _values(name: str, given: object) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values = [_plain(value) for value in (given if several else [given])]  # type: ignore[attr-defined]
    if not values or not all(isinstance(value, int | float | str) for value in values):
        raise GCError(f"{name} needs a list of numbers or strings to try, not {given!r}")
    return list({identity(value): value for value in values}.values())


def candidates(
    space: Mapping[str, object],
    restrictions: Rule | Iterable[Rule],
    groups: Grid,
    fixed: Mapping[str, Any],
) -> list[Candidate]:
    """Every combination that meets the restrictions, with the last parameter varying fastest."""
    if not isinstance(space, Mapping) or not space:
        raise GCError("a search space names values to try, as in {'WG': [32, 64, 128]}")
    for name in space.keys() & fixed.keys():
        raise GCError(f"{name} is in the search space, so it cannot have a fixed value too")
    axes = [_values(name, given) for name, given in space.items()]
    if (size := math.prod(map(len, axes))) > _MOST_COMBINATIONS:
        raise GCError(f"the space has {size} combinations; keep it within {_MOST_COMBINATIONS}")
    one = isinstance(restrictions, str) or callable(restrictions)
    rules = list(map(_rule, [restrictions] if one else restrictions))  # type: ignore[arg-type]
    groups, known = _rule(groups) if isinstance(groups, str) else groups, scalars(fixed)
    found = []
    for values in itertools.product(*axes):
        params = dict(zip(space, values, strict=True))
        if all(rule(known | params) for rule in rules):
            found.append(Candidate(params, [params, grid(groups, known | params)]))
    if not found:
        raise GCError(f"the restrictions rule out all {size} combinations")
    return found
