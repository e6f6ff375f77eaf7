"""Laying NumPy values out as a block's type says, and reading them back.

An array is indexed as in GLSL, so `m[i]` is a matrix's column i. A struct is a dictionary or a
structured array. An array of structs may also be a list of dictionaries or a dictionary of arrays.
"""

from __future__ import annotations

import contextlib
import math
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.dtypes import Array, in_shaders, is_float
from gcrun.core.errors import GCError, did_you_mean
from gcrun.core.sizes import round_up
from gcrun.spirv.types import ArrayOf, Matrix, Scalar, Struct, Type, Vector

_PLAIN = frozenset({int, float, bool, np.float32, np.float64, np.int32, np.uint32, np.int64})
_STRUCT_CODES = dict(
    zip(
        ("b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"),
        "IbBhHiIqQefd",
        strict=True,
    )
)


class Grid(NamedTuple):
    """Where values lie in a buffer, in NumPy's terms."""

    offset: int = 0
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()

    def nested(self, count: int, stride: int) -> Grid:
        return Grid(self.offset, (*self.shape, count), (*self.strides, stride))

    def moved(self, offset: int) -> Grid:
        return self._replace(offset=self.offset + offset)

    def view(self, buffer: Array, dtype: np.dtype[Any]) -> Array:
        if 0 in self.shape:
            return np.empty(self.shape, dtype)
        return np.ndarray(self.shape, dtype, buffer, self.offset, self.strides)


class Piece(NamedTuple):
    """Numbers for one member. `given` is the caller's own object, which may be updated in place."""

    path: str
    grid: Grid
    dtype: np.dtype[Any]
    values: Array
    given: Any

    @property
    def is_dense(self) -> bool:
        """Whether the values lie at the start of the block, in order and with no gaps."""
        offset, shape, strides = self.grid
        steps = (self.dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape)))
        return not offset and strides == tuple(steps)

    def write(self, buffer: Array) -> None:
        self.grid.view(buffer, self.dtype)[...] = self.values.reshape(self.grid.shape)

    def read_back(self, buffer: Array) -> None:
        self.given[...] = self.grid.view(buffer, self.dtype).reshape(self.given.shape)


def descend(kind: Type, grid: Grid, count: int = 1) -> tuple[Scalar | Struct, Grid]:
    """The scalar or struct inside arrays, vectors and matrices. An unsized array gets `count`."""
    while isinstance(kind, ArrayOf):
        grid = grid.nested(count if kind.length is None else kind.length, kind.stride)
        kind = kind.element
    if isinstance(kind, Vector):
        return kind.scalar, grid.nested(kind.count, kind.scalar.size)
    if isinstance(kind, Matrix):
        column, row = (kind.stride, kind.scalar.size)[:: -1 if kind.row_major else 1]
        return kind.scalar, grid.nested(kind.columns, column).nested(kind.rows, row)
    return kind, grid


def leaves(
    kind: Type, grid: Grid, count: int = 1, path: str = ""
) -> Iterator[tuple[str, Scalar, Grid]]:
    """Every numeric member of a type, with its dotted name and its place."""
    inner, grid = descend(kind, grid, count)
    if isinstance(inner, Scalar):
        yield path, inner, grid
        return
    for member in inner.members:
        name = f"{path}.{member.name}" if path else member.name
        yield from leaves(member.type, grid.moved(member.offset), count, name)


