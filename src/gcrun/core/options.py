"""Options that operators and their references have in common."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gcrun.core.arguments import as_enum, as_float32, as_int
from gcrun.core.errors import GCError
from gcrun.core.variables import Variable, exact


class ConvertPolicy(enum.Enum):
    """What an integer result does when its type cannot hold it."""

    WRAP = "wrap"
    SATURATE = "saturate"

    __hash__ = object.__hash__  # Enum's is written in Python, and slows every call


class RoundingPolicy(enum.Enum):
    """How a scaled integer product becomes an integer."""

    TO_ZERO = "to_zero"
    TO_NEAREST_UP = "to_nearest_up"
    TO_NEAREST_EVEN = "to_nearest_even"

    __hash__ = object.__hash__


class ActivationFunction(enum.Enum):
    IDENTITY = "identity"
    LINEAR = "linear"
    ABS = "abs"
    SQUARE = "square"
    SQRT = "sqrt"
    RELU = "relu"
    BOUNDED_RELU = "bounded_relu"
    LU_BOUNDED_RELU = "lu_bounded_relu"
    LEAKY_RELU = "leaky_relu"
    SOFT_RELU = "soft_relu"
    ELU = "elu"
    LOGISTIC = "logistic"
    TANH = "tanh"
    HARD_SWISH = "hard_swish"
    SWISH = "swish"
    GELU = "gelu"
    SIGMOID = LOGISTIC  # other names for the same members
    SILU = SWISH


# The textbook form of each function that has parameters. ACL defaults a and b to 0 throughout,
# which makes a bare TANH all zeros.
_DEFAULTS = {
    ActivationFunction.LINEAR: (1.0, 0.0),
    ActivationFunction.BOUNDED_RELU: (6.0, 0.0),
    ActivationFunction.LU_BOUNDED_RELU: (6.0, 0.0),
    ActivationFunction.LEAKY_RELU: (0.01, 0.0),
    ActivationFunction.ELU: (1.0, 0.0),
    ActivationFunction.TANH: (1.0, 1.0),
    ActivationFunction.SWISH: (1.0, 0.0),
}


@dataclass(frozen=True, init=False, eq=False)
class Activation:
    """An activation function with its parameters. Those left out give its textbook form."""

    function: ActivationFunction
    a: float
    b: float

    def __init__(
        self, function: ActivationFunction | str, a: float | None = None, b: float | None = None
    ) -> None:
        function = as_enum(ActivationFunction, function, "activation")
        object.__setattr__(self, "function", function)
        for name, value, default in zip("ab", (a, b), _DEFAULTS.get(function, (0, 0)), strict=True):
            number: Any = default if value is None else value
            if not isinstance(number, Variable):
                number = as_float32(number, f"activation {name}")
            object.__setattr__(self, name, number)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> Hashable:
        return self.function, exact(self.a), exact(self.b)


ActivationLike: TypeAlias = Activation | ActivationFunction | str


def as_activation(value: ActivationLike) -> Activation:
    return value if isinstance(value, Activation) else Activation(value)


@dataclass(frozen=True, init=False)
class FixedPointStage:
    """GEMMLowp's output stage: clamp(round(v * multiplier / 2^(31 + shift)) + offset).

    `multiplier` and `shift` are one integer each, or one per column. Equal bounds mean none.
    """

    multiplier: int | tuple[int, ...]
    shift: int | tuple[int, ...]
    offset: int
    bounds: tuple[int, int] | None

    def __init__(
        self,
        multiplier: int | Sequence[int],
        shift: int | Sequence[int],
        offset: int,
        bounds: Sequence[int] | None = None,
    ) -> None:
        low, high = -(2**31), 2**31 - 1
        limits = None if bounds is None else _integers(bounds, "a bound", low, high)
        if limits is not None and (
            isinstance(limits, int) or len(limits) != 2 or limits[0] > limits[1]
        ):
            raise GCError(f"bounds must be (lowest, highest), not {bounds!r}")
        object.__setattr__(self, "multiplier", _integers(multiplier, "a multiplier", low, high))
        object.__setattr__(self, "shift", _integers(shift, "a shift", -31, 31))
        object.__setattr__(self, "offset", as_int(offset, "an output offset", -(2**30), 2**30))
        object.__setattr__(self, "bounds", limits if limits and limits[0] < limits[1] else None)


def _integers(value: int | Sequence[int], what: str, low: int, high: int) -> int | tuple[int, ...]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Sequence):
        return tuple(as_int(item, what, low, high) for item in value)
    return as_int(value, what, low, high)
