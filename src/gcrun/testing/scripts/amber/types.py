"""Data types and structs, their layouts, and their numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, did_you_mean
from gcrun.core.formats import Format, as_format
from gcrun.core.sizes import round_up
from gcrun.spirv.types import Scalar
from gcrun.testing.scripts.amber.reader import Names, Reader
from gcrun.testing.scripts.values import (
    HEXADECIMAL,
    Field,
    integer,
    reals,
    truncated_halves,
    wrapped_integers,
)

MAX_FIELDS = 1024  # the numbers in a struct
MAX_DEPTH = 64  # of structs within structs

SCALARS: dict[str, np.dtype[Any]] = {
    **{f"{u}int{bits}": np.dtype(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)},
    **{"float16": np.dtype("f2"), "float": np.dtype("f4"), "double": np.dtype("f8")},
}
_TYPE = re.compile(r"(?:(?:vec|mat([234])x)([234])<(\w+)>|(\w+))(\[\])?")
_FORMAT = re.compile(r"([RGBADEX]\d+)+_\w+")
_NUMERIC = {"f": "SFLOAT", "i": "SINT", "u": "UINT"}


class Laid(NamedTuple):
    """A type in memory. `size` leaves out the padding that only an array of it needs."""

    fields: tuple[Field, ...]
    size: int
    alignment: int
    stride: int


class Numbers(NamedTuple):
    """A scalar, a vector or a matrix. A texel is the vector or the word that stores it."""

    dtype: np.dtype[Any]
    rows: int = 1
    columns: int = 1
    is_array: bool = False
    format: Format | None = None

    def lay_out(self, std140: bool, matrix_stride: int | None = None) -> Laid:
        width = self.dtype.itemsize
        alignment = width * (4 if self.rows == 3 else self.rows)
        is_padded = self.is_array or self.columns > 1
        alignment = round_up(alignment, 16 if std140 and is_padded else 1)
        stride = matrix_stride if matrix_stride and self.columns > 1 else alignment
        if stride < self.rows * width:
            raise GCError(f"a MATRIX_STRIDE of {stride} is less than a column's bytes")
        fields = tuple(
            Field(column * stride + row * width, self.dtype, row)
            for column in range(self.columns)
            for row in range(self.rows)
        )
        whole = self.columns * stride
        return Laid(fields, whole if is_padded else self.rows * width, alignment, whole)


class Member(NamedTuple):
    type: Numbers | Struct
    settings: dict[str, int]


@dataclass
class Struct:
    name: str
    stride: int | None
    members: Names[Member] = field(default_factory=lambda: Names("member"))
    numbers: int = 0
    depth: int = 1
    format = None
    _laid: dict[bool, Laid] = field(default_factory=dict)

    def lay_out(self, std140: bool, _: int | None = None) -> Laid:
        """By GLSL's rules, wherever the script gives no offset or stride."""
        if std140 in self._laid:
            return self._laid[std140]
        fields: list[Field] = []
        end, alignment = 0, 16 if std140 else 1
        for name, (kind, settings) in self.members.items():
            laid = kind.lay_out(std140, settings.get("MATRIX_STRIDE"))
            offset = settings.get("OFFSET", round_up(end, laid.alignment))
            if fields and offset < fields[-1].end:
                raise GCError(f"in {self.name}, {name[:40]} overlaps the member before it")
            fields += [each._replace(offset=offset + each.offset) for each in laid.fields]
            end = max(offset + settings.get("ARRAY_STRIDE", laid.size), fields[-1].end)
            alignment = max(alignment, laid.alignment)
        if self.stride is not None and self.stride < fields[-1].end:
            raise GCError(f"the members of {self.name} do not fit its STRIDE of {self.stride}")
        size = self.stride or round_up(end, alignment)
        self._laid[std140] = Laid(tuple(fields), size, alignment, size)
        return self._laid[std140]


def find_type(name: str, structs: Names[Struct]) -> Numbers | Struct:
    if name in structs:
        return structs[name]
    if _FORMAT.fullmatch(name):
        texel = as_format(name[:80])
        return Numbers(texel.dtype, texel.size // texel.dtype.itemsize, format=texel)
    match = _TYPE.fullmatch(name)
    scalar = match and (match[3] or match[4])
    if not match or scalar not in SCALARS:
        hint = did_you_mean(name[:40], [*SCALARS, *structs, "vec4<float>", "mat4x4<float>"])
        raise GCError(f"{name[:40]!r} is not a data type, a format or a struct.{hint}")
    dtype, rows, columns = SCALARS[scalar], int(match[2] or 1), int(match[1] or 1)
    channels = "".join(f"{letter}{8 * dtype.itemsize}" for letter in "RGBA"[:rows])
    like = as_format(f"{channels}_{_NUMERIC[dtype.kind]}") if columns == 1 else None
    return Numbers(dtype, rows, columns, bool(match[5]), like)


def read_struct(reader: Reader, structs: Names[Struct]) -> None:
    name = reader.word("a name")
    struct = Struct(name[:40], reader.integer("STRIDE", 1) if reader.accept("STRIDE") else None)
    for type_name in reader.block():
        kind, settings = find_type(type_name, structs), dict[str, int]()
        struct.members.add(reader.word("a name"), Member(kind, settings))
        while setting := reader.accept("OFFSET", "ARRAY_STRIDE", "MATRIX_STRIDE"):
            settings[setting] = reader.integer(setting, int(setting != "OFFSET"))
        if isinstance(kind, Struct):
            struct.depth = max(struct.depth, kind.depth + 1)
        struct.numbers += kind.numbers if isinstance(kind, Struct) else kind.rows * kind.columns
        if struct.numbers > MAX_FIELDS or struct.depth > MAX_DEPTH:
            raise GCError(f"a struct may hold {MAX_FIELDS} numbers, {MAX_DEPTH} structs deep")
    if not struct.members:
        raise GCError(f"the struct {struct.name} has no members")
    structs.add(name, struct)


def read_numbers(words: Sequence[str], dtype: np.dtype[Any]) -> Array:
    """As in Amber, hexadecimal gives a float's value and not its bits."""
    if dtype.kind != "f":
        return wrapped_integers([_whole(word) for word in words], dtype)
    what = f"a value of type {Scalar(dtype)}"
    words = [str(integer(w, what, 0, 2**64)) if HEXADECIMAL.fullmatch(w) else w for w in words]
    numbers = reals(words, dtype)
    return truncated_halves(reals(words, np.dtype("f4"))) if dtype == np.float16 else numbers


def _whole(word: str) -> str:
    """Scripts fill buffers of integers with 0.0."""
    whole, _, fraction = word.partition(".")
    return word if fraction.strip("0") or not whole else whole
