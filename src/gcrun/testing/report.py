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
from gcrun.testing import patterns
from gcrun.testing.arrays import Index, blocks
from gcrun.testing.tolerances import distance

_SHOWN = 5


class ValidationError(AssertionError):
    """A result does not match its reference. `report` has the details of a comparison."""

    report: Report | None = None
    _inputs: Mapping[str, object] | None = None


class ShapeError(ValidationError, GCError):
    """Two shapes differ, which both fails a test and makes a comparison impossible."""


class Mismatch(NamedTuple):
    coordinates: tuple[int, ...]
    target: Any
    reference: Any
    error: float


class Report:
    """What `compare` found. It is true when the comparison passed; `str` explains it.

    `mismatches` is a boolean array in the target's shape and `count` its sum. Of the `compared`
    elements, `allowed` could mismatch. `worst` lists the largest errors with their coordinates,
    `bounding_box` has a slice for each dimension, and `patterns` describes what stands out.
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
    ) -> None:
        self._target, self._reference, self._rule = target, reference, rule
        self._block_size = block_size
        self.mismatches, self.compared, self.allowed = mismatches, compared, allowed
        self.count = int(np.count_nonzero(mismatches))
        self.passed = self.count <= allowed
        self.worst: list[Mismatch] = []
        self.bounding_box: Index | None = None
        self.patterns: list[str] = []
        if self.count:
            self.worst = heapq.nlargest(_SHOWN, self._candidates(), key=lambda one: one.error)
            self.bounding_box = patterns.bounding_box(mismatches)
            values = (target[index][mismatches[index]] for index in self._failed_blocks())
            self.patterns = patterns.in_values(values, self.count) + patterns.in_places(mismatches)

    def _failed_blocks(self) -> Iterator[Index]:
        every = blocks(self.mismatches.shape, self._block_size)
        return (index for index in every if self.mismatches[index].any())

    def _errors(self, index: Index) -> Array:
        """The size of each mismatch in a block: infinite for a NaN, and -1 for a match."""
        with np.errstate(all="ignore"):
            errors = distance(self._target[index], self._reference[index])
        errors[np.isnan(errors)] = np.inf
        errors[~self.mismatches[index]] = -1
        return errors

    def _candidates(self) -> Iterator[Mismatch]:
        """The worst few of each block."""
        for index in self._failed_blocks():
            errors = self._errors(index)
            for _ in range(_SHOWN):
                place = np.unravel_index(errors.argmax(), errors.shape)
                if errors[place] < 0:
                    break
                at = tuple(int(part.start + i) for part, i in zip(index, place, strict=True))
                yield Mismatch(at, self._target[at], self._reference[at], float(errors[place]))
                errors[place] = -1

    def save(
        self, path: str | os.PathLike[str], *, inputs: Mapping[str, object] | None = None
    ) -> tuple[Path, Path]:
        """Write the arrays to `path` + ".npz" and a heat map to `path` + ".png"; return both."""
        from gcrun.testing.artifacts import save_report

        return save_report(self, path, inputs or {})

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<Report: {self._headline()}>"

    def _headline(self) -> str:
        if not self.count:
            return f"all {self.compared} elements match under {self._rule}"
        share = f"{100 * self.count / self.compared:.3g}%"
        allowed = f"; {self.allowed} may" if self.allowed else ""
        return (
            f"{self.count} of {self.compared} elements ({share}) differ under {self._rule}{allowed}"
        )

    def __str__(self) -> str:
        if self.bounding_box is None:
            return self._headline()
        box = ", ".join(f"{part.start}:{part.stop}" for part in self.bounding_box)
        lines = [self._headline(), f"  bounding box: [{box}] of shape {self.mismatches.shape}"]
        lines += [f"  pattern: {pattern}" for pattern in self.patterns]
        for at, target, reference, error in self.worst:
            off = f", off by {error:.3g}" if error < np.inf else ""
            lines.append(f"  at {list(at)}: got {target!s}, expected {reference!s}{off}")
        return "\n".join(lines)
