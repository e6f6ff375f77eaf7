"""GLSL for single elements: their types, conversions and constants.

Floats are held in a `float`, F16 ones exactly. U32 is held in a `uint`, and every other integer
in an `int`, quantized ones raw.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from gcrun.core.dtypes import DataType, as_data_type
from gcrun.core.options import ConvertPolicy
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Numbers, Variable, derived
from gcrun.ops.plan import Encoder

_LIBRARY_CALL = re.compile(r"\b(real|power|act|int|word)_\w+\(")
_FLOAT, _HALF, _WORD = map(struct.Struct, ("<f", "<e", "<I"))


def float_bytes(value: Any, half: bool = False) -> bytes:
    """A number as an F32, first rounded to F16 if `half`."""
    try:
        return _FLOAT.pack(_HALF.unpack(_HALF.pack(value))[0] if half else value)
    except (OverflowError, struct.error):
        return _FLOAT.pack(math.inf if value > 0 else -math.inf)


def float_encoder(variable: Variable, half: bool = False) -> Encoder:
    compute = variable.compute

    def encode(numbers: Numbers) -> bytes:
        return float_bytes(compute(numbers), half)

    return encode


def glsl_type(info: TensorInfo) -> str:
    if info.data_type.is_float:
        return "float"
    return "uint" if info.data_type is DataType.U32 else "int"


def unpacker(info: TensorInfo) -> str:
    """The function of ops/word.glsl that takes an element out of its word."""
    return f"word_{as_data_type(info.dtype)}"


def bits_of(value: str, info: TensorInfo) -> str:
    """A uint whose low bits are the stored form of `value`."""
    if info.data_type is DataType.F16:
        return f"packHalf2x16(vec2({value}, 0.0))"
    return f"floatBitsToUint({value})" if info.data_type.is_float else f"uint({value})"


def includes_for(code: str) -> list[str]:
    """The lines that include the libraries which `code` calls; a function's prefix is its file."""
    return [f'#include "ops/{name}.glsl"' for name in sorted(set(_LIBRARY_CALL.findall(code)))]


def narrowed(value: str, info: TensorInfo, policy: ConvertPolicy) -> str:
    """An `int` brought into the range of an 8- or 16-bit type. Wider types are left alone."""
    if info.element_size == 4:
        return value
    if policy is ConvertPolicy.WRAP:
        return f"{unpacker(info)}(uint({value}), 0u)"
    limits = np.iinfo(info.dtype)
    return f"clamp({value}, {limits.min}, {limits.max})"


class Scope:
    """The statements that compute one element.

    Numbers never go into the text, so a new value needs no new shader. `constant` stores 32 bits
    somewhere, and `variable` 32 bits of each call. Both return the `uint` that reads them.
    """

    def __init__(self, constant: Callable[[int], str], variable: Callable[[Encoder], str]) -> None:
        self._constant, self._variable = constant, variable
        self.lines: list[str] = []

    def let(self, info: TensorInfo, value: str) -> str:
        """A new variable for an element of such a tensor."""
        name = f"v{len(self.lines)}"
        self.lines.append(f"{glsl_type(info)} {name} = {value};")
        return name

    def word(self, value: int | Variable) -> str:
        if isinstance(value, Variable):
            return self._variable(derived(lambda n: _WORD.pack(n & 0xFFFFFFFF), value).compute)
        return self._constant(value & 0xFFFFFFFF)

    def integer(self, value: int | Variable, info: TensorInfo) -> str:
        word = self.word(value)
        return word if glsl_type(info) == "uint" else f"int({word})"

    def real(self, value: float | Variable, info: TensorInfo | None = None) -> str:
        """A float, first rounded to F16 if that is the type of `info`."""
        half = info is not None and info.data_type is DataType.F16
        if isinstance(value, Variable):
            return f"uintBitsToFloat({self._variable(float_encoder(value, half))})"
        return f"uintBitsToFloat({self.word(*_WORD.unpack(float_bytes(value, half)))})"

    def to_real(self, value: str, info: TensorInfo) -> str:
        """The `float` that an element stands for."""
        if info.qinfo is not None:
            return f"real_dequantize({value}, {self._quantization(info)})"
        return value if info.data_type.is_float else f"float({value})"

    def from_real(self, value: str, info: TensorInfo) -> str:
        """A `float` as an element of such a tensor."""
        if info.qinfo is not None:
            limits = np.iinfo(info.dtype)
            return f"real_quantize({value}, {self._quantization(info)}, {limits.min}, {limits.max})"
        if info.data_type.is_float:
            return self.in_precision(value, info)
        if info.data_type is DataType.U32:
            return f"real_to_u32({value})"
        return narrowed(f"real_to_s32({value})", info, ConvertPolicy.SATURATE)

    def in_precision(self, value: str, info: TensorInfo) -> str:
        """A `float`, rounded to F16 if that is the tensor's type."""
        return f"real_half({value})" if info.data_type is DataType.F16 else value

    def _quantization(self, info: TensorInfo) -> str:
        assert info.qinfo is not None
        return f"{self.real(info.qinfo.scale)}, {self.integer(info.qinfo.offset, info)}"
