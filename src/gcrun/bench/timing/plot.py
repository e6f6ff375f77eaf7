"""Benchmark results as a bar chart."""

from __future__ import annotations

import importlib.util
import io
from collections.abc import Sequence
from pathlib import Path

from gcrun.bench.timing.formats import figure
from gcrun.bench.timing.peaks import Ceilings
from gcrun.bench.timing.results import BenchResult
from gcrun.core.errors import GCError, UnsupportedError

_FORMATS = ("png", "svg", "pdf")
_INCHES_PER_BAR = 0.2


def format_for(path: Path) -> str:
    """The image format that `path` asks for, once it is clear that it can be drawn."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise GCError(f"a plot's name ends in .{', .'.join(_FORMATS)}; {path} does not")
    if importlib.util.find_spec("matplotlib") is None:
        raise UnsupportedError("plots need matplotlib: pip install 'gcrun[plot]'")
    return kind


def draw(results: Sequence[BenchResult], title: str, ceilings: Ceilings | None, kind: str) -> bytes:
    """A panel of GFLOP/s for results that count operations, and one of GB/s for the others."""
    from matplotlib.figure import Figure

    groups = {
        "GFLOP/s": [result for result in results if result.operations],
        "GB/s": [result for result in results if not result.operations],
    }
    panels = {unit: members for unit, members in groups.items() if members}
    heights = [1 + _INCHES_PER_BAR * len(members) for members in panels.values()]
    sheet = Figure(figsize=(9, min(300, sum(heights) + 0.5)), layout="constrained")
    sheet.suptitle(title, parse_math=False, fontsize=10)
    grid = sheet.subplots(len(panels), squeeze=False, height_ratios=heights)
    colours = {name: f"C{i}" for i, name in enumerate(dict.fromkeys(r.data_type for r in results))}
    for axes, (unit, members) in zip(grid[:, 0], panels.items(), strict=True):
        rates = [(result.operation_rate or result.byte_rate) / 1e9 for result in members]
        bars = axes.barh(range(len(members)), rates, color=[colours[r.data_type] for r in members])
        labels = [
            _label(result, rate, ceilings) for result, rate in zip(members, rates, strict=True)
        ]
        axes.bar_label(bars, labels, padding=3, fontsize=7)
        names = [result.name for result in members]
        axes.set_yticks(range(len(members)), names, fontsize=7, parse_math=False)
        axes.set(xlabel=unit, xlim=(0, 1.3 * max(rates) or 1), ylim=(len(members) - 0.4, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    sheet.savefig(image, format=kind, dpi=120)
    return image.getvalue()


def _label(result: BenchResult, rate: float, ceilings: Ceilings | None) -> str:
    if result.timing is None:
        return result.verdict
    share = result.share(ceilings)
    return figure(rate) + (f" ({share[0]:.0%} of {share[1]})" if share else "")
