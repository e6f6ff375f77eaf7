"""Comparing two benchmark files, and telling a change from noise."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gcrun.bench.timing import calibration
from gcrun.bench.timing.calibration import Calibration
from gcrun.bench.timing.noise import Change, noise_of, spread_of, verdict_of
from gcrun.bench.timing.results import VERSION
from gcrun.core.documents import check_version, parse_json, read_bytes
from gcrun.core.errors import GCError

_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1.0}
_SPREADS = 2  # that a change must exceed, where a file says no more of its noise
# Samples cannot show what lasts as long as a process: on a GPU, its temperature and clock; on a
# CPU, where its memory lies and what shares its cores.
_BETWEEN_RUNS, _LEAST_CALIBRATED = 0.007, 0.06  # uncertainties of a ratio


class Measured(NamedTuple):
    """`deviation` is the `spread` of repetitions with their outliers counted in."""

    seconds: float
    spread: float
    uncertainty: float | None = None
    calibration: Calibration | None = None
    deviation: float = 0


class BenchFile(NamedTuple):
    """`times` has "broken" or "skipped" for a benchmark without one. `notes` are for the reader."""

    device: str
    times: Mapping[str, Measured | str]
    notes: Sequence[str] = ()


def read_run(path: Path) -> BenchFile:
    """A file from `gcrun bench --json`, or from any program that uses Google Benchmark."""
    document = parse_json(read_bytes(path), path)
    if not isinstance(document, dict) or not isinstance(document.get("benchmarks"), list):
        raise GCError(f"{path} holds no benchmarks; write one with gcrun bench --json")
    check_version(document.get("version", VERSION), path, "benchmark results", VERSION)
    # By name and place in its program, a benchmark's repetitions and each of its aggregates.
    found: dict[tuple[str, str], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for number, entry in enumerate(document["benchmarks"], 1):
        try:
            kind = entry["aggregate_name"] if entry.get("run_type") == "aggregate" else ""
            name = str(entry.get("run_name") or entry["name"].removesuffix(f"_{kind}" * bool(kind)))
            place = f"{entry.get('family_index')}/{entry.get('per_family_instance_index')}"
            is_time = kind in ("", "median", "mean", "stddev")
            found[name, place][kind].append(_measured(entry, kind) if is_time else None)
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            raise GCError(
                f"{path}, benchmark {number}: it needs a name, a real_time above 0 and a time_unit "
                "of ns, us, ms or s"
            ) from None
    times, notes, seen = {}, [], Counter[str]()
    for (name, _), kinds in found.items():
        repetitions = kinds.get("") or kinds.get("median") or kinds.get("mean")
        if not repetitions:
            notes.append(f"{name} is left out, as it has only {' and '.join(kinds)}")
            continue
        seen[name] += 1
        if seen[name] > 1:
            notes.append(f"several benchmarks are called {name}; they are compared in order")
            name = f"{name} #{seen[name]}"
        if len(repetitions) > 1:
            notes.append(f"the {len(repetitions)} entries of {name} count as its repetitions")
        times[name] = _pooled(repetitions, [] if "" in kinds else kinds.get("stddev", []))
    context = document.get("context")
    named = [context.get(key) for key in ("device", "driver")] if isinstance(context, dict) else []
    device = ", ".join(map(str, filter(None, named)))
    return BenchFile(device, times, [f"{path}: {note}" for note in dict.fromkeys(notes)])


def _number(value: Any, *, zero: bool = False) -> float:
    if isinstance(value, bool) or not (0 < float(value) < 1e30 or (zero and float(value) == 0)):
        raise ValueError
    return float(value)


def _measured(entry: Mapping[str, Any], aggregate: str) -> Measured | str:
    if entry.get("error_occurred") or entry.get("skipped"):
        return "broken" if entry.get("error_occurred") else "skipped"
    unit = _UNITS[entry["time_unit"].strip().lower()]
    seconds = _number(entry["real_time"], zero=aggregate == "stddev") * unit
    measured = Measured(seconds, _number(entry.get("spread") or 0, zero=True))
    fixed = entry.get("calibration")
    if "uncertainty" not in entry or (fixed and fixed["version"] != calibration.VERSION):
        return measured
    found = Calibration.read(fixed) if fixed else None
    uncertainty = _number(entry["uncertainty"], zero=True)
    return measured._replace(uncertainty=uncertainty, calibration=found)


def _pooled(
    repetitions: Sequence[Measured | str], deviations: Sequence[Measured | str]
) -> Measured | str:
    measured = [one for one in repetitions if isinstance(one, Measured)]
    if "broken" in repetitions or not measured:
        return "broken" if "broken" in repetitions else "skipped"
    if len(measured) == 1 and not deviations:
        return measured[0]
    times = [one.seconds for one in measured]
    median = statistics.median(times)
    given = [one.seconds / median for one in deviations if isinstance(one, Measured)]
    spread = max(spread_of(times), *given, *(one.spread for one in measured))
    return Measured(median, spread, deviation=statistics.pstdev(times) / median)


def changes(old: BenchFile, new: BenchFile, threshold: float) -> list[Change]:
    """A time has changed when its ratio exceeds both `threshold`, a fraction, and the noise."""
    if not (rows := len(old.times.keys() & new.times.keys())):
        raise GCError("the two files have no benchmark in common")
    return [_change(name, old, new, threshold, rows) for name in {**old.times, **new.times}]


def _change(name: str, old: BenchFile, new: BenchFile, threshold: float, rows: int) -> Change:
    before, after = old.times.get(name, "missing"), new.times.get(name, "missing")
    if isinstance(after, str):
        return Change(name, after, None if isinstance(before, str) else before.seconds)
    if isinstance(before, str):
        return Change(name, "fixed" if before == "broken" else "new", None, after.seconds)
    machine, noise = None, _SPREADS * math.hypot(before.spread, after.spread)
    # Another driver would slow the fixed work too, and so hide its own regression.
    if (
        old.device == new.device
        and before.uncertainty is not None
        and after.uncertainty is not None
    ):
        uncertainty = math.hypot(before.uncertainty, after.uncertainty, _BETWEEN_RUNS)
        if before.calibration and after.calibration:
            machine, doubt = after.calibration.slowdown_since(before.calibration)
            uncertainty = max(math.hypot(uncertainty, doubt), _LEAST_CALIBRATED)
        noise = noise_of(uncertainty, rows)
    ratio = after.seconds / before.seconds / (machine or 1)
    outliers = _SPREADS * math.hypot(before.deviation, after.deviation)
    verdict, margin = verdict_of(ratio, noise, threshold, outliers)
    return Change(name, verdict, before.seconds, after.seconds, ratio, margin, machine)
