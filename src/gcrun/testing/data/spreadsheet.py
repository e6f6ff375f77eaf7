"""Reading a table from CSV as spreadsheets save it and people type it."""

from __future__ import annotations

import contextlib
import csv
import itertools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast

from gcrun.core.errors import GCError
from gcrun.testing.data.cells import NUMBER, Cell, cell_value, column_name
from gcrun.testing.data.dataset import MAX_ROWS, MAX_VALUES, check_size

MAX_LINE = 2**20  # characters
_SAMPLE = 1000  # the lines by which the delimiter and the header are chosen
_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_REMARK = re.compile(r" *# +[^\s,;|]")
_MARKED = re.compile(r"(#|//|%|--).")  # as a comment, or as a heading such as "#layer"


@dataclass
class Table:
    """`rows` gives each row's number in the file and its values by name.

    Reading them adds to `unnamed` the columns that have values but no heading, and to `doubts`
    what the user should hear of.
    """

    names: list[str]
    rows: Iterable[tuple[int, dict[str, Any]]] = ()
    unnamed: dict[str, None] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)  # the first of each kind


class _CsvLine(NamedTuple):
    number: int
    cells: list[str]  # without the empty ones at the end
    width: int  # with them
    is_comment: bool
    problem: str


def read_table(text: str, path: Path, required: Sequence[str]) -> Table:
    """The rows under the header, which is the first line that can be one, less any total."""
    if re.search(f"^.{{{MAX_LINE + 1}}}", text, re.MULTILINE):
        raise GCError(f"{path} has a line longer than the limit of {MAX_LINE} characters")
    text = re.sub(r'\A"?sep=.*', "", text)
    wanted = {column_name(name) for name in required}
    samples = {d: list(itertools.islice(_lines(text, d), _SAMPLE)) for d in _DELIMITERS}
    headers = {delimiter: _header(lines, wanted) for delimiter, lines in samples.items()}
    delimiter = max(_DELIMITERS, key=lambda d: _fit(headers[d], samples[d]))
    if (header := headers[delimiter]) is None:
        columns = f" with the columns {', '.join(required)}" if required else " of column names"
        quote = (f" (row {line.number}: {line.problem})" for line in samples[","] if line.problem)
        raise GCError(f"{path} has no header row{columns}{next(quote, '')}")
    names = [column_name(heading) for heading in header.cells]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise GCError(f"{path}, row {header.number}: the column {name} appears twice")
    table = Table(list(filter(None, names)))
    below = [line for line in samples[delimiter] if line.number > header.number]
    below = [line for line in below if not _is_comment(line, len(names))]
    has_numbers = any(map(_has_number, below))
    is_named = not all(NUMBER.fullmatch(line.cells[0]) for line in below)  # by its first column

    def body() -> Iterator[_CsvLine]:
        for line in _lines(text, delimiter):
            if line.problem and (line.number >= header.number or "\n" in "".join(line.cells)):
                raise GCError(f"{path}, row {line.number}: {line.problem}")
            if line.cells == header.cells:
                continue
            if _is_comment(line, len(names)):
                is_full = len(names) in (line.width, len(line.cells))
                if line.number > header.number and is_full and is_named and _has_number(line):
                    doubt = f"row {line.number} is left out as a comment"
                    table.doubts.setdefault(
                        "comment", f"{doubt}; if it is data, quote its first value"
                    )
            elif line.number > header.number:
                yield line
            elif _MARKED.match(line.cells[0]) and has_numbers and not _has_number(line):
                continue
            elif len(line.cells) >= max(2, len(names)) or all(map(NUMBER.fullmatch, line.cells)):
                doubt = f"row {line.number} is left out, as it is above the header"
                table.doubts.setdefault("above", f"{doubt} in row {header.number}")

    def rows() -> Iterator[tuple[int, dict[str, Any]]]:
        for line, following in itertools.pairwise(itertools.chain(body(), [None])):
            assert line is not None
            if following is None and _TOTAL.fullmatch(next(filter(None, line.cells))):
                if not _is_sum(line, body(), delimiter):
                    doubt = f"row {line.number} is left out as a total, though it is not the sum"
                    table.doubts["total"] = f"{doubt} of the others; if it is data, rename it"
                return
            ragged = f"row {line.number}: {len(line.cells)} values under {len(names)} columns"
            if len(line.cells) > len(names):
                raise GCError(f"{path}, {ragged}")
            if line.width < len(names):
                table.doubts.setdefault("short", f"{ragged}; the rest are taken as blank")
            values: dict[str, Any] = dict.fromkeys(table.names)
            for place, (name, cell) in enumerate(zip(names, line.cells, strict=False), 1):
                if cell and name:
                    values[name] = Cell(cell, delimiter)
                elif cell:
                    table.unnamed[f"column {place}"] = None
            yield line.number, values

    lines = text.count("\n")
    if lines > MAX_ROWS or lines * len(names) > MAX_VALUES:  # count before any value is read
        check_size(sum(1 for _ in itertools.islice(body(), MAX_ROWS + 1)), len(names), path)
    table.rows = rows()
    return table


