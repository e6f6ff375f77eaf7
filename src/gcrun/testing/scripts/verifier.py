"""Judging an expectation by the bytes of its buffers."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.testing.scripts.model import (
    BufferComparison,
    ColourProbe,
    Expectation,
    ProbeTolerance,
    ScriptProbe,
)
from gcrun.testing.scripts.values import truncated_halves

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COMPARISONS = ("==", "!=", *_ORDERS, "~=")
_CHUNK = 2**20  # elements, so that a large buffer needs no large temporaries
_BINS = 256


def failure(expectation: Expectation, read: Callable[[str], Array]) -> str | None:
    """What is wrong, if anything. `read` gives the bytes of a buffer."""
    data = read(expectation.buffer)
    with np.errstate(all="ignore"):
        if isinstance(expectation, ScriptProbe):
            return _values(expectation, data)
        if isinstance(expectation, ColourProbe):
            return _colour(expectation, data)
        measures = {"bytes": _bytes, "rmse": _rmse, "histograms": _histograms}
        return measures[expectation.measure](expectation, data, read(expectation.other))


def _distance(a: Array, b: Array) -> Array:
    """As doubles. Integers are subtracted exactly first."""
    if a.dtype.kind == "f":
        return np.where(a == b, 0, np.abs(a.astype(np.float64) - b))
    return (np.maximum(a, b) - np.minimum(a, b)).view(f"u{a.itemsize}").astype(np.float64)


def _is_equal(observed: Array, expected: Array, tolerance: ProbeTolerance, component: int) -> Array:
    equal: Array = observed == expected.astype(observed.dtype)
    if observed.dtype == np.float16:
        equal |= observed == truncated_halves(expected)
    if observed.dtype.kind == "f" or tolerance.for_integers:
        allowed = np.array(tolerance.amounts[component])
        if tolerance.percent[component]:
            allowed = allowed / 100 * np.abs(expected.astype(np.float64))
        distance = _distance(observed, expected)
        equal |= (distance <= allowed) & np.isfinite(distance)
    return equal | np.isnan(observed) & np.isnan(expected) if tolerance.nan_is_equal else equal


def _values(probe: ScriptProbe, data: Array) -> str | None:
    values, firsts, failed, total = probe.values, [], 0, 0
    for field, expected, observed in values.within(data):
        if probe.comparison in _ORDERS:
            wrong = ~_ORDERS[probe.comparison](observed, expected)
        else:
            equal = _is_equal(observed, expected, probe.tolerance, field.component)
            wrong = equal if probe.comparison == "!=" else ~equal
        failed, total = failed + int(wrong.sum()), total + wrong.size
        for at in np.flatnonzero(wrong)[:1].tolist():
            byte = values.offset + at * values.element.stride + field.offset
            firsts.append((byte, str(observed[at]), str(expected[at])))
    if not failed:
        return None
    byte, held, wanted = min(firsts)
    return (
        f"{probe.buffer} holds {held} at byte {byte}, which is not {probe.comparison} {wanted} "
        f"({failed} of {total} values fail)"
    )


def _colour(probe: ColourProbe, data: Array) -> str | None:
    image, colour = probe.image, np.array(probe.colour)
    texels = data[: image.level_size(0)].reshape(-1, image.width, image.format.size)
    texels = texels[probe.rows, probe.columns]
    channels = [place for place in image.format.places if place < len(colour)]
    wrong = np.zeros(texels.shape[:2], bool)
    step = max(_CHUNK // texels.shape[1], 1)
    for top in range(0, len(texels), step):
        observed = image.format.decode(texels[top : top + step]).astype(np.float64)
        for channel in channels:  # Amber takes a percentage of what it finds
            equal = _is_equal(
                colour[channel, None], observed[..., channel], probe.tolerance, channel
            )
            wrong[top : top + step] |= ~equal
    if not wrong.any():
        return None
    y, x = divmod(int(wrong.argmax()), wrong.shape[1])
    held, wanted = (
        " ".join(f"{round(255 * float(each[channel]), 1):g}" for channel in sorted(channels))
        for each in (image.format.decode(texels[y, x]), colour)
    )
    return (
        f"{probe.buffer} holds {held} at ({probe.columns.start + x}, {probe.rows.start + y}), "
        f"which is not {wanted} ({np.count_nonzero(wrong)} of {wrong.size} texels fail)"
    )


def _bytes(wanted: BufferComparison, data: Array, other: Array) -> str | None:
    element = wanted.element
    size = wanted.length * element.stride
    wrong = data[:size] != other[:size]
    if not wrong.any():
        return None
    byte = int(wrong.argmax())
    within, dtype, where = byte % element.stride, np.dtype(np.uint8), " (in padding)"
    for field in element.fields:
        if field.offset <= within < field.end:
            byte, dtype, where = byte - within + field.offset, field.dtype, ""
    held, expected = (np.frombuffer(each, dtype, 1, byte)[0] for each in (data, other))
    if str(held) == str(expected):
        where = " (with other bits)"
    failed = np.count_nonzero(wrong.reshape(wanted.length, -1).any(axis=1))
    return (
        f"{wanted.buffer} holds {held!s} at byte {byte}{where}, which is not the {expected!s} of "
        f"{wanted.other} ({failed} of {wanted.length} elements differ)"
    )


def _column_pairs(wanted: BufferComparison, *buffers: Array) -> list[list[Array]]:
    element = wanted.element
    return [[element.column(b, field, wanted.length) for b in buffers] for field in element.fields]


def _too_far(wanted: BufferComparison, measure: str, value: float) -> str | None:
    if value <= wanted.tolerance:
        return None
    return (
        f"the {measure} between {wanted.buffer} and {wanted.other} is {value:.6g}, "
        f"which is not <= {wanted.tolerance:g}"
    )


def _rmse(wanted: BufferComparison, data: Array, other: Array) -> str | None:
    pairs = _column_pairs(wanted, data, other)
    squares = sum(
        np.square(_distance(a[at : at + _CHUNK], b[at : at + _CHUNK])).sum()
        for a, b in pairs
        for at in range(0, wanted.length, _CHUNK)
    )
    return _too_far(wanted, "root mean square error", np.sqrt(squares / len(pairs) / wanted.length))


def _histograms(wanted: BufferComparison, data: Array, other: Array) -> str | None:
    """The earth mover's distance, from 0 to 1, in the channel where it is largest."""
    moved = max(
        np.abs(np.cumsum(np.bincount(a, minlength=_BINS) - np.bincount(b, minlength=_BINS))).sum()
        for a, b in _column_pairs(wanted, data, other)
    )
    return _too_far(wanted, "distance of the histograms", moved / wanted.length / _BINS)
