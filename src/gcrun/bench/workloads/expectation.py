"""What a shader's outputs must hold, and how closely when the user does not say."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gcrun.core.dtypes import Array, is_float
from gcrun.core.errors import GCError, did_you_mean
from gcrun.testing.validation.arrays import named_leaves, numeric
from gcrun.testing.validation.tolerances import BoundTolerance, Tolerance
from gcrun.testing.validation.validator import compare

_ROUNDINGS, _HALF_ROUNDINGS = 64, 2  # epsilons; F16 results are summed in F32 as a rule
_INPUT_ROUNDINGS, _MOST_CANCELLED = 4, 2**-10  # epsilons; a share of the lower quartile of results
_FAINTEST = 3  # ULP; a smaller difference between expected values may be their own rounding


class Expectation:
    """`expect` has values for some of the arrays among `arguments`."""

    def __init__(
        self,
        arguments: Mapping[str, Any],
        expect: Mapping[str, Any],
        tolerance: Tolerance | None,
        absolute_fallback: float = 0.0,
    ) -> None:
        self.tolerance, self.absolute_fallback = tolerance, absolute_fallback
        self._before = dict(named_leaves(arguments))
        self._defaults: dict[str, Tolerance] = {}
        self.values = {
            name: self._fitted(name, numeric(value, name))
            for name, value in named_leaves(expect, sorted)
        }
        if expect and not any(value.size for value in self.values.values()):
            raise GCError("the expectation compares nothing: it holds no element")

    def _fitted(self, name: str, wanted: Array) -> Array:
        """An expected value in its argument's shape. A number stands for every element."""
        given = self._before.get(name)
        if not isinstance(given, np.ndarray):
            hint = did_you_mean(name, self._before)
            raise GCError(f"{name!r} is expected, but is not an array among the arguments.{hint}")
        if wanted.size == 1:
            return np.broadcast_to(wanted.reshape(()), given.shape)
        flat = wanted.size == given.size and min(wanted.ndim, given.ndim) == 1
        if wanted.shape != given.shape and not flat:
            raise GCError(f"{name!r} has the shape {given.shape}, but {wanted.shape} is expected")
        return wanted.reshape(given.shape)

    def mismatch(self, arguments: Mapping[str, Any]) -> str:
        """What is wrong with the arguments after a launch, if anything."""
        after = dict(named_leaves(arguments))
        for name, wanted in self.values.items():
            got, rule = after[name], self.tolerance
            if not got.size:
                continue
            if rule is None and is_float(got.dtype):
                if name not in self._defaults:
                    self._defaults[name] = self._default_tolerance(name, got.dtype)
                rule = self._defaults[name]
            report = compare(got, wanted, rule, absolute_fallback=self.absolute_fallback)
            if not report:
                headline, _, details = str(report).partition("\n")
                error = report.largest_errors.absolute
                if rule is not self.tolerance and error < math.inf:
                    room = f"{2 * error:.1e}"
                    headline += f"; if that is rounding, pass --atol {room} or a tolerance"
                return f"{name}: {headline}\n{details}"
        return ""

    @np.errstate(all="ignore")
    def _default_tolerance(self, name: str, dtype: np.dtype[Any]) -> Tolerance:
        """Room for another order or form of the arithmetic, with no absolute floor."""
        wanted, epsilon = self.values[name].astype(np.float64), float(np.spacing(dtype.type(1)))
        arrays = [each for each in self._before.values() if isinstance(each, np.ndarray)]
        inputs = [each for each in arrays if is_float(each.dtype) and each.any()]
        terms = max(each.size for each in arrays) / wanted.size  # of each sum, as far as shapes say
        roundings = max(_ROUNDINGS, math.sqrt(terms) / 2) if dtype.itemsize > 2 else _HALF_ROUNDINGS
        size, ordinary = np.abs(wanted), _lower_quartile(wanted)
        # Terms that cancel leave a small result with the error of an ordinary one.
        is_signed = any((each < 0).any() for each in (wanted, *inputs))
        bound = roundings * epsilon * np.maximum(size, 4 * ordinary * is_signed)
        cancelled = _INPUT_ROUNDINGS * epsilon * _sensitivity(wanted, inputs)
        bound = np.fmax(bound, np.minimum(cancelled, _MOST_CANCELLED * ordinary))
        # What sets the result apart from a constant, or from any one array, must still show.
        alike = [each.reshape(wanted.shape) for each in inputs if each.size == wanted.size]
        faintest = _FAINTEST * np.spacing(size.astype(dtype))
        for base in [np.array(_middle(wanted)), *alike]:
            steps = np.abs(wanted - base)
            is_update = np.may_share_memory(base, self._before[name])
            if typical := _lower_quartile(steps if is_update else steps[steps > faintest]):
                bound = np.fmin(bound, np.maximum(steps, typical) / 4)
        return BoundTolerance(np.nan_to_num(bound), ulps=1)


def _sensitivity(results: Array, inputs: Sequence[Array]) -> Array:
    """How far a result moves for a relative change of its inputs, as their variations suggest.

    It is large for v * v - 1 with v near 1. The input that suggests the least decides.
    """
    ratios: list[Any] = [
        (np.abs(each.reshape(results.shape)) if each.size == results.size else abs(_middle(each)))
        / np.float64(variation)
        for each in inputs
        if (variation := _variation(each))
    ]
    least: Array = functools.reduce(np.minimum, ratios or [np.zeros(())])
    return least * _variation(results)


def _variation(values: Array) -> float:
    return _lower_quartile(values - np.float64(_middle(values)))


def _middle(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.quantile(finite, 0.5, method="lower")) if finite.size else 0.0


def _lower_quartile(values: Array) -> float:
    """Of the sizes that are finite and not zero, so that neither outliers nor padding count."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.quantile(sizes, 0.25)) if sizes.size else 0.0