def _lines(text: str, delimiter: str) -> Iterator[_CsvLine]:
    """The lines that hold something. One with a line break in quotes counts once."""
    raw: list[str] = []

    def source() -> Iterator[str]:
        for match in re.finditer(r".*\n|.+", text):
            is_remark = not raw and _REMARK.match(match[0])  # its quotes open nothing
            raw.append(match[0].replace('"', " ") if is_remark else match[0])
            yield raw[-1]

    number = 1
    try:
        for row in csv.reader(source(), delimiter=delimiter, skipinitialspace=True):
            cells = [cell.strip() if cell.isascii() else _tidy(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            problem = _quoting(raw, delimiter, len(row)) if '"' in raw[0] else ""
            if cells or problem:
                yield _CsvLine(
                    number, cells or [""], len(row), bool(_REMARK.match(raw[0])), problem
                )
            number += len(raw)
            raw.clear()
    except csv.Error as error:
        yield _CsvLine(number, ["\n"], 1, False, f"{error}; is a quote never closed?")


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip("\ufeff\u200b").strip()


def _quoting(raw: list[str], delimiter: str, width: int) -> str:
    """What is wrong with a line's quotes, if anything. Spaces may follow a closing one."""
    tight = (re.sub(r'" +', '"', line) for line in raw)
    try:
        list(csv.reader(tight, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return 'a quote is never closed, or text follows it; within quotes, write a quote as ""'
    for cells in (line.strip().split(delimiter) for line in raw[1:]):
        quoted = itertools.takewhile(lambda cell: '"' not in cell, cells)
        if 1 < len(cells) == width and any(NUMBER.fullmatch(cell.strip()) for cell in quoted):
            return "a quote is closed only in what looks like a later row"
    return ""


def _has_number(line: _CsvLine) -> bool:
    return any(map(NUMBER.fullmatch, line.cells))


def _is_sum(total: _CsvLine, lines: Iterable[_CsvLine], delimiter: str) -> bool:
    """Whether each of its numbers is the sum of those above it, give or take rounding."""

    def amounts(line: _CsvLine) -> Iterator[tuple[int, float]]:
        for place, cell in enumerate(line.cells):
            with contextlib.suppress(GCError):
                yield place, cast("float", cell_value("", Cell(cell, delimiter), float))

    sums: dict[int, float] = defaultdict(float)
    for line in lines:
        for place, amount in amounts(line) if line.number < total.number else ():
            sums[place] += amount
    stated = [math.isclose(amount, sums[place], rel_tol=0.005) for place, amount in amounts(total)]
    return all(stated) and bool(stated or sums)


def _is_comment(line: _CsvLine, width: int) -> bool:
    """A lone "#" in a full row is a value."""
    first, count = line.cells[0], len(line.cells)
    if count == 1 and first.startswith(("#", "```")):
        return width > 1 or first.split()[0] == "#"
    return line.is_comment or (first == "#" and line.width != width and count != width)


def _header(lines: list[_CsvLine], wanted: set[str]) -> _CsvLine | None:
    """A title above the header is narrower than the table, or lacks the names that are wanted."""
    plain = [line for line in lines if not (line.is_comment or _is_comment(line, len(line.cells)))]
    comments = [line for line in reversed(lines) if line.is_comment]  # numpy.savetxt's header
    if wanted:
        found = (line for line in plain + comments if wanted <= set(map(column_name, line.cells)))
        return next(found, None)
    # "#sizes, from the paper" is a comment above another line of text, and else a header.
    while len(plain) > 1 and _MARKED.match(plain[0].cells[0]) and not _has_number(plain[1]):
        del plain[0]
    widths = Counter(len(line.cells) for line in plain)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    data = next((line.number for line in plain if len(line.cells) >= usual), 0)
    texts = [line for line in plain if not _has_number(line)]
    candidates = itertools.chain(
        (line for line in texts if len(line.cells) >= usual and line.number == data),
        (line for line in comments if len(line.cells) == usual and line.number < data),
        (line for line in texts if len(line.cells) >= usual),
        (line for line in texts if len(line.cells) > 1),  # too narrow, as its rows will say
    )
    return next(candidates, None)


def _fit(header: _CsvLine | None, lines: list[_CsvLine]) -> tuple[bool, int, int]:
    """How well a delimiter explains a file: it splits the header, and the rows likewise."""
    if header is None:
        return False, 0, 0
    width = len(header.cells)
    alike = sum(width in (len(x.cells), x.width) for x in lines if x.number >= header.number)
    return width > 1, alike, width
