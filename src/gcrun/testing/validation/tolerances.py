"""The rules by which one element matches its reference.

A rule sees a block of elements at a time. Under every rule equal elements match, NaN matches only
NaN, and an infinity only itself.
"""

from __future__ import annotations

import abc
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from gcrun.core.dtypes import Array, DataTypeLike, as_data_type
from gcrun.core.errors import GCError
from gcrun.testing.validation.arrays import Index, is_float, numeric

finfo: Callable[[np.dtype[Any]], Any] = ml_dtypes.finfo  # unlike NumPy's, it knows BF16


class Tolerance(abc.ABC):
    """The base of the rules that `compare` and `validate` take."""

    def _for_shape(self, shape: tuple[int, ...]) -> Tolerance:
        """The rule, ready for a target of this shape."""
        return self

    def _converted(self, target: Array, reference: Array) -> tuple[Array, Array]:
        """Both sides as the rule sees them: a float reference is rounded as the target was."""
        if is_float(target.dtype):
            return target, reference.astype(target.dtype, copy=False)
        return target, reference

    @abc.abstractmethod
    def _within(self, target: Array, reference: Array, index: Index) -> Array:
        """Which elements of the block at `index` are close enough, given that both are finite."""

    def _matches(self, target: Array, reference: Array, index: Index) -> Array:
        target, reference = self._converted(target, reference)
        if is_float(target.dtype):
            rounded = reference.astype(target.dtype, copy=False)
            same: Array = (target == rounded) | (np.isnan(target) & np.isnan(reference))
        elif is_float(reference.dtype):  # == would round a 64-bit integer to a float
            same = distance(target, reference) == 0
        else:
            same = target == reference
        if not same.all():
            finite = np.isfinite(target) & np.isfinite(reference)
            same |= finite & self._within(target, reference, index)
        return same


def distance(target: Array, reference: Array) -> Array:
    """|target - reference| in a float type that holds both exactly."""
    long = any(side.itemsize > (8 if is_float(side.dtype) else 4) for side in (target, reference))
    difference: Array = np.subtract(target, reference, dtype=np.longdouble if long else np.float64)
    return np.abs(difference, out=difference)


def steps_between(target: Array, reference: Array) -> Array:
    """The distance in units in the last place. Floats must be finite, and of one type."""
    if not is_float(target.dtype):
        return distance(target, reference)
    if target.itemsize > 8:  # no integer type can number its values
        return np.asarray(distance(target, reference) / np.spacing(np.abs(reference)))
    return distance(_ranks(target), _ranks(reference))


def _ranks(values: Array) -> Array:
    """Integers in the order of the floats, one apart for neighbours, with both zeros at 0."""
    bits = np.abs(values).view(f"i{values.itemsize}")
    return np.where(np.signbit(values), -bits, bits)


def _rounded(limit: float, dtype: np.dtype[Any]) -> np.floating[Any]:
    """A limit in the float type of the data, as ACL has it, unless it would overflow there."""
    fits = is_float(dtype) and limit <= float(finfo(dtype).max)
    rounded: np.floating[Any] = (dtype.type if fits else np.float64)(limit)
    return rounded


def last_place(values: Array, dtype: np.dtype[Any]) -> Array:
    """The size of one unit in the last place of `dtype` at each value."""
    if not is_float(dtype):
        return np.ones(values.shape)
    kind = finfo(dtype)
    magnitude = np.clip(np.abs(values, dtype=np.float64), float(kind.tiny), float(kind.max))
    unit: Array = np.ldexp(float(kind.eps), np.frexp(magnitude)[1] - 1)
    return unit


