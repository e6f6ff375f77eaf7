"""Datasets: rows of named test parameters, and the ways to put them together."""

from __future__ import annotations

import builtins
import dataclasses
import enum
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any, overload

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, did_you_mean
from gcrun.testing.modes import MODES, is_selected

if TYPE_CHECKING:
    import pytest

MAX_ROWS = 1_000_000
MAX_VALUES = 10_000_000  # rows times columns


def check_size(rows: int, columns: int, what: object = "the dataset") -> None:
    if rows > MAX_ROWS:
        raise GCError(f"{what} has more than the limit of {MAX_ROWS:,} rows")
    if rows * columns > MAX_VALUES:
        raise GCError(f"{what} has more than the limit of {MAX_VALUES:,} values (rows x columns)")


class Row(tuple[Any, ...]):
    """A tuple whose values also go by name: `row.m`, `row["m"]`, `dict(row)`. `str` is its id."""

    _names: tuple[str, ...] = ()
    _mode = "precommit"

    def keys(self) -> tuple[str, ...]:
        return self._names

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self._names:
            raise KeyError(key)
        return super().__getitem__(self._names.index(key))

    def __getattr__(self, name: str) -> Any:
        if name not in self._names:
            raise AttributeError(f"no column {name!r} among {', '.join(self._names)}")
        return self[name]

    def __repr__(self) -> str:
        pairs = builtins.zip(self._names, self, strict=False)
        return ":".join(f"{name}={describe(value)}" for name, value in pairs)


def make_row(names: tuple[str, ...], values: Iterable[object], mode: str) -> Row:
    row = Row(values)
    row._names, row._mode = names, mode  # noqa: SLF001
    return row


def mode_of(row: Row) -> str:
    """Not a member of Row, where it would hide a column of that name."""
    return row._mode  # noqa: SLF001


def describe(value: object) -> str:
    """A value as it appears in a test's id, the same in every process."""
    if isinstance(value, enum.Enum):
        return value.name.lower()
    if isinstance(value, tuple | list):
        joint = "x" if all(isinstance(item, int) for item in value) else ","
        return joint.join(map(describe, value)) or "()"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return f"({','.join(f'{key}={describe(item)}' for key, item in value.items())})"
    if isinstance(value, float):
        return f"{value:g}"
    if hasattr(value, "__name__"):
        return str(value.__name__)
    if getattr(value, "ndim", 0) and hasattr(value, "shape"):
        return f"array({describe(value.shape)})"
    return type(value).__name__ if " at 0x" in str(value) else str(value)


class Dataset(Sequence[Row]):
    """Rows of values under column `names`. `a * b` is `combine`, `a + b` is `concat`.

    From `load_dataset`, `unused_columns` names those of the file that were left out.
    """

    unused_columns: tuple[str, ...] = ()

    def __init__(self, names: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
        self.names = (names,) if isinstance(names, str) else tuple(names)
        if len(set(self.names)) < len(self.names):
            raise GCError(f"a dataset's columns need different names, not {', '.join(self.names)}")
        check_size(len(rows) if isinstance(rows, Sized) else 0, len(self.names))
        self._rows: list[Row] = []
        for number, given in enumerate(rows, 1):
            check_size(number, len(self.names))
            row = make_row(
                self.names, given, mode_of(given) if isinstance(given, Row) else "precommit"
            )
            if len(row) != len(self.names):
                raise GCError(f"row {number} has {len(row)} values for {len(self.names)} columns")
            self._rows.append(row)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Dataset: ...
    def __getitem__(self, index: int | slice) -> Row | Dataset:
        if isinstance(index, slice):
            return Dataset(self.names, self._rows[index])
        return self._rows[index]

    def __mul__(self, other: Dataset) -> Dataset:
        return combine(self, other)

    def __add__(self, other: Dataset) -> Dataset:
        return concat(self, other)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} rows: {', '.join(self.names)}>"

    def with_mode(self, mode: str) -> Dataset:
        """The same rows, to be run in `mode`: precommit, nightly, all (both) or disabled."""
        return Dataset(self.names, (make_row(self.names, row, check_mode(mode)) for row in self))

    def select(self, mode: str) -> Dataset:
        """The rows that a run in `mode` includes."""
        check_mode(mode)
        return Dataset(self.names, (row for row in self if is_selected({mode_of(row)}, mode)))

    def parametrize(self, *names: str) -> pytest.MarkDecorator:
        """A decorator that runs a test for each row, with the columns as its arguments.

        Name some columns to pass only those.
        """
        import pytest

        chosen = names or self.names
        for name in set(chosen) - set(self.names):
            raise GCError(f"{self!r} has no column {name!r}.{did_you_mean(name, self.names)}")
        marked = {"precommit": (), "all": ("precommit", "nightly")}
        cases = []
        for row in self:
            values = make_row(chosen, (row[name] for name in chosen), mode_of(row))
            modes = marked.get(mode_of(row), (mode_of(row),))
            marks = [getattr(pytest.mark, mode)(dataset=True) for mode in modes]
            cases.append(pytest.param(*values, id=repr(values), marks=marks))
        return pytest.mark.parametrize(chosen, cases)


