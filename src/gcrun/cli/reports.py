"""The tables and files that a long run ends with."""

from __future__ import annotations

import os
from pathlib import Path

from rich.table import Table

from gcrun.core.errors import GCError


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


def split_commas(values: list[str] | None) -> list[str]:
    """The items of an option that can be repeated, or given as a list with commas."""
    return [item.strip().lower() for value in values or () for item in value.split(",")]