def non_negative(value: object, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise GCError(f"{what} must be a number that is not negative, not {value!r}")
    return float(value)


class _Typed(Tolerance):
    """A rule that can be told which float type to compare in; by default the target's."""

    value: float | None

    def __init__(self, data_type: DataTypeLike | None) -> None:
        self._type = None if data_type is None else as_data_type(data_type)

    def _converted(self, target: Array, reference: Array) -> tuple[Array, Array]:
        if self._type is not None and self._type.is_float:
            narrowed = target.astype(self._type.dtype, copy=False)
            if not (np.isinf(narrowed) & np.isfinite(target)).any():  # such values would all match
                target = narrowed
        return super()._converted(target, reference)

    def __repr__(self) -> str:
        value = "" if self.value is None else f"{self.value:g}"
        return f"{type(self).__name__}({value})"


class AbsoluteTolerance(_Typed):
    """|target - reference| <= value. With no value: the type's epsilon, or 0 for integers."""

    def __init__(
        self, value: float | None = None, *, data_type: DataTypeLike | None = None
    ) -> None:
        super().__init__(data_type)
        self.value = None if value is None else non_negative(value, "a tolerance")

    def _within(self, target: Array, reference: Array, index: Index) -> Array:
        if not is_float(target.dtype):
            return distance(target, reference) <= (self.value or 0)
        value = float(finfo(target.dtype).eps) if self.value is None else self.value
        limit = _rounded(value, target.dtype)
        within: Array = np.abs(np.subtract(target, reference, dtype=limit.dtype)) <= limit
        return within


class RelativeTolerance(_Typed):
    """|target - reference| <= value * |reference|, by Arm Compute Library's rule.

    That rule also passes any difference up to 1e-5, and up to 0.01 where the reference is 0 or
    the type is F16. `floor` puts one figure in place of both; 0 makes the rule purely relative.
    """

    value: float

    def __init__(
        self, value: float, *, floor: float | None = None, data_type: DataTypeLike | None = None
    ) -> None:
        super().__init__(data_type)
        self.value = non_negative(value, "a tolerance")
        self._floor = None if floor is None else non_negative(floor, "floor")

    def _within(self, target: Array, reference: Array, index: Index) -> Array:
        floors = (0.01, 0.01 if target.dtype.type is np.float16 else 1e-5)
        limits = (self.value, *(floors if self._floor is None else (self._floor, self._floor)))
        share, at_zero, elsewhere = (_rounded(limit, target.dtype) for limit in limits)
        error = distance(target, reference)
        near = error <= np.where(reference == 0, at_zero, elsewhere)
        within: Array = near | (error / np.abs(reference, dtype=error.dtype) <= share)
        return within


class ULPTolerance(Tolerance):
    """At most `value` steps from the reference to the target, among the target type's numbers."""

    def __init__(self, value: float) -> None:
        self.value = non_negative(value, "a tolerance")

    def _within(self, target: Array, reference: Array, index: Index) -> Array:
        return steps_between(target, reference) <= self.value

    def __repr__(self) -> str:
        return f"ULPTolerance({self.value:g})"


class WrapTolerance(Tolerance):
    """Integers at most `value` apart on the circle of their type, where 255 is next to 0."""

    def __init__(self, value: float) -> None:
        self.value = non_negative(value, "a tolerance")

    def _matches(self, target: Array, reference: Array, index: Index) -> Array:
        if is_float(target.dtype):
            raise GCError(f"only integers wrap around, and the target holds {target.dtype}")
        return super()._matches(target, reference, index)

    def _within(self, target: Array, reference: Array, index: Index) -> Array:
        error = distance(target, reference)
        around = np.abs(2.0 ** (8 * target.itemsize) - error)
        within: Array = np.minimum(error, around) <= self.value
        return within

    def __repr__(self) -> str:
        return f"WrapTolerance({self.value:g})"


class BoundTolerance(Tolerance):
    """|target - reference| <= bound + `ulps` units in the last place of the target's type.

    `bound` has a value for each element, or broadcasts to the target. The reference keeps its
    own precision, so pass it in float64.
    """

    def __init__(self, bound: object, *, ulps: float = 0.0) -> None:
        self.bound = numeric(bound, "a bound")
        self._ulps = non_negative(ulps, "ulps")

    def _for_shape(self, shape: tuple[int, ...]) -> Tolerance:
        try:
            return BoundTolerance(np.broadcast_to(self._fitted(shape), shape), ulps=self._ulps)
        except ValueError:
            raise GCError(
                f"the tolerance is for a result of shape {self.bound.shape}, not {shape}"
            ) from None

    def _fitted(self, shape: tuple[int, ...]) -> Array:
        """The bound without leading dimensions of 1 that the target does not have."""
        extra = max(0, self.bound.ndim - len(shape))
        return self.bound.reshape(self.bound.shape[extra:])

    def _converted(self, target: Array, reference: Array) -> tuple[Array, Array]:
        return target, reference

    def _within(self, target: Array, reference: Array, index: Index) -> Array:
        allowed = self.bound[index] + self._ulps * last_place(reference, target.dtype)
        within: Array = distance(target, reference) <= allowed
        return within

    def __repr__(self) -> str:
        return "a bound per element"


class AnyTolerance(Tolerance):
    """What one or more of `rules` passes. They compare in the target's type."""

    def __init__(self, rules: Sequence[Tolerance]) -> None:
        self.rules = tuple(rules)

    def _within(self, target: Array, reference: Array, index: Index) -> Array:
        verdicts = [rule._within(target, reference, index) for rule in self.rules]  # noqa: SLF001
        return np.asarray(np.logical_or.reduce(verdicts))

    def __repr__(self) -> str:
        return " or ".join(map(repr, self.rules))
