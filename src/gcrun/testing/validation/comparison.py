"""A target beside its reference, judged a block at a time so that it takes little memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.testing.validation.arrays import Index, blocks, is_float
from gcrun.testing.validation.tolerances import Tolerance, distance, steps_between

_SCRATCH_PER_ELEMENT = 64  # bytes, at most, that a rule needs while it judges a block


class LargestErrors(NamedTuple):
    """Each is infinite if a NaN or an infinity is wrong; `relative` also if a 0 is missed."""

    absolute: float
    relative: float
    ulp: float

    def __str__(self) -> str:
        return (
            f"largest errors: absolute {self.absolute:.3g}, relative {self.relative:.3g}, "
            f"{self.ulp:.10g} ULP"
        )


class Comparison:
    """The elements of `region` that `mask` picks. One matches if any of `rules` passes it."""

    def __init__(
        self,
        target: Array,
        reference: Array,
        rules: Sequence[Tolerance],
        fraction: float = 0,
        region: Index | None = None,
        mask: Array | None = None,
    ) -> None:
        self.target, self.reference = target, reference
        self._rules = [rule._for_shape(target.shape) for rule in rules]  # noqa: SLF001
        self._region = region or tuple(slice(0, extent) for extent in target.shape)
        self._mask, self.size = mask, target[self._region].size
        # A product such as 0.29 * 100 falls a hair short of the whole number that it means.
        self.allowed = math.floor(fraction * self.size * (1 + 2**-50))
        self.block_size = min(2**16, max(2**10, target.nbytes // (2 * _SCRATCH_PER_ELEMENT)))

    def _blocks(self) -> Iterator[Index]:
        for block in blocks(self.target[self._region].shape, self.block_size):
            yield tuple(
                slice(whole.start + part.start, min(whole.stop, whole.start + part.stop))
                for part, whole in zip(block, self._region, strict=True)
            )

    def _picked(self, flags: Array, index: Index) -> Array:
        return flags if self._mask is None else flags & (self._mask[index] != 0)

    @np.errstate(all="ignore")
    def _wrong(self, values: Array, index: Index) -> Array:
        wrong = self._picked(np.ones(values.shape, bool), index)
        for rule in self._rules:
            if wrong.any():
                wrong &= ~rule._matches(values, self.reference[index], index)  # noqa: SLF001
        return wrong

    def mismatches(self) -> Array:
        found = np.zeros(self.target.shape, bool)
        for index in self._blocks():
            found[index] = self._wrong(self.target[index], index)
        return found

    @np.errstate(all="ignore")
    def largest_errors(self) -> LargestErrors:
        largest = LargestErrors(0.0, 0.0, 0.0)
        for index in self._blocks():
            target, reference = self.target[index], self.reference[index]
            # NumPy rounds a large integer to compare it with a float.
            if target.dtype.kind == reference.dtype.kind and np.array_equal(target, reference):
                continue
            absolute = distance(target, reference)
            rounded = reference.astype(target.dtype) if is_float(target.dtype) else reference
            finite = np.isfinite(target) & np.isfinite(rounded)
            same = (target == rounded) | (np.isnan(target) & np.isnan(rounded))
            differs = self._picked(np.where(finite, absolute != 0, ~same), index)
            if (differs & ~finite).any():
                return LargestErrors(math.inf, math.inf, math.inf)
            if differs.any():
                relative = absolute / np.abs(reference, dtype=absolute.dtype)
                errors = absolute, relative, steps_between(target, rounded)
                own = (float(each.max(where=differs, initial=0)) for each in errors)
                largest = LargestErrors(*map(max, largest, own))
        return largest

    def _would_pass(self, read: Callable[[Index], Array]) -> bool:
        """The verdict on another target, which `read` gives a block at a time."""
        count = 0
        for index in self._blocks():
            count += int(np.count_nonzero(self._wrong(read(index), index)))
            if count > self.allowed:
                return False
        return True

    def zeros_would_pass(self) -> bool:
        """Whether a target of zeros would pass, although the reference is not zero."""
        return self._would_pass(lambda index: np.zeros_like(self.target[index])) and any(
            self._picked(self.reference[index] != 0, index).any() for index in self._blocks()
        )

    def transposed_would_pass(self) -> bool:
        """Whether each matrix would pass if its rows and columns were not mixed up in memory."""
        if self.target.ndim < 2:
            return False
        rows, columns = self.target.shape[-2:]

        def read(index: Index, *, written_by_column: bool) -> Array:
            row, column = np.ogrid[index[-2], index[-1]]
            if written_by_column:
                row, column = np.divmod(column * rows + row, columns)
            else:
                column, row = np.divmod(row * columns + column, rows)
            return self.target[index[:-2]][..., row, column]

        return self._would_pass(lambda index: read(index, written_by_column=True)) or (
            self._would_pass(lambda index: read(index, written_by_column=False))
        )
