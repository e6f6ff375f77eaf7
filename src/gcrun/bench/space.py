"""A user's search space, as a list of candidates with their grids."""

from __future__ import annotations

import itertools
import math
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gcrun.bench.expressions import Expression
from gcrun.bench.search import Candidate
from gcrun.bench.trials import Params, identity
from gcrun.core.errors import GCError
from gcrun.runtime.kernel import as_groups

# A rule is an expression, or a function of a dictionary: a candidate and the scalar arguments.
Rule: TypeAlias = str | Callable[[dict[str, Any]], Any]
Grid: TypeAlias = Rule | int | Sequence[int]
# From a candidate and the scalar arguments to the task of a ShaderJob.
Sizer: TypeAlias = Callable[[Params, dict[str, Any]], dict[str, Any]]
_MOST_COMBINATIONS = 10**6


def number_or_text(text: str) -> int | float | str:
    word = text.strip()
    if re.fullmatch(r"-?(0|[1-9][0-9]*)", word):
        return int(word)
    return float(word) if re.fullmatch(r"-?[0-9]+\.[0-9]*", word) else word


def scalars(values: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers and words among arguments and defines, for expressions to use."""
    plain = {name: _plain(value) for name, value in values.items()}
    return {
        name: number_or_text(value) if isinstance(value, str) else value
        for name, value in plain.items()
        if isinstance(value, numbers.Real | str)
    }


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value


def _rule(rule: Any) -> Callable[[dict[str, Any]], Any]:
    if not (isinstance(rule, str) or callable(rule)):
        raise GCError(f"a restriction is an expression or a function, not {rule!r}")
    return Expression(rule) if isinstance(rule, str) else rule


def launch_size(groups: Grid | None, invocations: Grid | None) -> Sizer:
    """Fractions round up, so that "n / WG" covers n."""
    if (groups is None) == (invocations is None):
        raise GCError("give the size of the launch as either groups or invocations")
    unit, size = ("invocations", invocations) if groups is None else ("groups", groups)
    rule = _rule(size) if isinstance(size, str) or callable(size) else lambda _: size

    def task(params: Params, known: dict[str, Any]) -> dict[str, Any]:
        value: Any = rule({**known, **params})
        sides = value if isinstance(value, tuple | list) else [value]
        whole = [math.ceil(s) if isinstance(s, float) and math.isfinite(s) else s for s in sides]
        return {"params": params, unit: list(as_groups(whole))}

    return task


def _values(name: str, given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values = [_plain(value) for value in (given if several else [given])]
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
    rules = [_rule(rule) for rule in listed]
    allowed = [params for params in every if all(rule(known | params) for rule in rules)]
    if not allowed:
        raise GCError("the restrictions rule out all combinations")
    return [Candidate(params, sizer(params, known)) for params in allowed]
