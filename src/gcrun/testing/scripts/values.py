"""A script's typed numbers, and where they lie in a buffer."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.spirv.types import Scalar

_INTEGER = re.compile(r"[+-]?(?:(0[xX][0-9a-fA-F]{1,32})|[0-9]{1,40})")
_REAL = re.compile(
    r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf(?:inity)?|nan)", re.I | re.A
)
HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]+")


class Field(NamedTuple):
    """One number of an element. `component` is its place in its vector."""

    offset: int
    dtype: np.dtype[Any]
    component: int = 0

    @property
    def end(self) -> int:
        return self.offset + self.dtype.itemsize


class Element(NamedTuple):
    """A scalar, vector, matrix or struct, with its numbers in the order that a script has them."""

    fields: tuple[Field, ...]
    stride: int

    def column(self, data: Array, field: Field, length: int, offset: int = 0) -> Array:
        """One field of each of so many elements."""
        return np.ndarray((length,), field.dtype, data, offset + field.offset, (self.stride,))


class Values(NamedTuple):
    """`columns` has the numbers of each field. The last element may lack some."""

    element: Element
    offset: int
    columns: Sequence[Array]

    @property
    def end(self) -> int:
        """The byte after the last."""
        pairs = zip(self.element.fields, self.columns, strict=False)
        stride = self.element.stride
        return self.offset + max(field.end + (len(each) - 1) * stride for field, each in pairs)

    def within(self, data: Array) -> Iterator[tuple[Field, Array, Array]]:
        """Each field with its numbers, and with the part of a buffer's bytes that they are for."""
        for field, numbers in zip(self.element.fields, self.columns, strict=False):
            yield field, numbers, self.element.column(data, field, len(numbers), self.offset)


def read_values(
    element: Element,
    offset: int,
    words: Sequence[str],
    read_numbers: Callable[[Sequence[str], np.dtype[Any]], Array],
) -> Values:
    fields, each = element.fields[: len(words)], len(element.fields)
    columns = [read_numbers(words[at::each], field.dtype) for at, field in enumerate(fields)]
    return Values(element, offset, columns)


def integer(word: str, what: str, low: int, high: int) -> int:
    """A decimal integer, even with zeros in front, or a hexadecimal one after 0x."""
    match = _INTEGER.fullmatch(word)
    if match is None:
        raise GCError(f"{what} must be an integer, not {word[:40]!r}")
    value = int(word, 16 if match[1] else 10)
    if not low <= value <= high:
        raise GCError(f"{what} must be from {low} to {high}, not {word}")
    return value


def real(word: str, what: str) -> float:
    if not _REAL.fullmatch(word):
        raise GCError(f"{what} must be a number, with a point for decimals, not {word[:40]!r}")
    return float(word)


def reals(words: Sequence[str], dtype: np.dtype[Any]) -> Array:
    """Rounded to a type of floats."""
    what = f"a value of type {Scalar(dtype)}"
    with np.errstate(over="ignore"):
        numbers = np.array([real(word, what) for word in words], dtype)
    for at in np.flatnonzero(np.isinf(numbers)).tolist():
        if "inf" not in words[at].lower():
            raise GCError(f"{words[at][:40]} is too large for {Scalar(dtype)}")
    return numbers


def wrapped_integers(words: Sequence[str], dtype: np.dtype[Any]) -> Array:
    """Each may be written signed or unsigned, whatever the type, as Amber allows."""
    what, span = f"a value of type {Scalar(dtype)}", 256**dtype.itemsize
    numbers = [integer(word, what, -span // 2, span - 1) % span for word in words]
    return np.array(numbers, f"u{dtype.itemsize}").view(dtype)


def truncated_halves(floats: Array) -> Array:
    """Amber rounds toward zero, and the results that its scripts expect depend on that."""
    with np.errstate(over="ignore"):
        nearest = floats.astype(np.float16)
    return np.where(abs(nearest) > abs(floats), np.nextafter(nearest, np.float16(0)), nearest)


def tolerances(words: Sequence[str]) -> tuple[tuple[float, ...], tuple[bool, ...]]:
    """The amounts, and which of them are percentages."""
    words = " ".join(words).replace(" %", "%").split()
    amounts = tuple(real(word.removesuffix("%"), "a tolerance") for word in words)
    if not all(0 <= amount < math.inf for amount in amounts):
        raise GCError("a tolerance must be zero or more, and finite")
    return amounts, tuple(word.endswith("%") for word in words)