def convert(value: object, dtype: np.dtype[Any], what: str) -> Array:
    """Numbers as `dtype`. Floats may be rounded; nothing else may change."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        raise GCError(f"{what} must be numbers in a regular shape") from None
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "V" and is_float(array.dtype):
        array = array.astype(np.float32)
    # NumPy makes objects of huge integers, and floats of 64-bit ones of mixed size.
    if array.dtype.kind in ("O" if dtype.kind == "f" else "fO") and not isinstance(
        value, np.ndarray
    ):
        exact = np.array(value, object)
        if all(isinstance(each, int | np.integer) for each in exact.flat):
            if dtype.kind != "f":
                return _fit(exact, dtype, what)
            with contextlib.suppress(OverflowError):
                array = exact.astype(np.float64)
    name = Scalar(dtype)
    if array.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
        given = f"an array of {array.dtype}" if array.ndim else repr(value)[:80]
        raise GCError(f"{what} is {name} in the shader, so it cannot be {given}")
    if dtype.kind != "f":
        return _fit(array, dtype, what)
    with np.errstate(over="ignore"):
        result = array.astype(dtype)
    lost = np.isinf(result) & np.isfinite(array)
    if lost.any():
        raise GCError(f"{what} is {name} in the shader, which cannot hold {array[lost].flat[0]}")
    return result


def _fit(array: Array, dtype: np.dtype[Any], what: str) -> Array:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for extreme in (array.min(), array.max()) if array.size else ():
        if not low <= int(extreme) <= high:
            raise GCError(
                f"{what} is {Scalar(dtype)} in the shader, which holds {low} to {high}, "
                f"not {extreme}"
            )
    return array.astype(dtype)


def _is_structured(value: object) -> bool:
    return isinstance(value, np.ndarray | np.void) and value.dtype.names is not None


def count_elements(kind: ArrayOf, value: Any, path: str) -> int:
    """How many elements of an unsized array `value` holds."""
    inner, grid = descend(kind.element, Grid())
    if isinstance(inner, Struct) and isinstance(value, list | tuple):
        return len(value)
    if isinstance(inner, Struct) and not _is_structured(value):
        first = inner.members[0]
        field = fields(inner, value, path)[first.name]
        whole = count_elements(ArrayOf(first.type, None, 0), field, f"{path}.{first.name}")
        return whole // math.prod(grid.shape)
    try:
        shape = np.shape(value)
    except ValueError:
        raise GCError(f"{path!r} must be numbers in a regular shape") from None
    if not shape and not isinstance(value, np.ndarray):
        raise GCError(f"{path!r} is {kind} in the shader, so it takes an array, not {value!r:.80}")
    if not fits_elements(shape, grid.shape):
        raise GCError(
            f"{path!r} is {kind} in the shader, so its shape must end in {grid.shape}, "
            f"not be {shape}"
        )
    return math.prod(shape) // math.prod(grid.shape)


def fits_elements(shape: tuple[int, ...], element: tuple[int, ...]) -> bool:
    """Whether `shape` ends in the element's, or its last axis is a run of whole elements."""
    if not element or shape[-len(element) :] == element:
        return True
    return bool(shape) and shape[-1] % math.prod(element) == 0


