"""The matrix products to benchmark or tune, from the command line, Python and dataset files."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.arguments import as_enum, as_float32, as_int
from gcrun.core.dtypes import DataType, DataTypeLike, as_data_type
from gcrun.core.errors import GCError, GCWarning
from gcrun.ops.matmul.floating import Precision
from gcrun.testing.data.cells import Cell, cell_value
from gcrun.testing.data.dataset import Row, mode_of
from gcrun.testing.data.dataset_files import load_dataset

_TYPE_NAMES = {
    **dict.fromkeys(("fp32", "float", "single", "s", "r_32f"), "f32"),
    **dict.fromkeys(("fp16", "half", "h", "r_16f"), "f16"),
    "i8": "s8",
}
_TRUTHS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "t", "on", "x", "transposed"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "f", "off"), False),
}


class GemmSpec(NamedTuple):
    """A product with all its options. An empty `dtype` is yet to be chosen."""

    m: int
    n: int
    k: int
    alpha: float = 1.0
    beta: float = 0.0
    batch: int = 1
    transpose_a: bool = False
    transpose_b: bool = False
    dtype: str = ""
    split: bool = False
    constant_b: bool = False

    @property
    def is_8_bit(self) -> bool:
        return self.dtype not in ("f32", "f16", "bf16")

    @property
    def op(self) -> str:
        return "gemmlowp" if self.is_8_bit else "gemm"

    @property
    def shape(self) -> str:
        """What tells it from the other rows of a benchmark."""
        parts = [
            f"{self.m}x{self.n}x{self.k}",
            f"alpha={self.alpha:g}:beta={self.beta:g}" * ((self.alpha, self.beta) != (1, 0)),
            f"batch={self.batch}" * (self.batch > 1),
            "transpose_a" * self.transpose_a,
            "transpose_b" * self.transpose_b,
        ]
        return ":".join(filter(None, parts))


def parse_extents(text: str) -> tuple[int, ...]:
    parts = re.split(r"\s*[x\u00d7,]\s*", text.strip().lower())
    if not all(part.isdecimal() and len(part) < 19 and int(part) for part in parts):
        raise GCError(f"{text!r} is not a shape; write sizes above 0, as in 784x128x864")
    return tuple(map(int, parts))


def element_type(value: DataTypeLike) -> str:
    """gcrun's name for a type, which may be spelled as other libraries do."""
    if isinstance(value, str):
        name = re.sub(r"^(torch|np|numpy|cuda)[._]", "", value.strip().lower())
        value = _TYPE_NAMES.get(name, name)
    return str(as_data_type(value))


def gemm_type(value: DataTypeLike) -> str:
    kind = as_data_type(element_type(value))
    if kind not in (DataType.F32, DataType.F16, DataType.BF16) and kind.dtype.itemsize != 1:
        raise GCError(f"GEMM takes f32, f16 or bf16, or an 8-bit type such as u8, not {kind}")
    return str(kind)


def _number(value: Any) -> Any:
    """JSON may hold it in quotes."""
    return cell_value("it", Cell(value), None) if isinstance(value, str) else value


def _extent(given: Any) -> int:
    value = _number(given)
    whole = isinstance(value, float) and value.is_integer()
    return as_int(int(value) if whole else value, "a size", 1)


def _scalar(given: Any) -> float:
    value = _number(given)
    if not np.isfinite(as_float32(value, "it")):
        raise GCError(f"it must be finite, not {value}")
    return float(value)


def _truth(value: Any) -> bool:
    if (word := str(value).strip().lower()) not in _TRUTHS:
        raise GCError(f"{value!r} is neither true nor false; write 1 or 0, yes or no, or T or N")
    return _TRUTHS[word]


def _transposes(side: str) -> list[str]:
    words = ("transpose", "transposed", "trans", "t")
    return [
        joint.join(pair) for w in words for pair in ((w, side), (side, w)) for joint in ("_", "")
    ]


