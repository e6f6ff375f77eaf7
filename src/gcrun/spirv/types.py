"""GLSL types as they lie in memory. `str` of a type is its name in GLSL, or in HLSL."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

# NumPy's name -> GLSL's name for the scalar, and the prefix of its vectors and matrices.
GLSL_NAMES = {
    "float32": ("float", ""),
    "float64": ("double", "d"),
    "float16": ("float16_t", "f16"),
    "int32": ("int", "i"),
    "uint32": ("uint", "u"),
    "int8": ("int8_t", "i8"),
    "uint8": ("uint8_t", "u8"),
    "int16": ("int16_t", "i16"),
    "uint16": ("uint16_t", "u16"),
    "int64": ("int64_t", "i64"),
    "uint64": ("uint64_t", "u64"),
    "bool": ("bool", "b"),
}


@dataclass(frozen=True)
class Scalar:
    """A number. In a block, glslang turns a bool into a uint."""

    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return 4 if self.dtype.kind == "b" else self.dtype.itemsize

    def __str__(self) -> str:
        # A block's bfloat16 is described by its bits, but matrices and the simulator have the type.
        return "bfloat16_t" if self.dtype.name == "bfloat16" else GLSL_NAMES[self.dtype.name][0]


@dataclass(frozen=True)
class Reference(Scalar):
    """A buffer reference: an address, as a uint64."""

    name: str
    pointee: int  # the id of the type that it leads to

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Vector:
    scalar: Scalar
    count: int
    in_hlsl: bool = field(default=False, compare=False)

    @property
    def size(self) -> int:
        return self.scalar.size * self.count

    def __str__(self) -> str:
        if self.in_hlsl:
            return f"{self.scalar}{self.count}"
        return f"{GLSL_NAMES[self.scalar.dtype.name][1]}vec{self.count}"


@dataclass(frozen=True)
class Matrix:
    """`stride` is the bytes from one column to the next, or one row if `row_major`."""

    scalar: Scalar
    columns: int
    rows: int
    stride: int
    row_major: bool = False
    in_hlsl: bool = field(default=False, compare=False)

    @property
    def size(self) -> int:
        major, minor = (self.rows, self.columns) if self.row_major else (self.columns, self.rows)
        return self.stride * (major - 1) + minor * self.scalar.size

    def __str__(self) -> str:
        if self.in_hlsl:  # whose rows are SPIR-V's columns
            return f"{self.scalar}{self.columns}x{self.rows}"
        shape = self.columns if self.columns == self.rows else f"{self.columns}x{self.rows}"
        return f"{GLSL_NAMES[self.scalar.dtype.name][1]}mat{shape}"


@dataclass(frozen=True)
class ArrayOf:
    """An array. One whose `length` is None is as long as the buffer allows."""

    element: Type
    length: int | None
    stride: int

    @property
    def size(self) -> int:
        return self.stride * (self.length - 1) + self.element.size if self.length else 0

    def __str__(self) -> str:
        base, bracket, rest = str(self.element).partition("[")
        return f"{base}[{self.length or ''}]{bracket}{rest}"


@dataclass(frozen=True)
class Member:
    name: str
    type: Type
    offset: int


@dataclass(frozen=True)
class Struct:
    name: str
    members: tuple[Member, ...]

    @cached_property
    def alignment(self) -> int:
        return max((alignment(member.type) for member in self.members), default=1)

    @cached_property
    def size(self) -> int:
        """Bytes up to the end of the last member, with no elements in an unsized array."""
        return max((member.offset + member.type.size for member in self.members), default=0)

    @property
    def unsized(self) -> Member | None:
        """The last member, if it is an array with no length."""
        last = self.members[-1] if self.members else None
        if last and isinstance(last.type, ArrayOf) and last.type.length is None:
            return last
        return None

    def __str__(self) -> str:
        return self.name


Type: TypeAlias = Scalar | Vector | Matrix | ArrayOf | Struct


def alignment(kind: Type) -> int:
    """The type's alignment by the std430 rules."""
    if isinstance(kind, Scalar):
        return kind.size
    if isinstance(kind, Vector):
        return kind.scalar.size * (2 if kind.count == 2 else 4)
    if isinstance(kind, Matrix):
        return alignment(Vector(kind.scalar, kind.columns if kind.row_major else kind.rows))
    if isinstance(kind, ArrayOf):
        return alignment(kind.element)
    return kind.alignment


def member_at(kind: Struct, offset: int) -> Member:
    before = [member for member in kind.members if member.offset <= offset]
    return max(before, key=lambda member: member.offset, default=kind.members[0])


def path_within(kind: Type, offset: int) -> tuple[str, int | None]:
    """What follows a variable's name to reach a byte, as in [3].mass, and its first index."""
    path, first = "", None
    while isinstance(kind, ArrayOf | Struct):
        if isinstance(kind, ArrayOf):
            index, offset = divmod(offset, kind.stride)
            path, first, kind = f"{path}[{index}]", index if first is None else first, kind.element
        else:
            member = member_at(kind, offset)
            path, offset, kind = f"{path}.{member.name}", offset - member.offset, member.type
    return path, first
