"""The operations on two tensors, or on a tensor and a number."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gcrun.core.dtypes import DataType, QuantizationInfo
from gcrun.core.errors import GCError
from gcrun.core.options import Activation, ConvertPolicy, RoundingPolicy
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Variable, derived
from gcrun.ops.codegen.scalars import Scope, is_integer, is_rough, narrowed, row_of, whole_number
from gcrun.ops.elementwise.activating import Activate
from gcrun.ops.elementwise.base import Pointwise, common_shape, common_type, result_qinfo

_SCALE_FRACTION_BITS = 64  # of int_mul's fixed-point scale


class Number(NamedTuple):
    """An operand that is a plain number."""

    position: int
    value: float | Variable


@dataclass(frozen=True)
class Binary(Pointwise):
    """Quantized operands are dequantized, and the result is quantized again."""

    name: ClassVar[str]
    function: ClassVar[str]  # the GLSL function for real operands
    formula: ClassVar[str]  # of {a} and {b}, for plain integers
    saturated: ClassVar[str] = ""  # the function for 32-bit integers that must not wrap
    _ignores_shapes = True

    number: Number | None = None
    out_qinfo: QuantizationInfo | None = None
    policy: ConvertPolicy = ConvertPolicy.WRAP
    activation: Activation | None = None

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        data_type = self._result_type(inputs, output)
        if data_type.internal.kind == "integer":
            self._check_integers(data_type)
        like = inputs[0] if output is None or data_type is inputs[0].data_type else output
        qinfo = result_qinfo(self.name, self.out_qinfo, like, output)
        result = TensorInfo(common_shape(self.name, inputs), data_type, qinfo=qinfo)
        return Activate(self.activation).infer([result], None) if self.activation else result

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        if not is_integer(output):
            operands = list(map(scope.to_real, values, inputs))
            if self.number:
                operands.insert(self.number.position, scope.real(self.number.value, output))
            left, right = operands
            result = scope.from_real(self._real(scope, left, right, output), output)
        else:
            operands = list(values)
            if self.number:
                number = scope.element(self.name, self.number.value, output)
                operands.insert(self.number.position, number)
            left, right = operands
            whole = self._integer(scope, left, right, output)
            result = narrowed(whole, output, self.policy)
        if self.activation is None:
            return result
        return Activate(self.activation).glsl(scope, [scope.let(output, result)], [output], output)

    def _real(self, scope: Scope, a: str, b: str, output: TensorInfo) -> str:
        return f"{self.function}({a}, {b})"

    def _integer(self, scope: Scope, a: str, b: str, output: TensorInfo) -> str:
        """The result in 32 bits, which is then narrowed by the policy."""
        if self.saturated and self.policy is ConvertPolicy.SATURATE and output.element_size == 4:
            return f"{self.saturated}({a}, {b})"
        return self.formula.format(a=a, b=b)

    def _result_type(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> DataType:
        return common_type(self.name, inputs)

    def _check_integers(self, data_type: DataType) -> None:
        if self.number:
            whole_number(self.name, self.number.value, data_type)


class Add(Binary):
    name, function, formula, saturated = "add", "real_add", "{a} + {b}", "int_add_saturated"


class Sub(Binary):
    name, function, formula, saturated = "sub", "real_sub", "{a} - {b}", "int_sub_saturated"


@dataclass(frozen=True)
class Mul(Binary):
    name, function = "mul", "real_mul"

    scale: float | Variable = 1.0
    rounding: RoundingPolicy = RoundingPolicy.TO_ZERO

    def _result_type(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> DataType:
        widens = all(info.data_type in (DataType.U8, DataType.S16) for info in inputs)
        if widens and output is not None and output.data_type is DataType.S16:
            return DataType.S16
        is_raw = self.number is None and all(i.data_type is DataType.QSYMM16 for i in inputs)
        if is_raw and output is not None and output.data_type is DataType.S32:
            return DataType.S32
        return super()._result_type(inputs, output)

    def _check_integers(self, data_type: DataType) -> None:
        super()._check_integers(data_type)
        derived(_fixed_point, self.scale)

    def _real(self, scope: Scope, a: str, b: str, output: TensorInfo) -> str:
        product = super()._real(scope, a, b, output)
        return product if self.scale == 1 else f"real_mul({product}, {scope.real(self.scale)})"

    def _integer(self, scope: Scope, a: str, b: str, output: TensorInfo) -> str:
        saturate = self.policy is ConvertPolicy.SATURATE
        fits_int = output.element_size == 1 or output.data_type is DataType.S16
        if self.scale == 1 and (fits_int or not saturate):
            return f"{a} * {b}"
        scale = ", ".join(
            scope.word(derived(functools.partial(_fixed_point, shift=shift), self.scale))
            for shift in (0, 32, 64)
        )
        rounding = f"INT_{self.rounding.name}"
        return f"int_mul({a}, {b}, uvec3({scale}), {rounding}, {str(saturate).lower()})"


def _fixed_point(scale: float, shift: int = 0) -> int:
    if scale and not 2.0**-40 <= scale < 2.0**32:
        raise GCError(
            f"for integers, the scale of mul must be 0 or from 2^-40 to below 2^32, not {scale:g}"
        )
    return int(math.ldexp(scale, _SCALE_FRACTION_BITS)) >> shift


class Div(Binary):
    name, function, formula = "div", "real_div", "int_div({a}, {b})"

    def _real(self, scope: Scope, a: str, b: str, output: TensorInfo) -> str:
        return f"{row_of(output).divide or self.function}({a}, {b})"


class Minimum(Binary):
    name, function, formula = "minimum", "real_min", "min({a}, {b})"


class Maximum(Binary):
    name, function, formula = "maximum", "real_max", "max({a}, {b})"


class SquaredDiff(Binary):
    name, formula = "squared_diff", "({a} - {b}) * ({a} - {b})"

    def _real(self, scope: Scope, a: str, b: str, output: TensorInfo) -> str:
        difference = scope.in_precision(f"real_sub({a}, {b})", output)
        return f"real_square({difference})"


@dataclass(frozen=True)
class AbsoluteDiff(Binary):
    name, formula = "absolute_diff", "int_distance({a}, {b})"

    policy: ConvertPolicy = ConvertPolicy.SATURATE

    def _real(self, scope: Scope, a: str, b: str, output: TensorInfo) -> str:
        return f"abs(real_sub({a}, {b}))"


class Pow(Binary):
    name, function = "pow", "power_pow"

    def _real(self, scope: Scope, a: str, b: str, output: TensorInfo) -> str:
        return f"{self.function}({a}, {b}, {is_rough(output)})"

    def _check_integers(self, data_type: DataType) -> None:
        raise GCError(f"pow takes float and quantized types, not {data_type}; use ops.cast first")


class PRelu(Binary):
    name, function = "prelu", "real_prelu"

    def _integer(self, scope: Scope, a: str, b: str, output: TensorInfo) -> str:
        return f"({a} > {scope.integer(0, output)} ? {a} : {a} * {b})"
