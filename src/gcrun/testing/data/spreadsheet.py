"""Reading a table from CSV as spreadsheets save it and people type it."""

from __future__ import annotations

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from gcrun.core.errors import GCError

Record: TypeAlias = tuple[str, dict[str, Any]]  # where it is in the file, and its values by column
_Line: TypeAlias = tuple[int, list[str]]

_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '\u2019])\d{3}(\1\d{3})*")
_SHAPE = re.compile(r"\d+(\s*[x\u00d7]\s*\d+)+", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


class Cell(NamedTuple):
    """Text that `cell_value` reads once it is known that its column is wanted."""

    text: str
    delimiter: str = ","


def decode(data: bytes, path: Path) -> str:
    """Text in UTF-8, in UTF-16 with its byte order mark, or in Windows' Western code page."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    if b"\0" in data:
        raise GCError(f"{path} is not a text file; save it as CSV or JSON")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def column_name(heading: str) -> str:
    """A heading as a lower-case name that a test can take as an argument."""
    return re.sub(r"\W+", "_", heading.strip().lower()).strip("_")


def read_table(text: str, path: Path, required: Sequence[str]) -> list[Record]:
    """The rows under the header, which is the first line that can be one, less any total."""
    wanted = {column_name(name) for name in required}
    readings = [(delimiter, _lines(text, delimiter, path)) for delimiter in _DELIMITERS]
    tables = [(delimiter, _from_header(lines, wanted)) for delimiter, lines in readings]
    delimiter, table = max(tables, key=lambda pair: _fit(pair[1]))
    if not table:
        columns = f" with the columns {', '.join(required)}" if required else " of column names"
        raise GCError(f"{path} has no header row{columns}")
    (header_line, header), *rows = table
    names = [column_name(heading) for heading in header]
    for name in filter(None, names):
        if names.count(name) > 1:
            raise GCError(f"{path}, row {header_line}: the column {name} appears twice")
    if rows and _TOTAL.fullmatch(next(filter(None, rows[-1][1]))):
        rows.pop()
    records = []
    for number, cells in rows:
        if cells == header:
            continue
        if len(cells) > len(names):
            raise GCError(f"{path}, row {number}: {len(cells)} values under {len(names)} columns")
        padded = zip(names, cells + [""] * (len(names) - len(cells)), strict=True)
        values = {name: Cell(cell, delimiter) if cell else None for name, cell in padded if name}
        records.append((f"row {number}", values))
    return records


def _lines(text: str, delimiter: str, path: Path) -> list[_Line]:
    """The lines that hold something, by number, without empty cells at their ends."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    lines = []
    try:
        for raw in reader:
            cells = [unicodedata.normalize("NFKC", cell).strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not re.match(r"#( |$)|sep=", cells[0]):
                lines.append((reader.line_num, cells))
    except csv.Error as error:
        raise GCError(f"{path}, row {reader.line_num}: {error}") from error
    return lines


def _from_header(lines: list[_Line], wanted: set[str]) -> list[_Line]:
    """The lines from the header on. A title above it is narrower than the table, or no name."""
    widths = [len(cells) for _, cells in lines]
    usual = max(set(widths), key=lambda width: (widths.count(width), width), default=0)
    for start, (_, cells) in enumerate(lines):
        if wanted:
            found = wanted <= set(map(column_name, cells))
        else:
            found = len(cells) >= usual and not any(map(_NUMBER.fullmatch, cells))
        if found:
            return lines[start:]
    return []


def _fit(table: list[_Line]) -> tuple[bool, int, int]:
    """How well a delimiter explains a file: it splits the header, and the rows likewise."""
    width = len(table[0][1]) if table else 0
    return width > 1, sum(len(cells) == width for _, cells in table), width


def cell_value(cell: str, delimiter: str) -> object:
    """A number, a truth value, a shape such as 3x4, or the text itself."""
    text = cell.replace("\u2212", "-")
    if grouped := _GROUPED.fullmatch(text):
        mark, repeated = grouped.groups()
        if repeated or mark not in ".,":
            return int(text.replace(mark, ""))
        if mark == "," or delimiter == ";":
            raise GCError(
                f"{cell} could be {text.replace(mark, '')} or a fraction; write it with no "
                f"thousands separator, or as {text}0"
            )
    if _NUMBER.fullmatch(number := text.replace(",", ".", 1)):
        return int(number) if number.lstrip("+-").isdecimal() else float(number)
    if _SHAPE.fullmatch(text):
        return tuple(map(int, re.findall(r"\d+", text)))
    return {"true": True, "false": False}.get(text.lower(), cell)