def field_names(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return list(value)
    return list(value.dtype.names) if _is_structured(value) else []


def fields(kind: Struct, value: Any, path: str) -> Mapping[str, Any]:
    """A struct's value by member, with none missing and none unknown."""
    # glslang takes a sampler out of a uniform's struct, and leaves an int named /*sampler*/.
    fillers = {member.name: 0 for member in kind.members if member.name.startswith("/*")}
    names = [member.name for member in kind.members if member.name not in fillers]
    if _is_structured(value):
        record = np.asanyarray(value)  # the fields of one element of an array are then views
        value = {name: record[name] for name in value.dtype.names}
    if not isinstance(value, Mapping):
        raise GCError(
            f"{path!r} is a struct in the shader, so it takes a dictionary or a structured array "
            f"with {', '.join(names)}"
        )
    for name in value:
        if name not in names:
            raise GCError(f"{path!r} has no member {name!r}." + did_you_mean(str(name), names))
    missing = [name for name in names if name not in value]
    if missing:
        raise GCError(f"{path!r} lacks {', '.join(map(repr, missing))}")
    return {**value, **fillers} if fillers else value


def place(
    kind: Type, value: Any, grid: Grid, path: str, *, count: int = 0, exact: bool = False
) -> Iterator[Piece]:
    """The pieces of a value. With `exact`, arrays must have the shader's type already."""
    inner, full = descend(kind, grid, count)
    if isinstance(inner, Scalar):
        yield _piece(kind, inner, value, full, path, exact)
    elif isinstance(kind, ArrayOf) and isinstance(value, list | tuple) and not grid.shape:
        if len(value) != full.shape[0]:
            raise GCError(f"{path!r} is {kind} in the shader, but {len(value)} elements were given")
        for index, item in enumerate(value):
            at = grid.moved(index * kind.stride)
            yield from place(kind.element, item, at, f"{path}[{index}]", exact=exact)
    else:
        given = fields(inner, value, path)
        for member in inner.members:
            at, name = full.moved(member.offset), f"{path}.{member.name}"
            yield from place(member.type, given[member.name], at, name, exact=exact)


def _piece(kind: Type, scalar: Scalar, value: Any, grid: Grid, path: str, exact: bool) -> Piece:
    dtype = scalar.dtype
    if isinstance(value, np.ma.MaskedArray):
        raise GCError(f"{path!r} is a masked array; pass its filled() values")
    if exact and not isinstance(value, np.ndarray | np.generic | bytes):
        with contextlib.suppress(TypeError, ValueError):
            lent = np.asarray(memoryview(value))  # as of an array.array, which can be written back
            value = lent if lent.dtype == dtype else value
    if isinstance(value, np.ndarray) and value.dtype != dtype == in_shaders(value.dtype):
        value = value.view(dtype)
    if exact and isinstance(value, np.ndarray):
        as_bool = value.dtype.kind == "b" and dtype == np.uint32
        if value.dtype.newbyteorder("=") != dtype and not as_bool:
            raise GCError(
                f"{path!r} is {kind} in the shader, but the array holds {value.dtype}; "
                f"convert it with .astype(np.{dtype})"
            )
    values = convert(value, dtype, repr(path))
    element = descend(kind.element if isinstance(kind, ArrayOf) else kind, Grid())[1].shape
    if values.size != math.prod(grid.shape) or not fits_elements(values.shape, element):
        raise GCError(
            f"{path!r} is {kind} in the shader, so it needs the shape {grid.shape}, "
            f"not {values.shape}"
        )
    return Piece(path, grid, dtype, values, value)


def lay_out(
    block: Struct, values: Mapping[str, Any], exact: frozenset[str] = frozenset()
) -> tuple[int, list[Piece]]:
    """A block's size and pieces, from a value for each member. `exact` names members."""
    size = round_up(block.size, 4)
    pieces: list[Piece] = []
    for member in block.members:
        kind, value, count = member.type, values[member.name], 0
        if isinstance(kind, ArrayOf) and kind.length is None:
            count = count_elements(kind, value, member.name)
            size = member.offset + count * kind.stride
        strict = member.name in exact
        pieces += place(kind, value, Grid(member.offset), member.name, count=count, exact=strict)
    return size, pieces


def fill(size: int, pieces: list[Piece]) -> Array:
    """The block's bytes, with zeros for padding. A dense array that is all of it is not copied."""
    if len(pieces) == 1 and pieces[0].values.nbytes == size and pieces[0].is_dense:
        return np.ascontiguousarray(pieces[0].values).reshape(-1).view(np.uint8)
    buffer = np.zeros(size, np.uint8)
    for piece in pieces:
        piece.write(buffer)
    return buffer


def pack(block: Struct, values: Mapping[str, Any]) -> bytes:
    return fill(*lay_out(block, values)).tobytes()


def number_packer(
    block: Struct, names: Sequence[str], least: int = 0
) -> Callable[[Mapping[str, Any]], bytes | None] | None:
    """A much faster `pack` for a block of scalars, whose members go by `names`.

    It fills up to `least` bytes, and gives None for anything but numbers that fit.
    """
    layout, end = "<", 0
    for member in block.members:
        if not isinstance(member.type, Scalar) or member.offset < end:
            return None
        layout += f"{member.offset - end}x{_STRUCT_CODES[member.type.dtype.str[1:]]}"
        end = member.offset + member.type.size
    pack_scalars = struct.Struct(f"{layout}{round_up(max(end, least), 4) - end}x").pack

    def pack_numbers(values: Mapping[str, Any]) -> bytes | None:
        numbers = []
        for name in names:  # quicker than map and issuperset for the usual few
            if type(number := values[name]) not in _PLAIN:
                return None
            numbers.append(number)
        try:
            return pack_scalars(*numbers)
        except (struct.error, OverflowError):
            return None

    return pack_numbers


def packer(block: Struct) -> Callable[[Mapping[str, Any]], bytes]:
    """`pack` for one block, by the faster way where that serves."""
    quickly = number_packer(block, [member.name for member in block.members])
    return lambda values: (quickly and quickly(values)) or pack(block, values)
