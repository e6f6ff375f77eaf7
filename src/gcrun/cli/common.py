"""Options and output that the commands share."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from gcrun.core.files import write_file

DeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="NAME",
        help="vulkan, gles, vulkan:1, gpu or cpu. Default: $GCRUN_DEVICE, else the best one.",
    ),
]
JsonOption = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", dir_okay=False, help="Also write the report as JSON."),
]

_LOG_WIDTH = 160


def console() -> Console:
    """Standard output. Strings are printed as they are; style them with `rich.text.Text`."""
    width = None if sys.stdout.isatty() else _LOG_WIDTH
    return Console(markup=False, highlight=False, emoji=False, width=width)


def progress() -> Progress:
    """A progress bar on standard error, shown only on a terminal and gone when done."""
    errors = Console(stderr=True)
    return Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
    )


def write_json(path: Path, document: object) -> None:
    write_file(path, json.dumps(document, indent=1, allow_nan=False).encode() + b"\n")
