"""Loading datasets: the named ones that ship with gcrun, and users' JSON and CSV files."""

from __future__ import annotations

import itertools
import math
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gcrun.core.documents import check_version, parse_json, read_bytes, unique_keys
from gcrun.core.errors import GCError, GCWarning, did_you_mean
from gcrun.core.resources import DATASETS
from gcrun.core.text import decode_text
from gcrun.testing.data.cells import Converter, cell_value, column_name
from gcrun.testing.data.dataset import Dataset, Row, check_mode, check_size, make_row
from gcrun.testing.data.spreadsheet import Table, read_table

VERSION = 1
MAX_FILE_BYTES = 64 * 2**20
MAX_DEPTH = 64


def dataset_names() -> list[str]:
    """The names of the datasets that ship with gcrun."""
    return sorted(path.stem for path in DATASETS.glob("*.json"))


def load_dataset(
    source: str | os.PathLike[str],
    *,
    columns: Mapping[str, Converter] | None = None,
    defaults: Mapping[str, object] | None = None,
) -> Dataset:
    """A dataset by name ("SmallGEMM", "alexnet"), or from a JSON or CSV file.

    `columns` names the columns to keep, each with its type or another function that converts and
    checks a value. `defaults` fills those that are absent or blank. A column called "mode" sets
    each row's mode. The result's `unused_columns` names the others.
    """
    path, columns, defaults = _find(source), columns or {}, defaults or {}
    refusal = "is not a text file; save it as CSV or JSON"
    text = decode_text(read_bytes(path, MAX_FILE_BYTES), str(path), refusal)
    if path.suffix.lower() == ".json" or text.lstrip().startswith(("[", "{")):
        table = _json_table(parse_json(text, path, strict=True), path)
    else:
        table = read_table(text, path, [name for name in columns if name not in defaults])
    names = tuple(columns or [name for name in table.names if name != "mode"])
    keys = {name: column_name(name) for name in names}

    def value(name: str, values: Mapping[str, Any]) -> object:
        if (given := values.get(keys[name])) is not None:
            return cell_value(name, given, columns.get(name))
        if name not in defaults and (columns.get(name) or keys[name] not in values):
            raise GCError(f"no value for {name}")
        return defaults.get(name)

    def rows() -> Iterator[Row]:
        for number, values in table.rows:
            try:
                given = None if "mode" in names else values.get("mode")
                mode = "precommit" if given is None else str(cell_value("mode", given, str))
                yield make_row(
                    names, [value(name, values) for name in names], check_mode(mode.lower())
                )
            except GCError as error:
                raise GCError(f"{path}, row {number}: {error}") from None

    dataset, used = Dataset(names, rows()), {"mode", *keys.values()}
    if not (dataset and names):
        raise GCError(f"{path} has no {'columns' if dataset else 'rows'}")
    dataset.unused_columns = (*(name for name in table.names if name not in used), *table.unnamed)
    if table.unnamed and not columns:
        table.doubts["unnamed"] = f"{', '.join(table.unnamed)} is left out, as it has no heading"
    for doubt in table.doubts.values():
        warnings.warn(f"{path}, {doubt}", GCWarning, stacklevel=2)
    return dataset


def _find(source: str | os.PathLike[str]) -> Path:
    path = Path(source)
    if not isinstance(source, str) or os.path.isfile(source):  # noqa: PTH113 (never raises)
        return path
    short = {_short(name): name for name in dataset_names()}
    for key in (_short(source), _short(source) + "gemm"):
        if key in short:
            return DATASETS / f"{short[key]}.json"
    if "/" in source or path.suffix.lower() in (".json", ".csv", ".tsv", ".txt"):
        return path
    hint = did_you_mean(source, [name.replace("Dataset", "") for name in short.values()])
    current = ", ".join(name for name in short.values() if "@" not in name)
    raise GCError(f"{source!r} is neither a file nor one of the datasets {current}.{hint}")


def _short(name: str) -> str:
    return re.sub(r"dataset|[-_ ]", "", name.lower())


def _json_table(document: Any, path: Path) -> Table:
    """A list of objects, alone or under "rows"; or under "axes", lists of values to combine."""
    doubts = {}
    if isinstance(document, dict):
        fields = _by_column(document, str(path))
        version = str(fields.get("version", VERSION)).removesuffix(".0")
        is_whole = re.fullmatch("[0-9]{1,9}", version)
        check_version(int(version) if is_whole else None, path, "a dataset", VERSION)
        document, axes = fields.pop("rows", None), fields.pop("axes", None)
        if document is not None and axes is not None:
            raise GCError(f'{path} has both "rows" and "axes"; keep one')
        for key, value in fields.items():
            if isinstance(value, tuple) and any(isinstance(item, dict) for item in value):
                doubts[key] = f'"{key}" is left out: only "rows" or "axes" is read'
        if isinstance(axes, dict) and all(isinstance(axis, list) for axis in axes.values()):
            axes = _by_column(axes, str(path))
            check_size(math.prod(map(len, axes.values())), len(axes), path)
            rows = (dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values()))
            return Table(list(axes), enumerate(rows, 1), doubts=doubts)
    if not isinstance(document, list | tuple):
        raise GCError(f'{path} must hold a list of rows, or an object with "rows" or "axes"')
    check_size(len(document), 1, path)
    records = [_by_column(row, f"{path}, row {number}") for number, row in enumerate(document, 1)]
    names = dict.fromkeys(name for record in records for name in record)
    return Table(list(names), enumerate(records, 1), doubts=doubts)


def _by_column(fields: object, where: str) -> dict[str, Any]:
    if not isinstance(fields, dict):
        raise GCError(f'{where}: expected an object such as {{"n": 8}}, not {fields!r:.80}')
    try:
        return unique_keys((column_name(key), _frozen(value)) for key, value in fields.items())
    except GCError as error:
        raise GCError(f"{where}: {error}") from None


def _frozen(value: object, depth: int = 0) -> object:
    if not isinstance(value, list):
        return value
    if depth == MAX_DEPTH:
        raise GCError(f"lists are nested deeper than the limit of {MAX_DEPTH}")
    return tuple(_frozen(item, depth + 1) for item in value)