def check_mode(mode: str) -> str:
    if mode not in MODES:
        raise GCError(f"{mode!r} is not a mode; choose from {', '.join(MODES)}")
    return mode


def make(name: str, values: object, stop: int | None = None, step: int = 1) -> Dataset:
    """One column: `make("n", 7)`, `make("n", [1, 7])`, or the half-open range `make("n", 1, 8)`."""
    if stop is not None:
        if not as_int(step, "a range's step"):
            raise GCError("a range's step must not be 0")
        values = range(as_int(values, "a range's start"), as_int(stop, "a range's end"), step)
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        return Dataset([name], [[values]])
    if isinstance(values, Sized):  # a range may be too long for len()
        check_size(len(values[: MAX_ROWS + 1] if isinstance(values, range) else values), 1)
    return Dataset([name], ([value] for value in values))


def combine(*datasets: Dataset) -> Dataset:
    """Every combination of rows, with the last dataset varying fastest."""
    count = math.prod(map(len, _checked(datasets)))
    return _joined(datasets, itertools.product(*datasets), count)


def zip(*datasets: Dataset) -> Dataset:
    """The rows side by side, as far as the shortest dataset goes."""
    count = min(map(len, _checked(datasets)))
    return _joined(datasets, builtins.zip(*datasets, strict=False), count)


def concat(*datasets: Dataset) -> Dataset:
    """The rows of one dataset after those of another with the same columns."""
    names = _checked(datasets)[0].names
    for other in datasets:
        if set(other.names) != set(names):
            raise GCError(f"cannot concat {datasets[0]!r} and {other!r}: their columns differ")
    check_size(sum(map(len, datasets)), len(names))
    rows = itertools.chain(*datasets)
    return Dataset(
        names, (make_row(names, (row[name] for name in names), mode_of(row)) for row in rows)
    )


def _checked(datasets: Sequence[Dataset]) -> Sequence[Dataset]:
    if not datasets or not all(isinstance(dataset, Dataset) for dataset in datasets):
        raise GCError("pass one or more datasets, such as make('n', [1, 2])")
    return datasets


def _joined(datasets: Sequence[Dataset], groups: Iterable[tuple[Row, ...]], count: int) -> Dataset:
    """Each group of rows as one row, whose mode is the rarest of theirs."""
    names = tuple(name for dataset in datasets for name in dataset.names)
    check_size(count, len(names))
    rarest = functools.partial(max, key=("precommit", "all", "nightly", "disabled").index)
    return Dataset(
        names,
        (
            make_row(names, itertools.chain(*rows), rarest(mode_of(row) for row in rows))
            for rows in groups
        ),
    )
