"""Loading datasets: the named ones that ship with gcrun, and users' JSON and CSV files."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from gcrun.core.documents import check_version, parse_json, read_bytes
from gcrun.core.errors import GCError, did_you_mean
from gcrun.core.resources import DATASETS
from gcrun.testing.data.spreadsheet import Cell, Record, cell_value, column_name, decode, read_table
from gcrun.testing.dataset import Dataset, _row, check_mode

VERSION = 1
Converter: TypeAlias = Callable[[Any], object]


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
    each row's mode.
    """
    path = _find(source)
    defaults = defaults or {}
    text = decode(read_bytes(path), path)
    if path.suffix.lower() == ".json" or text.lstrip().startswith(("[", "{")):
        records = _json_records(parse_json(text, path), path)
    else:
        records = read_table(text, path, [name for name in columns or () if name not in defaults])
    if not records:
        raise GCError(f"{path} has no rows")
    present = dict.fromkeys(name for _, values in records for name in values)
    names = tuple(columns or [name for name in present if name != "mode"])
    rows = []
    for where, values in records:
        try:
            cells = [_cell(name, values, (columns or {}).get(name), defaults) for name in names]
            mode = _cell("mode", {} if "mode" in names else values, str, {"mode": "precommit"})
            rows.append(_row(names, cells, check_mode(str(mode).lower())))
        except GCError as error:
            raise GCError(f"{path}, {where}: {error}") from None
    dataset, used = Dataset(names, rows), {"mode", *map(column_name, names)}
    dataset.unused_columns = tuple(name for name in present if name not in used)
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


def _json_records(document: Any, path: Path) -> list[Record]:
    """A list of objects, alone or under "rows"; or under "axes", lists of values to combine."""
    if isinstance(document, dict):
        fields = {column_name(key): value for key, value in document.items()}
        check_version(fields.get("version", VERSION), path, "a dataset", VERSION)
        document, axes = fields.get("rows"), fields.get("axes")
        if isinstance(axes, dict) and all(isinstance(axis, list) for axis in axes.values()):
            rows = itertools.product(*axes.values())
            document = [dict(zip(axes, row, strict=True)) for row in rows]
    if not isinstance(document, list):
        raise GCError(f'{path} must hold a list of rows, or an object with "rows" or "axes"')
    records = []
    for number, row in enumerate(document, 1):
        if not isinstance(row, dict):
            raise GCError(
                f'{path}, row {number}: expected an object such as {{"n": 8}}, not {row!r}'
            )
        records.append((f"row {number}", {column_name(k): _frozen(v) for k, v in row.items()}))
    return records


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _cell(
    name: str, values: Mapping[str, Any], convert: Converter | None, defaults: Mapping[str, object]
) -> object:
    value: Any = values.get(column_name(name))
    if value is None:
        if name in defaults:
            return defaults[name]
        if convert is None and column_name(name) in values:
            return None
        raise GCError(f"no value for {name}")
    if isinstance(value, str) and convert is not None:
        value = Cell(value)
    if isinstance(value, Cell):
        value = value.text if convert is str else cell_value(*value)
    if convert is None:
        return value
    try:
        if convert is bool and value not in (0, 1):
            raise ValueError
        if convert is int and (isinstance(value, bool) or int(value) != float(value)):
            raise ValueError
        return convert(value)
    except GCError as error:
        raise GCError(f"{name}: {error}") from None
    except (ValueError, TypeError, OverflowError):
        kinds: dict[object, str] = {int: "a whole number", float: "a number", bool: "true or false"}
        raise GCError(f"{name} is {value!r}, which is not {kinds.get(convert, 'valid')}") from None
