"""Numbers that a plan leaves open, so that it serves every call whatever their values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np

Numbers: TypeAlias = Mapping[Any, Any]  # what one call gives for a plan's variables


class Variable:
    """Stands in an operation where a number would."""

    def __init__(self, compute: Callable[[Numbers], Any]) -> None:
        self.compute = compute


@functools.cache
def named(name: str) -> Variable:
    """The number that each call gives under this name."""
    return Variable(operator.itemgetter(name))


def derived(function: Callable[[Any], Any], value: Any) -> Any:
    """`function(value)`: now for a number, and in every call for a variable."""
    if not isinstance(value, Variable):
        return function(value)
    compute = value.compute
    return Variable(lambda numbers: function(compute(numbers)))


def exact(value: Any) -> Hashable:
    """A key under which 0.0 and -0.0 differ, as do 1 and 1.0, and a NaN equals itself."""
    if isinstance(value, float):
        return value.hex()
    return (value.dtype.str, value.tobytes()) if isinstance(value, np.generic) else value
