"""Arithmetic on two tensors, as functions.

The operands have one type and broadcast as in NumPy. Either may be a plain number, which takes
the other's type; beside a quantized tensor it is a real value. `out` may be one of the inputs.
"""

from __future__ import annotations

import math
import numbers
from typing import Any

from gcrun.core.arguments import as_enum, as_float32
from gcrun.core.dtypes import QuantizationInfo
from gcrun.core.errors import GCError
from gcrun.core.options import ActivationLike, ConvertPolicy, RoundingPolicy
from gcrun.core.variables import Variable, derived
from gcrun.ops.elementwise import binary
from gcrun.ops.elementwise.activating import built_activation, split_activation
from gcrun.ops.elementwise.base import checked_qinfo
from gcrun.ops.operator import Output, TensorLike, call_by_signature
from gcrun.runtime.tensor import GCTensor

_PLAIN = (float, int)
_NUMBER = (*_PLAIN, numbers.Real)  # the abstract class alone is slow to ask


def add(
    a: TensorLike,
    b: TensorLike,
    *,
    policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
    activation: ActivationLike | None = None,
    out_qinfo: QuantizationInfo | None = None,
    out: Output = None,
) -> GCTensor:
    """a + b. `policy` is for plain integers: floats overflow to infinity, quantized types clamp."""
    return _apply(binary.Add, a, b, out_qinfo, out, policy, activation)


def sub(
    a: TensorLike,
    b: TensorLike,
    *,
    policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
    activation: ActivationLike | None = None,
    out_qinfo: QuantizationInfo | None = None,
    out: Output = None,
) -> GCTensor:
    """a - b. `policy` is for plain integers: floats overflow to infinity, quantized types clamp."""
    return _apply(binary.Sub, a, b, out_qinfo, out, policy, activation)


def mul(
    a: TensorLike,
    b: TensorLike,
    *,
    scale: float = 1.0,
    policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
    rounding: RoundingPolicy | str = RoundingPolicy.TO_ZERO,
    activation: ActivationLike | None = None,
    out_qinfo: QuantizationInfo | None = None,
    out: Output = None,
) -> GCTensor:
    """a * b * scale. For plain integers the product is exact, and is then rounded once."""
    return _apply(binary.Mul, a, b, out_qinfo, out, policy, activation, rounding, scale)


def div(
    a: TensorLike, b: TensorLike, *, out_qinfo: QuantizationInfo | None = None, out: Output = None
) -> GCTensor:
    """a / b. Plain integers round down, and give 0 where b is 0."""
    return _apply(binary.Div, a, b, out_qinfo, out)


def minimum(
    a: TensorLike, b: TensorLike, *, out_qinfo: QuantizationInfo | None = None, out: Output = None
) -> GCTensor:
    """The smaller of a and b, or NaN if either is."""
    return _apply(binary.Minimum, a, b, out_qinfo, out)


def maximum(
    a: TensorLike, b: TensorLike, *, out_qinfo: QuantizationInfo | None = None, out: Output = None
) -> GCTensor:
    """The larger of a and b, or NaN if either is."""
    return _apply(binary.Maximum, a, b, out_qinfo, out)


def squared_diff(
    a: TensorLike, b: TensorLike, *, out_qinfo: QuantizationInfo | None = None, out: Output = None
) -> GCTensor:
    """(a - b)^2. Plain integers wrap."""
    return _apply(binary.SquaredDiff, a, b, out_qinfo, out)


def absolute_diff(
    a: TensorLike, b: TensorLike, *, out_qinfo: QuantizationInfo | None = None, out: Output = None
) -> GCTensor:
    """|a - b|. Plain integers saturate."""
    return _apply(binary.AbsoluteDiff, a, b, out_qinfo, out, ConvertPolicy.SATURATE)


def pow(
    a: TensorLike, b: TensorLike, *, out_qinfo: QuantizationInfo | None = None, out: Output = None
) -> GCTensor:
    """a to the power b, with the special cases of C's `pow`. Not for plain integers."""
    return _apply(binary.Pow, a, b, out_qinfo, out)


def prelu(
    a: TensorLike, b: TensorLike, *, out_qinfo: QuantizationInfo | None = None, out: Output = None
) -> GCTensor:
    """a where it is positive, else a times the slope b. Plain integers wrap."""
    return _apply(binary.PRelu, a, b, out_qinfo, out)


def _checked_scale(scale: float) -> float:
    factor = as_float32(scale, "the scale of mul")
    if not 0 <= factor < math.inf:
        raise GCError(f"the scale of mul must be finite and not negative, not {scale!r}")
    return abs(factor)


def _apply(
    kind: type[binary.Binary],
    a: Any,
    b: Any,
    out_qinfo: object,
    out: Output,
    policy: ConvertPolicy | str = ConvertPolicy.WRAP,
    activation: ActivationLike | None = None,
    rounding: RoundingPolicy | str | None = None,
    scale: Any = 1.0,
) -> GCTensor:
    inputs: tuple[Any, ...] = (a, b)
    values: dict[str, Any] = {}
    position = None
    if type(b) is not GCTensor and isinstance(b, _NUMBER):
        inputs, values["number"], position = (a,), b, 1
    if type(a) is not GCTensor and isinstance(a, _NUMBER):
        if position:
            raise GCError(f"{kind.name} needs a tensor or an array, not two plain numbers")
        inputs, values["number"], position = (b,), a, 0
    if type(scale) not in _PLAIN or scale != 1.0:
        values["scale"] = derived(_checked_scale, scale)
    function = None if activation is None else split_activation(activation, values)
    options = (kind, policy, function, rounding, position, out_qinfo)
    return call_by_signature(binary_operation, options, values, inputs, out)


def binary_operation(
    kind: type[binary.Binary],
    policy: ConvertPolicy | str,
    function: ActivationLike | None,
    rounding: RoundingPolicy | str | None = None,
    position: int | None = None,
    out_qinfo: object = None,
    number: Any = None,
    scale: Any = 1.0,
    **parameters: Any,
) -> binary.Binary:
    """The operation, with its options checked. `position` is that of `number` as an operand."""
    operand = None if position is None else binary.Number(position, number)
    activation = built_activation(function, **parameters)
    common = (
        operand,
        checked_qinfo(out_qinfo),
        as_enum(ConvertPolicy, policy, "policy"),
        activation,
    )
    if kind is not binary.Mul:
        return kind(*common)
    factor = scale if isinstance(scale, Variable) else _checked_scale(scale)
    return binary.Mul(*common, factor, as_enum(RoundingPolicy, rounding, "rounding"))
