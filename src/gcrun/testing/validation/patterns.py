"""Recognising the marks that common shader bugs leave in a map of mismatches."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.testing.validation.arrays import Index

_PERIODS = (2, 3, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
_SMALLEST_TILE = 8
_DENSE = 0.8  # the share of a pattern's places that must be wrong; some are right by chance


def bounding_box(mismatches: Array) -> Index:
    return tuple(_span(_along(mismatches, axis)) for axis in range(mismatches.ndim))


def _along(mismatches: Array, axis: int) -> Array:
    """For each index of one axis, whether anything there is wrong."""
    if mismatches.size == mismatches.shape[axis]:
        return mismatches.reshape(-1)
    return np.asarray(mismatches.any(tuple(i for i in range(mismatches.ndim) if i != axis)))


def _span(wrong: Array) -> slice:
    return slice(int(wrong.argmax()), wrong.size - int(wrong[::-1].argmax()))


def in_values(pieces: Iterable[Array], count: int) -> list[str]:
    """What the wrong values, given a piece at a time, have in common."""
    seen: set[str] = set()
    for piece in pieces:
        if np.isnan(piece).all():
            seen.add("NaN: uninitialised memory, a read out of bounds or an invalid operation")
        elif np.isinf(piece).all():
            seen.add("infinite: an overflow or a division by zero")
        elif (piece == piece[0]).all() and count > 2:
            seen.add(f"{piece[0] + 0!s}: perhaps those elements were never written")
        else:
            return []
    return [f"all wrong values are {seen.pop()}"] if len(seen) == 1 else []


def in_places(mismatches: Array) -> list[str]:
    """What the places of the mismatches have in common."""
    if mismatches.all():
        return ["every element is wrong"]
    count = int(np.count_nonzero(mismatches))
    if mismatches.ndim >= 2 and (edges := _last_rows_and_columns(mismatches, count)):
        return [edges]
    found = []
    for axis in range(mismatches.ndim):
        wrong = _along(mismatches, axis)
        noun = _noun(axis, mismatches.ndim)
        filled = count / (np.count_nonzero(wrong) * (mismatches.size // wrong.size))
        if count > 2 or filled == 1:
            found.append(_run(wrong, noun) or _period(wrong, noun))
    if not any(found) and mismatches.ndim > 1:
        flat = mismatches.reshape(-1)
        found.append(_run(flat, "element") or _period(flat, "element"))
    return list(filter(None, found))


def _noun(axis: int, rank: int) -> str:
    if rank == 1:
        return "element"
    return {1: "column", 2: "row"}.get(rank - axis, f"axis-{axis} slice")


def _counted(count: int, noun: str) -> str:
    return noun if count == 1 else f"{count} {noun}s"


def _run(wrong: Array, noun: str) -> str:
    """One run of wrong indexes at either end."""
    span = _span(wrong)
    length = span.stop - span.start
    if length == wrong.size or np.count_nonzero(wrong) < _DENSE * length:
        return ""
    if span.stop == wrong.size:
        return (
            f"only the last {_counted(length, noun)}, from {span.start} on: "
            "too few workgroups, or a partial tile handled wrongly"
        )
    return f"only the first {_counted(length, noun)}" if span.start == 0 else ""


def _last_rows_and_columns(mismatches: Array, count: int) -> str:
    """An L along the bottom and the right, which neither axis shows by itself."""
    rows, columns = mismatches.shape[-2:]
    planes = mismatches.size // (rows * columns)
    top, left = mismatches[..., 0, :], mismatches[..., 0]
    if not (top.any() and left.any()):
        return ""
    height = _span(_along(left, left.ndim - 1)).start
    width = _span(_along(top, top.ndim - 1)).start
    if not (height and width) or mismatches[..., :height, :width].any():
        return ""
    if count < _DENSE * planes * (rows * columns - height * width):
        return ""
    return (
        f"only the last {_counted(rows - height, 'row')} and the last "
        f"{_counted(columns - width, 'column')}: partial tiles handled wrongly"
    )


def _period(wrong: Array, noun: str) -> str:
    """Wrong indexes that come back at one position, or at the rim, of every so many."""
    count = np.count_nonzero(wrong)
    for period in _PERIODS:
        whole = wrong.size // period
        if whole < 2 or count < 2:
            break
        hit = np.asarray(wrong[: whole * period].reshape(whole, period).any(axis=0))
        hit[: wrong.size % period] |= wrong[whole * period :]
        positions = np.flatnonzero(hit).tolist()
        if len(positions) > max(1, period // 4) or count < 2 * len(positions):
            continue
        places = sum(len(range(position, wrong.size, period)) for position in positions)
        if count < _DENSE * (places - (0 in positions)):  # the first tile has no neighbour
            continue
        where = f"only {noun}s at {', '.join(map(str, positions))} modulo {period}"
        on_rim = np.count_nonzero(hit != np.roll(hit, 1)) == 2 and (hit[0] or hit[-1])
        if on_rim and period >= _SMALLEST_TILE:
            lane = ", or one lane" if len(positions) == 1 else ""
            return f"{where}: a tile edge{lane}"
        if len(positions) == 1:
            return f"{where}: one lane of a vector, subgroup or workgroup"
    return ""
