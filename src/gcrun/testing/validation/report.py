"""The outcome of a comparison, in words that point at the bug."""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.testing.validation import patterns
from gcrun.testing.validation.arrays import Index, blocks
from gcrun.testing.validation.comparison import Comparison
from gcrun.testing.validation.tolerances import distance

_SHOWN = 5
ZEROS_WOULD_PASS = "a result of all zeros would have passed too"


class ValidationError(AssertionError):
    """A result does not match its reference. `report` has the details of a comparison."""

    report: Report | None = None


class ComparisonError(ValidationError, GCError):
    """The shapes differ, or no element is picked. That fails a test, and is bad input too."""


class Mismatch(NamedTuple):
    coordinates: tuple[int, ...]
    target: Any
    reference: Any
    error: float


class Differences:
    """The arrays behind a Report, and how far apart they are where they mismatch."""

    def __init__(self, comparison: Comparison, mismatches: Array, rule: str) -> None:
        self._comparison, self.mismatches, self.rule = comparison, mismatches, rule
        self.target, self.reference = comparison.target, comparison.reference
        self.inputs: Mapping[str, object] | None = None  # those that `validate` was given
        self.is_image = False  # whether the target was a two-dimensional GCImage

    def doubt(self) -> str:
        """Why a pass proves little, if it does."""
        if not self._comparison.size:
            return "nothing but the shapes was compared: both arrays are empty"
        if not self._comparison.zeros_would_pass():
            return ""
        return (
            f"{ZEROS_WOULD_PASS} under {self.rule}, though the reference is not zero; "
            "tighten the tolerance or its floor, or test with larger values"
        )

    def failed_blocks(self) -> Iterator[Index]:
        every = blocks(self.mismatches.shape, self._comparison.block_size)
        return (index for index in every if self.mismatches[index].any())

    def errors(self, index: Index) -> Array:
        """The size of each mismatch in a block: infinite for a NaN, and -1 for a match."""
        with np.errstate(all="ignore"):
            errors = distance(self.target[index], self.reference[index])
        errors[np.isnan(errors)] = np.inf
        errors[~self.mismatches[index]] = -1
        return errors

    def candidates(self) -> Iterator[Mismatch]:
        """The worst few of each block."""
        for index in self.failed_blocks():
            errors = self.errors(index)
            for _ in range(_SHOWN):
                place = np.unravel_index(errors.argmax(), errors.shape)
                if errors[place] < 0:
                    break
                at = tuple(int(part.start + i) for part, i in zip(index, place, strict=True))
                yield Mismatch(at, self.target[at], self.reference[at], float(errors[place]))
                errors[place] = -1


class Report:
    """What `compare` found. It is true when the comparison passed; `str` explains it.

    `mismatches` is a boolean array in the target's shape and `count` its sum. Of the `compared`
    elements, `allowed` could mismatch. `worst` lists the largest errors with their coordinates,
    `bounding_box` has a slice for each dimension, and `patterns` describes what stands out.
    `largest_errors` has the `absolute`, `relative` and `ulp` error, even of elements that match.
    """

    def __init__(
        self,
        target: Array,
        reference: Array,
        mismatches: Array,
        rule: str,
        compared: int,
        allowed: int,
        block_size: int,
        _comparison: Comparison | None = None,
    ) -> None:
        comparison = _comparison or Comparison(target, reference, [])
        comparison.block_size = block_size
        self.internal = found = Differences(comparison, mismatches, rule)
        self.mismatches, self.compared, self.allowed = mismatches, compared, allowed
        self.count = int(np.count_nonzero(mismatches))
        self.passed = self.count <= self.allowed
        self.largest_errors = comparison.largest_errors()
        self.worst: list[Mismatch] = []
        self.bounding_box: Index | None = None
        self.patterns: list[str] = []
        if self.count:
            self.worst = heapq.nlargest(_SHOWN, found.candidates(), key=lambda one: one.error)
            self.bounding_box = patterns.bounding_box(mismatches)
            values = (found.target[index][mismatches[index]] for index in found.failed_blocks())
            self.patterns = patterns.in_values(values, self.count) + patterns.in_places(mismatches)
        if not self.passed and comparison.transposed_would_pass():
            self.patterns = ["the result is transposed: it matches with rows and columns swapped"]

    def save(
        self, path: str | os.PathLike[str], *, inputs: Mapping[str, object] | None = None
    ) -> tuple[Path, Path]:
        """Write the arrays to `path` + ".npz" and a heat map to `path` + ".png"; return both."""
        from gcrun.testing.validation.artifacts import save_report

        return save_report(self, path, inputs or {})

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<Report: {self._headline()}>"

    def _headline(self) -> str:
        rule = self.internal.rule
        if not self.count:
            return f"all {self.compared} elements match under {rule}"
        share = f"{100 * self.count / self.compared:.3g}%"
        allowed = f"; {self.allowed} may" if self.allowed else ""
        return f"{self.count} of {self.compared} elements ({share}) differ under {rule}{allowed}"

    def __str__(self) -> str:
        if self.bounding_box is None:
            return f"{self._headline()}\n  {self.largest_errors}"
        box = ", ".join(f"{part.start}:{part.stop}" for part in self.bounding_box)
        lines = [self._headline(), f"  bounding box: [{box}] of shape {self.mismatches.shape}"]
        lines += [f"  pattern: {pattern}" for pattern in self.patterns]
        for at, target, reference, error in self.worst:
            off = f", off by {error:.3g}" if error < np.inf else ""
            lines.append(f"  at {list(at)}: got {target!s}, expected {reference!s}{off}")
        return "\n".join([*lines, f"  {self.largest_errors}"])
