"""What a shader's outputs must hold, and how closely when the user does not say."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, did_you_mean
from gcrun.testing.validation.arrays import named_leaves, numeric
from gcrun.testing.validation.tolerances import BoundTolerance, Tolerance
from gcrun.testing.validation.validator import compare

_ROUNDINGS, _HALF_ROUNDINGS = 64, 2  # epsilons; F16 results are summed in F32 as a rule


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
            if rule is None and got.dtype.kind == "f":
                rule = self._default_tolerance(name, got.dtype)
            report = compare(got, wanted, rule, absolute_fallback=self.absolute_fallback)
            if not report:
                return f"{name}: {report}"
        return ""

    def _default_tolerance(self, name: str, dtype: np.dtype[Any]) -> Tolerance:
        """Room for sums in another order, in proportion to the data and with no absolute floor."""
        wanted = self.values[name].astype(np.float64)
        arrays = [each for each in self._before.values() if isinstance(each, np.ndarray)]
        terms = max(each.size for each in arrays) / wanted.size  # of each sum, as far as shapes say
        roundings = max(_ROUNDINGS, math.sqrt(terms) / 2) if dtype.itemsize > 2 else _HALF_ROUNDINGS
        with np.errstate(all="ignore"):
            size = np.abs(wanted)
            # Terms that cancel leave a small result with the error of an ordinary one.
            if any((each < 0).any() for each in (wanted, *arrays) if each.dtype.kind == "f"):
                size = np.maximum(size, 4 * _lower_quartile(size))
            bound = roundings * float(np.finfo(dtype).eps) * size
            # A small update of large values must still show.
            if self._before[name].any():
                steps = np.abs(wanted - self._before[name])
                bound = np.fmin(bound, np.maximum(steps, _lower_quartile(steps)) / 4)
        return BoundTolerance(np.nan_to_num(bound), ulps=1)


def _lower_quartile(sizes: Array) -> float:
    """Of those that are finite and not zero, so that neither outliers nor padding count."""
    ordinary = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.quantile(ordinary, 0.25)) if ordinary.size else 0.0
