"""Element types and quantization parameters."""

from __future__ import annotations

import enum
import functools
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

from gcrun.core.arguments import as_enum, as_float32, as_int
from gcrun.core.errors import GCError

Array: TypeAlias = npt.NDArray[Any]


class TypeRow(NamedTuple):
    """What gcrun knows of a type. Functions of GLSL are in shaders/include/ops, by their prefix."""

    numpy: type | None
    kind: Literal["float", "integer", "quantized", "struct"]
    glsl: str = ""  # its name under GL_EXT_shader_explicit_arithmetic_types
    held_in: str = ""  # what operators compute it in; they refuse a type without
    load: str = ""  # the function that takes element k out of its 32-bit word
    store: str = "uint({})"  # a uint whose low bits are the stored form
    # For a float that is narrower than the `float` that holds it:
    round: str = ""  # the function that rounds to it
    round_on_host: Callable[[float], float] | None = None
    divide: str = ""  # a quicker division that is still exact once rounded
    is_rough: bool = False  # so coarse and narrow that quicker formulas do as well


class DataType(enum.Enum):
    """The type of a tensor's elements. F64, S64, U64 and STRUCT are for users' shaders only."""

    F32 = "f32"
    F16 = "f16"
    BF16 = "bf16"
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

    @functools.cached_property
    def internal(self) -> TypeRow:
        return _TABLE[self]

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type that holds it; for a quantized type, that of the raw integers."""
        if self.internal.numpy is None:
            raise GCError("a struct has no single NumPy type; pass the structured dtype itself")
        return np.dtype(self.internal.numpy)

    @property
    def is_float(self) -> bool:
        return self.internal.kind == "float"

    @property
    def is_quantized(self) -> bool:
        return self.internal.kind == "quantized"


def _nearest_half(value: float) -> float:
    return float(*struct.unpack("e", struct.pack("e", value)))


_TABLE = {
    DataType.F32: TypeRow(np.float32, "float", "float", "float", "word_f32", "floatBitsToUint({})"),
    DataType.F16: TypeRow(
        *(np.float16, "float", "float16_t", "float", "word_f16", "real_half_bits({})"),
        round="real_half",
        round_on_host=_nearest_half,
        divide="real_div_halves",
        is_rough=True,
    ),
    DataType.BF16: TypeRow(
        *(ml_dtypes.bfloat16, "float", "bfloat16_t", "float", "bf16_load", "bf16_bits({})"),
        round="bf16_rounded",
        round_on_host=lambda value: float(ml_dtypes.bfloat16(float(value))),
    ),
    DataType.U8: TypeRow(np.uint8, "integer", "uint8_t", "int", "word_u8"),
    DataType.S8: TypeRow(np.int8, "integer", "int8_t", "int", "word_s8"),
    DataType.U16: TypeRow(np.uint16, "integer", "uint16_t", "int", "word_u16"),
    DataType.S16: TypeRow(np.int16, "integer", "int16_t", "int", "word_s16"),
    DataType.U32: TypeRow(np.uint32, "integer", "uint", "uint", "word_u32"),
    DataType.S32: TypeRow(np.int32, "integer", "int", "int", "word_s32"),
    DataType.QASYMM8: TypeRow(np.uint8, "quantized", "uint8_t", "int", "word_u8"),
    DataType.QASYMM8_SIGNED: TypeRow(np.int8, "quantized", "int8_t", "int", "word_s8"),
    DataType.QSYMM16: TypeRow(np.int16, "quantized", "int16_t", "int", "word_s16"),
    DataType.F64: TypeRow(np.float64, "float", "float64_t"),
    DataType.S64: TypeRow(np.int64, "integer", "int64_t"),
    DataType.U64: TypeRow(np.uint64, "integer", "uint64_t"),
    DataType.STRUCT: TypeRow(None, "struct"),
}
_PLAIN = {each.dtype: each for each in DataType if each.internal.kind in ("float", "integer")}
_QUANTIZED = {each.dtype: each for each in DataType if each.is_quantized}
_NUMPY_NAMES = {dtype.name: dtype for dtype in _PLAIN}


@functools.cache
def integer_range(data_type: DataType) -> tuple[int, int]:
    """The lowest and highest value of an integer type; of a quantized one, raw."""
    limits = np.iinfo(data_type.dtype)
    return limits.min, limits.max


DataTypeLike: TypeAlias = DataType | str | np.dtype[Any] | type


def is_float(dtype: np.dtype[Any]) -> bool:
    """True for bfloat16 too, whose `kind` is not NumPy's "f"."""
    return dtype.kind == "f" or dtype == ml_dtypes.bfloat16


def in_shaders(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type by which a shader's interface knows it: BF16 goes by its bits."""
    return np.dtype(np.uint16) if dtype == ml_dtypes.bfloat16 else dtype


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
    if isinstance(value, str):
        value = _NUMPY_NAMES.get(value.lower(), value)
    if not isinstance(value, np.dtype | type):
        return as_enum(DataType, value, "data type")
    try:
        dtype = np.dtype(value)
    except TypeError as error:  # an abstract type, such as np.floating
        raise GCError(f"{value} is not a data type: {error}") from None
    if dtype.names and not dtype.hasobject:
        return DataType.STRUCT
    kind = _PLAIN.get(dtype if dtype.isnative else dtype.newbyteorder("="))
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
