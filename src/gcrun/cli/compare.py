"""`gcrun compare`: what changed between two benchmark runs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from gcrun.cli.common import JsonOption, console, write_json
from gcrun.cli.reports import ThresholdOption, as_fraction, show_changes

VERSION = 1
_FAILING = ("slower", "broken")


def command(
    old: Annotated[Path, typer.Argument(help="The baseline, from gcrun bench --json.")],
    new: Annotated[Path, typer.Argument(help="The run to judge.")],
    threshold: ThresholdOption = 5.0,
    fail: Annotated[
        bool, typer.Option(help="Exit with 1 if a benchmark is slower or has a wrong result.")
    ] = True,
    json: JsonOption = None,
) -> None:
    """Flag the benchmarks whose time changed by more than the noise.

    Example: gcrun compare main.json branch.json --threshold 10
    """
    from gcrun.bench.timing.regressions import changes, read_run

    before, after = read_run(old), read_run(new)
    found, output = changes(before, after, as_fraction(threshold)), console()
    if before.device != after.device:
        output.print(f"The devices differ.\n  old: {before.device}\n  new: {after.device}")
    for note in dict.fromkeys([*before.notes, *after.notes]):
        output.print(note, soft_wrap=True)
    show_changes(found)
    regressions = sum(change.verdict in _FAILING for change in found)
    if json:
        entries = [change._asdict() for change in found]
        write_json(json, {"version": VERSION, "regressions": regressions, "changes": entries})
    if regressions:
        output.print(f"{regressions} regression{'s' * (regressions > 1)}")
        raise typer.Exit(int(fail))
