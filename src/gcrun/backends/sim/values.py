"""Values over all lanes, each with a record of where it is undefined."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from gcrun.core.dtypes import Array

# A mark is 0 where a number is defined. Else its low half is the number of an Origin, and its high
# half has the bits of the number that are defined all the same.
MARK, ORIGIN_BITS = np.dtype(np.uint64), 32
ORIGIN_MASK = (1 << ORIGIN_BITS) - 1
UNWRITTEN = 1  # the mark of a variable's first contents, until a load gives them an origin

Tree: TypeAlias = Any  # a leaf, or for a struct a tuple of trees
Path: TypeAlias = tuple[Any, ...]  # indexes, each an int or an array over the lanes


class Value:
    """A number, or a vector, matrix or array of numbers.

    The last axis of `data` is the lanes, or has length 1 where all agree. A vector has the shape
    (components, lanes), a matrix (columns, rows, lanes), and an array one more axis in front.
    `undefined` is None, or has the same axes and is not 0 where the value is undefined.

    A struct is a tuple of values, and so is an array of structs: one array for each member.
    """

    __slots__ = ("data", "undefined")

    def __init__(self, data: Array, undefined: Array | None = None) -> None:
        self.data = data
        self.undefined = undefined

    @property
    def marks(self) -> Array:
        """`undefined`, as an array in any case."""
        if self.undefined is None:
            return np.zeros((*self.data.shape[:-1], 1), MARK)
        return self.undefined

    def merged(self, on: Array, other: Value) -> Value:
        """This value where `on` holds, and the other elsewhere."""

        def choose(a: Array, b: Array) -> Array:
            return np.where(on, a, b)

        return rearranged(choose, self, other)


def mapped(function: Callable[..., Any], *trees: Tree) -> Tree:
    """Apply a function to the leaves of trees that have one form."""
    if type(trees[0]) is tuple:
        return tuple(mapped(function, *parts) for parts in zip(*trees, strict=True))
    return function(*trees)


def leaves(tree: Tree) -> Iterator[Any]:
    if type(tree) is tuple:
        for part in tree:
            yield from leaves(part)
    else:
        yield tree


def merged(on: Array, chosen: Tree, other: Tree) -> Tree:
    if other is None or chosen is other:
        return chosen
    return mapped(lambda a, b: a if a is b else a.merged(on, b), chosen, other)


def rearranged(move: Callable[..., Array], *values: Value) -> Value:
    """For a function that only moves numbers about, so that their marks can move with them."""
    data = move(*[each.data for each in values])
    for each in values:
        if each.undefined is not None:
            return Value(data, move(*[each.marks for each in values]))
    return Value(data)


def computed(data: Array, *marks: Array | None) -> Value:
    """A result that is all undefined where any of the marks, broadcast to its shape, are set."""
    given = [each for each in marks if each is not None]
    if not given:
        return Value(data)
    found = functools.reduce(np.maximum, given) & ORIGIN_MASK
    if found.shape[:-1] != data.shape[:-1]:
        found = np.broadcast_to(found, (*data.shape[:-1], found.shape[-1]))
    return Value(data, found)


def loose_bits(value: Value) -> Array:
    """The bits of each number that are undefined, as an unsigned integer of its size."""
    marks = value.marks
    loose: Array = ~(marks >> ORIGIN_BITS) * (marks != 0)
    return loose.astype(_UNSIGNED[value.data.itemsize])


def partly_marked(origins: Array, loose: Array) -> Array:
    """The marks of numbers whose `loose` bits are undefined."""
    return np.where(loose != 0, origins & ORIGIN_MASK | ~loose.astype(MARK) << ORIGIN_BITS, 0)


def any_part(value: Value) -> Array | None:
    """For each lane, the mark of any part of the value that is undefined."""
    marks = value.undefined
    return None if marks is None else marks.reshape(-1, marks.shape[-1]).max(0)


def widened(array: Array, lanes: int) -> Array:
    """With an entry for each lane, even where all agree."""
    if array.shape[-1] == lanes:
        return array
    return np.broadcast_to(array, (*array.shape[:-1], lanes))


def concatenated(*arrays: Array) -> Array:
    lanes = max(each.shape[-1] for each in arrays)
    return np.concatenate([widened(each, lanes) for each in arrays])


def stacked(*arrays: Array) -> Array:
    return concatenated(*[each[None] for each in arrays])


def at_lanes(array: Array, lanes: Array) -> Array:
    return array if array.shape[-1] == 1 else array.take(lanes, -1)


def part_of(array: Array, path: Path) -> Array:
    """The part that a path leads to, which may be another in each lane."""
    if all(type(index) is int for index in path):
        return array[path]
    lanes = np.arange(array.shape[-1]) if array.shape[-1] > 1 else 0
    return np.moveaxis(array[(*path, ..., lanes)], 0, -1)


def with_part(array: Array, path: Path, part: Array, on: Array | None, *, in_place: bool) -> Array:
    """With a part replaced in the lanes that are `on`. Only a path of ints may leave that out."""
    count = max(array.shape[-1], part.shape[-1]) if on is None else len(on)
    if not in_place or array.shape[-1] != count:
        array = widened(array, count).copy()
    if on is None or all(type(index) is int for index in path):
        np.copyto(array[path], part, where=True if on is None else on)
    else:
        lanes = np.flatnonzero(on)
        indexes: Sequence[Any] = [index if type(index) is int else index[lanes] for index in path]
        array[(*indexes, ..., lanes)] = np.moveaxis(at_lanes(part, lanes), -1, 0)
    return array


def as_signed(array: Array) -> Array:
    return array.view(_SIGNED[array.itemsize])


def as_unsigned(array: Array) -> Array:
    return array.view(_UNSIGNED[array.itemsize])


_SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
