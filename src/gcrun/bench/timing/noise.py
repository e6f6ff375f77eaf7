"""How well samples pin a time down, and whether a change stands out from that."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MAD_TO_DEVIATION = 1.4826
_BLOCKS = 5
_FALSE_ALARMS = 0.005  # the chance that noise alone makes any row of a report "slower"


class Change(NamedTuple):
    """`ratio` is the new time over the old, once the `machine`'s own slowdown is taken out.

    `verdict` is same, faster, slower, inconclusive, broken, fixed, skipped, missing or new.
    """

    name: str
    verdict: str
    old_seconds: float | None = None
    new_seconds: float | None = None
    ratio: float | None = None
    margin: float | None = None
    machine: float | None = None


def spread_of(samples: Sequence[float]) -> float:
    middle = statistics.median(samples)
    return _MAD_TO_DEVIATION * statistics.median(abs(one - middle) for one in samples) / middle


def uncertainty_of(samples: Sequence[float]) -> float:
    """The standard error of the median, as a fraction of it. `samples` are in the order of time.

    Load comes in spells, which the ranks around the median hide but whole stretches of time show.
    """
    logs, count = np.log(samples), len(samples)
    low = max(0, round((count - 1) / 2 - math.sqrt(count)))
    high, ordered = count - 1 - low, np.sort(logs)
    by_ranks = (ordered[high] - ordered[low]) * math.sqrt(count) / (2 * max(1, high - low))
    if count < 3 * _BLOCKS:
        return float(by_ranks)
    medians = [np.median(block) for block in np.array_split(logs, _BLOCKS)]
    return float(max(by_ranks, np.std(medians, ddof=1) / math.sqrt(_BLOCKS)))


def noise_of(uncertainty: float, rows: int) -> float:
    """The largest change that chance may give any of so many rows, as a fraction."""
    deviations = statistics.NormalDist().inv_cdf(1 - _FALSE_ALARMS / rows)
    return math.expm1(min(deviations * uncertainty, 10))


def verdict_of(
    ratio: float, noise: float, threshold: float, outliers: float = 0
) -> tuple[str, float]:
    """With the margin that a change must exceed.

    `outliers` is the noise with those counted in. They excuse no change, but can hide one.
    """
    margin, change = max(threshold, noise), max(ratio, 1 / ratio)
    if change > 1 + margin:
        return "slower" if ratio > 1 else "faster", margin
    largest = change * (1 + max(noise, outliers))
    return "same" if largest <= 1 + threshold else "inconclusive", margin


def paired_change(
    name: str, old: Sequence[float], new: Sequence[float], threshold: float, rows: int
) -> Change:
    """From samples that were taken in turn. Each pair met the same machine, which so cancels."""
    ratios = [after / before for before, after in zip(old, new, strict=False)]
    ratio = statistics.median(ratios)
    # Sampling stops as soon as a verdict is reached, so every look at it counts as a row.
    noise = noise_of(uncertainty_of(ratios), 10 * rows)
    verdict, margin = verdict_of(ratio, noise, threshold)
    return Change(name, verdict, statistics.median(old), statistics.median(new), ratio, margin)
