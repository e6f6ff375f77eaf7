"""GLSL for single elements: their types, conversions and constants.

The table in core/dtypes.py says what each type is held in. Narrow floats are held exactly, and
quantized integers raw.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from typing import Any

from gcrun.core.dtypes import DataType, TypeRow, integer_range
from gcrun.core.errors import GCError
from gcrun.core.options import ConvertPolicy
from gcrun.core.resources import SHADERS
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Numbers, Variable, derived
from gcrun.ops.plan import Encoder

_LIBRARIES = "|".join(path.stem for path in (SHADERS / "include" / "ops").glob("*.glsl"))
_LIBRARY_CALL = re.compile(rf"\b({_LIBRARIES})_\w+\(")
_FLOAT, _WORD = struct.Struct("<f"), struct.Struct("<I")


def float_encoder(variable: Variable, data_type: DataType = DataType.F32) -> Encoder:
    """Gives the number as an F32, first rounded to the type if that is a narrower float."""
    compute, rounded, pack = variable.compute, data_type.internal.round_on_host, _FLOAT.pack

    def encode(numbers: Numbers) -> bytes:
        value = compute(numbers)
        try:
            return pack(rounded(value) if rounded else value)
        except (OverflowError, struct.error):
            return pack(math.inf if value > 0 else -math.inf)

    return encode


def row_of(info: TensorInfo) -> TypeRow:
    return info.data_type.internal


def is_integer(info: TensorInfo) -> bool:
    """Whether the elements are plain integers, which stand for no real value."""
    return row_of(info).kind == "integer"


def is_rough(info: TensorInfo) -> str:
    """In GLSL, whether a result is rounded so coarsely that a quicker formula does as well."""
    return "true" if row_of(info).is_rough else "false"


def includes_for(code: str) -> list[str]:
    """The lines that include the libraries which `code` calls; a function's prefix is its file."""
    return [f'#include "ops/{name}.glsl"' for name in sorted(set(_LIBRARY_CALL.findall(code)))]


def narrowed(value: str, info: TensorInfo, policy: ConvertPolicy) -> str:
    """An `int` brought into the range of an 8- or 16-bit type. Wider types are left alone."""
    if info.element_size == 4:
        return value
    if policy is ConvertPolicy.WRAP:
        return f"{row_of(info).load}(uint({value}), 0u)"
    low, high = integer_range(info.data_type)
    return f"clamp({value}, {low}, {high})"


def whole_number(name: str, number: float | Variable, data_type: DataType) -> Any:
    """An operand of the operator `name` as an integer of that type, which must hold it."""
    low, high = integer_range(data_type)

    def checked(value: Any) -> int:
        try:
            real = float(value)
        except OverflowError:
            real = math.inf if value > 0 else -math.inf
        if not (low <= real <= high and real.is_integer()):
            raise GCError(
                f"the number in {name} takes the tensor's type, and {data_type} cannot "
                f"hold {real:.10g}; convert the tensor with ops.cast first"
            )
        return int(real)

    return derived(checked, number)


class Scope:
    """The statements that compute one element.

    Numbers never go into the text, so a new value needs no new shader. `constant` stores 32 bits
    somewhere, and `variable` 32 bits of each call. Both return the `uint` that reads them.
    """

    def __init__(self, constant: Callable[[int], str], variable: Callable[[Encoder], str]) -> None:
        self._constant, self._variable = constant, variable
        self.lines: list[str] = []
        self._unrounded: dict[str, str] = {}

    def let(self, info: TensorInfo, value: str) -> str:
        """A new variable for an element of such a tensor."""
        name = f"v{len(self.lines)}"
        self.lines.append(f"{row_of(info).held_in} {name} = {value};")
        return name

    def word(self, value: int | Variable) -> str:
        if isinstance(value, Variable):
            return self._variable(derived(lambda n: _WORD.pack(n & 0xFFFFFFFF), value).compute)
        return self._constant(value & 0xFFFFFFFF)

    def integer(self, value: int | Variable, info: TensorInfo) -> str:
        word = self.word(value)
        return word if row_of(info).held_in == "uint" else f"int({word})"

    def real(self, value: float | Variable, info: TensorInfo | None = None) -> str:
        """A float, first rounded to the type of `info` if that is a narrower one."""
        data_type = DataType.F32 if info is None else info.data_type
        if isinstance(value, Variable):
            return f"uintBitsToFloat({self._variable(float_encoder(value, data_type))})"
        bits = float_encoder(Variable(lambda _: value), data_type)({})
        return f"uintBitsToFloat({self.word(*_WORD.unpack(bits))})"

    def element(self, name: str, value: float | Variable, info: TensorInfo) -> str:
        """A number that the operator `name` was given, as an element of such a tensor."""
        if is_integer(info):
            return self.integer(whole_number(name, value, info.data_type), info)
        real = self.real(value, info)
        return self.from_real(real, info) if info.qinfo else real

    def to_real(self, value: str, info: TensorInfo) -> str:
        """The `float` that an element stands for."""
        if info.qinfo is not None:
            return f"real_dequantize({value}, {self._quantization(info)})"
        return value if info.data_type.is_float else f"float({value})"

    def from_real(self, value: str, info: TensorInfo) -> str:
        """A `float` as an element of such a tensor."""
        if info.qinfo is not None:
            low, high = integer_range(info.data_type)
            return f"real_quantize({value}, {self._quantization(info)}, {low}, {high})"
        if info.data_type.is_float:
            return self.in_precision(value, info)
        if row_of(info).held_in == "uint":
            return f"real_to_u32({value})"
        return narrowed(f"real_to_s32({value})", info, ConvertPolicy.SATURATE)

    def in_precision(self, value: str, info: TensorInfo) -> str:
        """A `float`, rounded to the tensor's type if that is a narrower float."""
        rounded = f"{row_of(info).round}({value})" if row_of(info).round else value
        self._unrounded[rounded] = value
        return rounded

    def unrounded(self, value: str) -> str:
        """Less its last step, if that was `in_precision`. For a store that rounds anyway."""
        return self._unrounded.get(value, value)

    def _quantization(self, info: TensorInfo) -> str:
        assert info.qinfo is not None
        return f"{self.real(info.qinfo.scale)}, {self.integer(info.qinfo.offset, info)}"
