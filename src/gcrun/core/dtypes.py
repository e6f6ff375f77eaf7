"""Element types and quantization parameters."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from gcrun.core.arguments import as_enum, as_float32, as_int
from gcrun.core.errors import GCError

Array: TypeAlias = npt.NDArray[Any]


class DataType(enum.Enum):
    """The type of a tensor's elements. F64, S64, U64 and STRUCT are for users' shaders only."""

    F32 = "f32"
    F16 = "f16"
    U8 = "u8"
    S8 = "s8"
    U16 = "u16"
    S16 = "s16"
    U32 = "u32"
    S32 = "s32"
    QASYMM8 = "qasymm8"
    QASYMM8_SIGNED = "qasymm8_signed"
    QSYMM16 = "qsymm16"
    F64 = "f64"
    S64 = "s64"
    U64 = "u64"
    STRUCT = "struct"

    __hash__ = object.__hash__  # Enum's is written in Python, and slows every lookup

    def __str__(self) -> str:
        return self.value

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type that holds it; for a quantized type, that of the raw integers."""
        if self not in _NUMPY:
            raise GCError("a struct has no single NumPy type; pass the structured dtype itself")
        return _NUMPY[self]

    @property
    def is_float(self) -> bool:
        return self in _FLOATS

    @property
    def is_quantized(self) -> bool:
        return self in _QUANTIZED_TYPES


_PLAIN: dict[np.dtype[Any], DataType] = {
    np.dtype(np.float16): DataType.F16,
    np.dtype(np.float32): DataType.F32,
    np.dtype(np.float64): DataType.F64,
    np.dtype(np.uint8): DataType.U8,
    np.dtype(np.int8): DataType.S8,
    np.dtype(np.uint16): DataType.U16,
    np.dtype(np.int16): DataType.S16,
    np.dtype(np.uint32): DataType.U32,
    np.dtype(np.int32): DataType.S32,
    np.dtype(np.uint64): DataType.U64,
    np.dtype(np.int64): DataType.S64,
}
_QUANTIZED: dict[np.dtype[Any], DataType] = {
    np.dtype(np.uint8): DataType.QASYMM8,
    np.dtype(np.int8): DataType.QASYMM8_SIGNED,
    np.dtype(np.int16): DataType.QSYMM16,
}
_FLOATS = frozenset(kind for dtype, kind in _PLAIN.items() if dtype.kind == "f")
_QUANTIZED_TYPES = frozenset(_QUANTIZED.values())
_NUMPY = {kind: dtype for table in (_PLAIN, _QUANTIZED) for dtype, kind in table.items()}

DataTypeLike: TypeAlias = DataType | str | np.dtype[Any] | type


def as_data_type(value: DataTypeLike, *, quantized: bool = False) -> DataType:
    """The DataType for a member, its name or a NumPy type. Names win: "u8" is one byte.

    With `quantized`, a plain integer type stands for the quantized type stored in it.
    """
    kind = value if isinstance(value, DataType) else _lookup(value)
    if not quantized or kind.is_quantized:
        return kind
    if kind is DataType.STRUCT or kind.dtype not in _QUANTIZED:
        raise GCError(f"{kind} cannot be quantized; with qinfo, pass uint8, int8 or int16 values")
    return _QUANTIZED[kind.dtype]


def _lookup(value: DataTypeLike) -> DataType:
    if isinstance(value, str) and value.lower() in {dtype.name for dtype in _PLAIN}:
        value = np.dtype(value.lower())
    if not isinstance(value, np.dtype | type):
        return as_enum(DataType, value, "data type")
    try:
        dtype = np.dtype(value)
    except TypeError as error:  # an abstract type, such as np.floating
        raise GCError(f"{value} is not a data type: {error}") from None
    if dtype.names and not dtype.hasobject:
        return DataType.STRUCT
    kind = _PLAIN.get(dtype.newbyteorder("=")) if dtype.kind in "fiu" else None
    if kind is None:
        cure = "np.uint8" if dtype.kind == "b" else "np.float32"
        raise GCError(f"a tensor cannot hold {dtype}; convert it, as with .astype({cure})")
    return kind


@dataclass(frozen=True)
class QuantizationInfo:
    """A raw integer q stands for the real value (q - offset) * scale."""

    scale: float
    offset: int = 0

    def __post_init__(self) -> None:
        scale = as_float32(self.scale, "a quantization scale")
        if not 0 < scale < math.inf:
            raise GCError(f"a quantization scale must be a positive float32, not {self.scale!r}")
        object.__setattr__(self, "scale", scale)
        offset = as_int(self.offset, "a quantization offset", -(2**23), 2**23)
        object.__setattr__(self, "offset", offset)
