"""`gcrun compare`: what changed between two benchmark runs."""

from __future__ import annotations

import collections
import math
import statistics
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from gcrun.cli.common import JsonOption, console, write_json
from gcrun.cli.reports import plain_table
from gcrun.core.errors import GCError

VERSION = 1
_FAILING = ("slower", "broken")
_STYLES = {"slower": "bold red", "broken": "bold red", "faster": "green", "missing": "yellow"}


def command(
    old: Annotated[Path, typer.Argument(help="The baseline, from gcrun bench --json.")],
    new: Annotated[Path, typer.Argument(help="The run to judge.")],
    threshold: Annotated[
        float, typer.Option(metavar="PERCENT", help="Ignore changes up to this, however steady.")
    ] = 5.0,
    fail: Annotated[
        bool, typer.Option(help="Exit with 1 if a benchmark is slower or has a wrong result.")
    ] = True,
    json: JsonOption = None,
) -> None:
    """Flag the benchmarks whose time changed by more than the noise.

    Example: gcrun compare main.json branch.json --threshold 10
    """
    from gcrun.bench.regressions import changes, read_run
    from gcrun.bench.timing import duration

    if not 0 <= threshold < math.inf:
        raise GCError(f"--threshold is a percentage from 0 up, not {threshold}")
    before, after = read_run(old), read_run(new)
    found, output = changes(before, after, threshold / 100), console()
    if before.device != after.device:
        output.print(f"The devices differ.\n  old: {before.device}\n  new: {after.device}")
    table = plain_table("benchmark", ">old", ">new", ">change", ">margin", "verdict")
    for change in found:
        times = change.old_seconds, change.new_seconds
        table.add_row(
            Text(change.name),
            *(duration(seconds) if seconds else "-" for seconds in times),
            "" if change.ratio is None else f"{change.ratio - 1:+.1%}",
            "" if change.margin is None else f"{change.margin:.1%}",
            Text(change.verdict, _STYLES.get(change.verdict, "")),
        )
    output.print(table)
    counts = collections.Counter(change.verdict for change in found)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    if ratios := [change.ratio for change in found if change.ratio]:
        summary += f"; geometric mean of the times {statistics.geometric_mean(ratios) - 1:+.1%}"
    output.print(summary)
    regressions = sum(counts[verdict] for verdict in _FAILING)
    if json:
        entries = [change._asdict() for change in found]
        write_json(json, {"version": VERSION, "regressions": regressions, "changes": entries})
    if regressions:
        output.print(f"{regressions} regression{'s' * (regressions > 1)}")
        raise typer.Exit(int(fail))
