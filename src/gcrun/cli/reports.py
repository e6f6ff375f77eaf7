"""The tables and files that a long run ends with."""

from __future__ import annotations

import collections
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from gcrun.cli.common import console
from gcrun.core.errors import GCError

if TYPE_CHECKING:
    from gcrun.bench.timing.noise import Change

ThresholdOption = Annotated[
    float, typer.Option(metavar="PERCENT", help="Ignore changes up to this, however steady.")
]
_STYLES = {"slower": "bold red", "broken": "bold red", "faster": "green"}
_STYLES |= dict.fromkeys(("missing", "skipped", "inconclusive"), "yellow")


def check_writable(*paths: Path | None) -> None:
    """Refuse before the run a file that could not be written after it."""
    for path in filter(None, paths):
        if path.exists() and not path.is_file():
            continue
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise GCError(f"cannot write {path}: {folder} is not a folder that you can write to")


def plain_table(*headings: str) -> Table:
    """A table without lines. A heading that starts with ">" aligns its column to the right."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        right = heading.startswith(">")
        table.add_column(
            heading.lstrip(">"),
            justify="right" if right else "left",
            no_wrap=right,
            overflow="fold",
        )
    return table


def as_fraction(threshold: float) -> float:
    if not 0 <= threshold < float("inf"):
        raise GCError(f"--threshold is a percentage from 0 up, not {threshold}")
    return threshold / 100


def _margin(change: Change) -> str:
    """In the direction of the change, so that the two can be compared as they stand."""
    if change.ratio is None or change.margin is None:
        return ""
    return f"{change.margin if change.ratio >= 1 else 1 / (1 + change.margin) - 1:+.1%}"


def show_changes(changes: Sequence[Change], old: str = "old", new: str = "new") -> None:
    from gcrun.bench.timing.formats import duration

    table, output = plain_table("benchmark", f">{old}", f">{new}", ">change", ">margin"), console()
    table.add_column("verdict", no_wrap=True)
    for change in changes:
        times = change.old_seconds, change.new_seconds
        table.add_row(
            Text(change.name),
            *(duration(seconds) if seconds else "-" for seconds in times),
            "" if change.ratio is None else f"{change.ratio - 1:+.1%}",
            _margin(change),
            Text(change.verdict, _STYLES.get(change.verdict, "")),
        )
    output.print(table)
    counts = collections.Counter(change.verdict for change in changes)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    if ratios := [change.ratio for change in changes if change.ratio]:
        summary += f"; geometric mean of the times {statistics.geometric_mean(ratios) - 1:+.1%}"
    output.print(summary if ratios else f"{summary}; no times were compared")
    if machines := [change.machine for change in changes if change.machine]:
        slowdown = statistics.geometric_mean(machines) - 1
        output.print(f"The machine's own times changed by {slowdown:+.1%}, which is taken out.")
    if counts["inconclusive"]:
        output.print("inconclusive: noise could hide a change above --threshold.")


def split_commas(values: list[str] | None) -> list[str]:
    """The items of an option that can be repeated, or given as a list with commas."""
    return [item.strip().lower() for value in values or () for item in value.split(",")]