# Each field that a column can set: how to read it, and the headings that it goes by.
_COLUMNS: dict[str, tuple[Callable[[Any], Any], Sequence[str]]] = {
    **{name: (_extent, [name]) for name in "mnk"},
    **{name: (_scalar, [name]) for name in ("alpha", "beta")},
    "batch": (
        _extent,
        ["batch", "batches", "batch_size", "batchsize", "batch_count", "batchcount", "b"],
    ),
    "transpose_a": (_truth, _transposes("a")),
    "transpose_b": (_truth, _transposes("b")),
    "dtype": (gemm_type, ["dtype", "data_type", "datatype", "type", "precision"]),
}
_VAGUE = {"b", "at", "bt", "type", "precision"}  # ignored if they hold something else


def _spec_of(row: Mapping[str, Any], options: Mapping[str, Any]) -> GemmSpec:
    """From values that are read already, with None for a blank."""
    fields = dict(options)
    for field, (_, headings) in _COLUMNS.items():
        given = {name: row[name] for name in headings if row.get(name) is not None}
        if len(set(given.values())) > 1:
            raise GCError(f"the columns {' and '.join(given)} both give {field}, and they differ")
        if given:
            fields[field] = given.popitem()[1]
    return GemmSpec(**fields)


def _readers(unread: set[str]) -> dict[str, Callable[[Any], Any]]:
    """By heading. Those of vague headings give None for a bad value, and add to `unread`."""

    def lenient(name: str, read: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def reader(value: Any) -> Any:
            with contextlib.suppress(GCError):
                return read(value)
            unread.add(name)
            return None

        return reader

    return {
        name: lenient(name, read) if name in _VAGUE else read
        for read, headings in _COLUMNS.values()
        for name in headings
    }


def gemm_options(
    batch: int | None, transpose_a: bool, transpose_b: bool, precision: str | None, constant_b: bool
) -> dict[str, Any]:
    """Fields of a GemmSpec, from the options as users give them."""
    return {
        "batch": 1 if batch is None else as_int(batch, "the batch", 1),
        "transpose_a": bool(transpose_a),
        "transpose_b": bool(transpose_b),
        "split": as_enum(Precision, precision or "full", "precision") is Precision.SPLIT,
        "constant_b": bool(constant_b),
    }


def gemm_spec(value: str | Sequence[int], options: Mapping[str, Any]) -> GemmSpec:
    """From MxNxK, three numbers or a dataset's row. `options` fill the fields that it lacks."""
    if isinstance(value, Row) and {*"mnk"} <= {*value.keys()}:
        readers = _readers(set())
        known = [name for name in readers.keys() & value.keys() if value[name] is not None]
        return _spec_of({name: readers[name](value[name]) for name in known}, options)
    extents = parse_extents(value) if isinstance(value, str) else value
    if isinstance(value, Row) or np.shape(extents) != (3,):
        raise GCError(f"a GEMM's shape is MxNxK, such as 784x128x864, not {value!r}")
    return _spec_of(dict(zip("mnk", map(_extent, extents), strict=True)), options)


def gemm_specs(
    shapes: Iterable[str], datasets: Iterable[str], types: Sequence[str], options: Mapping[str, Any]
) -> list[GemmSpec]:
    """The distinct products of `shapes` and `datasets`, in each of `types` unless they name one.

    It warns of whatever a dataset holds that has no effect.
    """
    found = [gemm_spec(shape, options) for shape in shapes]
    note = functools.partial(warnings.warn, category=GCWarning, stacklevel=2)
    for name in datasets:
        unread: set[str] = set()
        readers = _readers(unread)
        optional = dict.fromkeys(readers.keys() - {*"mnk"})
        rows = load_dataset(name, columns=readers, defaults=optional)
        if ignored := [*rows.unused_columns, *sorted(unread)]:
            note(f"{name}: ignoring the column{'s' * (len(ignored) > 1)} {', '.join(ignored)}")
        kept = [
            {**dict(row), **dict.fromkeys(unread)} for row in rows if mode_of(row) != "disabled"
        ]
        if len(kept) < len(rows):
            note(f"{name}: leaving out {len(rows) - len(kept)} of its rows as disabled")
        found += [_spec_of(row, options) for row in kept]
    if not found:
        raise GCError("there is no product to run: every row is disabled")
    kinds = dict.fromkeys(map(gemm_type, types))
    typed = [spec._replace(dtype=spec.dtype or kind) for kind in kinds for spec in found]
    return list(dict.fromkeys(typed))
