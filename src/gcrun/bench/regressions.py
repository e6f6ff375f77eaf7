"""Comparing two benchmark files, and telling a change from noise."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gcrun.bench.results import VERSION
from gcrun.bench.timing import spread_of
from gcrun.core.documents import check_version, parse_json, read_bytes
from gcrun.core.errors import GCError

_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_DEVIATIONS = 2  # of the two runs' noise together, that a change must exceed


class Measured(NamedTuple):
    seconds: float
    spread: float


class Run(NamedTuple):
    """`times` has None for a benchmark that was wrong or did not run."""

    device: str
    times: Mapping[str, Measured | None]


class Change(NamedTuple):
    """`verdict` is same, faster, slower, broken, fixed, missing or new."""

    name: str
    verdict: str
    old_seconds: float | None = None
    new_seconds: float | None = None
    ratio: float | None = None
    margin: float | None = None


def read_run(path: Path) -> Run:
    """A file from `gcrun bench --json`, or from any program that uses Google Benchmark."""
    document = parse_json(read_bytes(path), path)
    if not isinstance(document, dict) or not isinstance(document.get("benchmarks"), list):
        raise GCError(f"{path} holds no benchmarks; write one with gcrun bench --json")
    check_version(document.get("version", VERSION), path, "benchmark results", VERSION)
    repetitions: dict[str, list[Measured | None]] = defaultdict(list)
    for number, entry in enumerate(document["benchmarks"], 1):
        try:
            if entry.get("run_type") != "aggregate" or entry["aggregate_name"] == "median":
                repetitions[str(entry.get("run_name") or entry["name"])].append(_measured(entry))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise GCError(
                f"{path}, benchmark {number}: it needs a name, a real_time above 0 and a time_unit"
            ) from None
    context = document.get("context")
    named = [context.get(key) for key in ("device", "driver")] if isinstance(context, dict) else []
    times = {name: _pooled(runs) for name, runs in repetitions.items()}
    return Run(", ".join(map(str, filter(None, named))), times)


def _measured(entry: Mapping[str, Any]) -> Measured | None:
    if entry.get("error_occurred"):
        return None
    seconds = float(entry["real_time"]) * _UNITS[entry["time_unit"]]
    spread = float(entry.get("spread") or 0)
    if not (0 < seconds < math.inf and 0 <= spread < math.inf):
        raise ValueError
    return Measured(seconds, spread)


def _pooled(repetitions: list[Measured | None]) -> Measured | None:
    measured = [one for one in repetitions if one]
    if len(measured) < len(repetitions):
        return None
    times = [one.seconds for one in measured]
    spread = max(spread_of(times), *(one.spread for one in measured))
    return Measured(statistics.median(times), spread)


def changes(old: Run, new: Run, threshold: float) -> list[Change]:
    """A time has changed when its ratio exceeds both `threshold`, a fraction, and the noise."""
    if not old.times.keys() & new.times.keys():
        raise GCError("the two files have no benchmark in common")
    return [_change(name, old, new, threshold) for name in {**old.times, **new.times}]


def _change(name: str, old: Run, new: Run, threshold: float) -> Change:
    before, after = old.times.get(name), new.times.get(name)
    if before and after:
        ratio = after.seconds / before.seconds
        margin = max(threshold, _DEVIATIONS * math.hypot(before.spread, after.spread))
        verdict = "slower" if ratio > 1 + margin else "faster" if 1 / ratio > 1 + margin else "same"
        return Change(name, verdict, before.seconds, after.seconds, ratio, margin)
    if after:
        return Change(name, "fixed" if name in old.times else "new", None, after.seconds)
    verdict = "broken" if name in new.times else "missing"
    return Change(name, verdict, before.seconds if before else None)
