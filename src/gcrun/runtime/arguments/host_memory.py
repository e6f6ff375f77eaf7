"""The caller's memory: what can receive results, and what is shared between arguments."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.runtime.contents import HostData
from gcrun.shader.packing import Piece

_OVERLAP_EFFORT = 100_000  # the exact answer can take exponential time


def check_receives(array: Any, what: str) -> None:
    """Refuse an array that would not keep all that is assigned to it."""
    if isinstance(array, np.ma.MaskedArray):
        raise GCError(f"{what}, but it is a masked array; pass its filled() values")
    if not array.flags.writeable:
        raise GCError(f"{what}, but it is read-only; pass a copy")
    if _overlaps_itself(array):
        raise GCError(f"{what}, but its elements overlap in memory; pass a copy")


def _overlaps_itself(array: Array) -> bool:
    if array.flags.forc:
        return False
    # Two elements first differ along some axis, and only the distance between them matters.
    for axis in range(array.ndim):
        rest = np.asarray(array)[(0,) * axis]
        if _overlap(rest[:1], rest[1:]):
            return True
    return False


def _overlap(first: Array, second: Array) -> bool:
    try:
        return np.shares_memory(first, second, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def buffer_owners(blocks: Mapping[int, HostData]) -> dict[int, int]:
    """For each slot, the one whose buffer it uses: memory that is one on the host stays one.

    An input that overlaps an output in any other way gets a copy. Two such outputs are refused.
    """

    def joins(data: HostData, whole: HostData) -> bool:
        is_as_long = _given_bytes(data) == _given_bytes(whole)
        return (is_as_long or bool(data.outputs)) and _is_start_of(data, whole)

    owners: dict[int, int] = {}
    by_start = defaultdict[int, list[int]](list)
    for index in sorted(blocks, key=lambda i: (not blocks[i].outputs, -_given_bytes(blocks[i]))):
        earlier = by_start[_start_address(blocks[index])]
        joined = (owners[other] for other in earlier if joins(blocks[index], blocks[other]))
        owners[index] = next(joined, index)
        earlier.append(index)
    outputs = [(index, piece) for index, data in blocks.items() for piece in data.outputs]
    for (block, piece), (other_block, other) in _neighbours(outputs) if outputs[1:] else ():
        is_bound_once = block != other_block and owners[block] == owners[other_block]
        if not is_bound_once and _overlap(piece.given, other.given):
            raise GCError(
                f"{piece.path!r} and {other.path!r} overlap in memory, and the shader writes both. "
                "Two outputs can share memory only if they start together and have one layout; "
                "pass a copy of one"
            )
    return owners


def check_apart(outputs: Sequence[tuple[str, Array]], others: Sequence[tuple[str, Array]]) -> None:
    """Refuse named outputs that overlap one another, or any of the others."""
    for at, (name, array) in enumerate(outputs):
        for other_name, other in (*outputs[:at], *others):
            if _overlap(array, other):
                raise GCError(
                    f"{other_name!r} and {name!r} overlap in memory, and the shader writes both; "
                    "pass a copy of one"
                )


def _start_address(data: HostData) -> int:
    first = data.pieces[0].given if data.pieces else None
    return first.__array_interface__["data"][0] if isinstance(first, np.ndarray) else 0


def _given_bytes(data: HostData) -> int:
    return sum(piece.values.nbytes for piece in data.pieces)


def _is_start_of(data: HostData, whole: HostData) -> bool:
    """Whether the block's bytes are the first of another's, and come from the same memory."""
    if not data.pieces or len(data.pieces) != len(whole.pieces):
        return False
    if _given_bytes(data) < min(data.size, _given_bytes(whole)):
        return False  # the zeros that fill it up would lie on the other's values
    for piece, other in zip(data.pieces, whole.pieces, strict=True):
        if not (isinstance(piece.given, np.ndarray) and isinstance(other.given, np.ndarray)):
            return False
        if not np.may_share_memory(piece.given, other.given):
            return False
        ours, theirs = piece.given.__array_interface__, other.given.__array_interface__
        if ours["data"][0] != theirs["data"][0]:
            return False
        is_alike = all(ours[field] == theirs[field] for field in ("shape", "strides", "descr"))
        is_placed_alike = (piece.grid, piece.dtype) == (other.grid, other.dtype)
        if not ((is_alike and is_placed_alike) or (_is_verbatim(piece) and _is_verbatim(other))):
            return False
    return True


def _is_verbatim(piece: Piece) -> bool:
    """Whether the caller's bytes are the block's first bytes, as they are."""
    given = piece.given
    return piece.is_dense and given.flags.c_contiguous and given.dtype == piece.dtype


Placed = tuple[int, Piece]


def _neighbours(arrays: Sequence[Placed]) -> Iterator[tuple[Placed, Placed]]:
    """The pairs of arrays whose address ranges meet."""
    spans = sorted(((*byte_bounds(each[1].given), n) for n, each in enumerate(arrays)))
    reaching: list[tuple[int, int]] = []
    for start, end, number in spans:
        reaching = [each for each in reaching if each[0] > start]
        yield from ((arrays[earlier], arrays[number]) for _, earlier in reaching)
        reaching.append((end, number))
