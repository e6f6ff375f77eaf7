"""Judging a probe by the bytes of its buffer."""

from __future__ import annotations

import operator

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.testing.scripts.model import ScriptProbe

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "~=": operator.eq,
}


def failure(probe: ScriptProbe, data: Array) -> str | None:
    """What is wrong, if anything."""
    grid, expected, _ = probe.values
    observed = grid.view(data, expected.dtype)
    with np.errstate(all="ignore"):
        passed = COMPARISONS[probe.comparison](observed, expected)
        if probe.comparison == "~=" and expected.dtype.kind == "f":
            components = expected.shape[-1] if expected.ndim > 1 else 1
            amounts, percent = (np.array(each[:components]) for each in probe.tolerance)
            wanted = expected.astype(np.float64)
            allowed = np.where(percent, amounts / 100 * np.abs(wanted), amounts)
            error = np.abs(observed - wanted)
            passed |= (error <= allowed) & np.isfinite(error)
    if passed.all():
        return None
    first = tuple(np.argwhere(~passed)[0])
    byte = grid.offset + int(np.dot(first, grid.strides))
    return (
        f"{probe.buffer} holds {observed[first]!s} at byte {byte}, which is not {probe.comparison} "
        f"{expected[first]!s} ({np.count_nonzero(~passed)} of {passed.size} values fail)"
    )
