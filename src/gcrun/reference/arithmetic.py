"""Binary elementwise operators, and conversion between types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from gcrun.core.arguments import as_enum, as_float32
from gcrun.core.dtypes import Array, DataTypeLike, QuantizationInfo, as_data_type, is_float
from gcrun.core.errors import GCError
from gcrun.core.options import ActivationLike, ConvertPolicy, RoundingPolicy
from gcrun.reference import activations
from gcrun.reference.values import dequantize, qinfo_of, quantize, to_integer_type

Formula = Callable[[Array, Array], Array]
QInfo = QuantizationInfo | None


def add(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    policy: ConvertPolicy | str = "saturate",
    activation: ActivationLike | None = None,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """a + b."""
    return _binary(a, b, (a_qinfo, b_qinfo, out_qinfo), np.add, np.add, policy, activation)


def sub(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    policy: ConvertPolicy | str = "saturate",
    activation: ActivationLike | None = None,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """a - b."""
    qinfos = (a_qinfo, b_qinfo, out_qinfo)
    return _binary(a, b, qinfos, np.subtract, np.subtract, policy, activation)


def mul(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    scale: float = 1.0,
    policy: ConvertPolicy | str = "saturate",
    rounding: RoundingPolicy | str = "to_zero",
    activation: ActivationLike | None = None,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """a * b * scale. For integers the product is exact, and is rounded once."""
    scale = as_float32(scale, "scale")
    mode = as_enum(RoundingPolicy, rounding, "rounding")

    def real(x: Array, y: Array) -> Array:
        working = np.promote_types(x.dtype, np.float32).type
        return np.asarray(x.astype(working) * y.astype(working) * working(scale))

    def whole(x: Array, y: Array) -> Array:
        numerator, denominator = scale.as_integer_ratio()
        largest = int(np.abs(x).max(initial=1)) * int(np.abs(y).max(initial=1))
        if max(largest * numerator, denominator) >= 2**61:
            x, y = x.astype(object), y.astype(object)  # Python's integers have no limit
        return _rounded_quotient(x * y * numerator, denominator, mode)

    return _binary(a, b, (a_qinfo, b_qinfo, out_qinfo), real, whole, policy, activation)


def div(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """a / b. Integers round down, and give 0 where b is 0."""
    return _binary(a, b, (a_qinfo, b_qinfo, out_qinfo), np.divide, np.floor_divide)


def minimum(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """The smaller of a and b, or NaN if either is."""
    return _binary(a, b, (a_qinfo, b_qinfo, out_qinfo), np.minimum, np.minimum)


def maximum(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """The larger of a and b, or NaN if either is."""
    return _binary(a, b, (a_qinfo, b_qinfo, out_qinfo), np.maximum, np.maximum)


def squared_diff(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """(a - b)^2, with the difference rounded to the type first. Integers wrap."""

    def formula(x: Array, y: Array) -> Array:
        return np.asarray(np.square(x - y))

    return _binary(a, b, (a_qinfo, b_qinfo, out_qinfo), formula, formula)


def absolute_diff(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """|a - b|. Integers saturate."""

    def formula(x: Array, y: Array) -> Array:
        return np.asarray(np.abs(x - y))

    return _binary(a, b, (a_qinfo, b_qinfo, out_qinfo), formula, formula, "saturate")


def pow(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """a to the power b, with the special cases of C's `pow`."""

    def real(x: Array, y: Array) -> Array:
        power = np.power(x.astype(np.float64), y.astype(np.float64))
        # NumPy turns a lone exponent of 0.5 into a square root, which differs at -inf.
        power = np.where((x == -np.inf) & (y == 0.5), np.inf, power)
        return power.astype(np.promote_types(x.dtype, np.float32))

    def whole(x: Array, y: Array) -> Array:
        raise GCError("pow takes float and quantized types; cast plain integers to a float type")

    return _binary(a, b, (a_qinfo, b_qinfo, out_qinfo), real, whole)


def prelu(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """a where it is positive, else a * b. Integers wrap."""

    def formula(x: Array, y: Array) -> Array:
        return np.where(x > 0, x, x * y)

    return _binary(a, b, (a_qinfo, b_qinfo, out_qinfo), formula, formula)


@np.errstate(all="ignore")
def cast(
    x: npt.ArrayLike,
    data_type: DataTypeLike,
    *,
    policy: ConvertPolicy | str = "saturate",
    qinfo: QInfo = None,
    out_qinfo: QInfo = None,
) -> Array:
    """The same numbers in another type. Reals become integers by truncating and saturating."""
    target, qinfo = as_data_type(data_type, quantized=out_qinfo is not None), qinfo_of(x, qinfo)
    values = np.asarray(x) if qinfo is None else dequantize(x, qinfo)
    if target.is_quantized:
        out_qinfo = out_qinfo or qinfo
        if out_qinfo is None:
            raise GCError(f"a cast to {target} needs out_qinfo")
        return quantize(values, out_qinfo, target)
    if target.is_float:
        return values.astype(target.dtype)
    if is_float(values.dtype):
        return to_integer_type(np.trunc(np.nan_to_num(values.astype(np.float64))), target.dtype)
    chosen = as_enum(ConvertPolicy, policy, "policy")
    return to_integer_type(values.astype(np.int64), target.dtype, chosen)


@np.errstate(all="ignore")
def _binary(
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    qinfos: tuple[QInfo, QInfo, QInfo],
    real: Formula,
    whole: Formula,
    policy: ConvertPolicy | str = ConvertPolicy.WRAP,
    activation: ActivationLike | None = None,
) -> Array:
    """Apply `real` to float and dequantized operands, or `whole` to integers, as int64."""
    policy = as_enum(ConvertPolicy, policy, "policy")
    a_qinfo, b_qinfo = qinfo_of(a, qinfos[0]), qinfo_of(b, qinfos[1])
    out_qinfo = qinfos[2] or a_qinfo or b_qinfo
    dtype = _common_type(a, b)
    if out_qinfo is not None:
        result = quantize(real(_real(a, a_qinfo), _real(b, b_qinfo)), out_qinfo, dtype)
    elif is_float(dtype):
        result = np.asarray(real(np.asarray(a, dtype), np.asarray(b, dtype))).astype(dtype)
    else:
        shape = np.broadcast_shapes(np.shape(a), np.shape(b))
        x, y = (np.atleast_1d(np.asarray(operand, np.int64)) for operand in (a, b))
        result = to_integer_type(whole(x, y), dtype, policy).reshape(shape)
    if activation is None:
        return result
    return activations.activation(result, activation, qinfo=out_qinfo)


def _common_type(*operands: npt.ArrayLike) -> np.dtype[Any]:
    """The one type of the operands that are not plain numbers."""
    dtypes = {np.asarray(operand).dtype for operand in operands if not np.isscalar(operand)}
    if len(dtypes) != 1:
        found = " and ".join(sorted(map(str, dtypes))) or "two numbers"
        raise GCError(f"the operands must be arrays of one type, or one and a number, not {found}")
    return dtypes.pop()


def _real(operand: npt.ArrayLike, qinfo: QInfo) -> Array:
    if np.isscalar(operand):
        return np.asarray(operand, np.float32)
    if qinfo is None:
        raise GCError("a quantized operator needs both a_qinfo and b_qinfo")
    return dequantize(operand, qinfo)


def _rounded_quotient(numerator: Array, denominator: int, mode: RoundingPolicy) -> Array:
    below, twice_rest = numerator // denominator, 2 * (numerator % denominator)
    if mode is RoundingPolicy.TO_ZERO:
        up = (numerator < 0) & (twice_rest > 0)
    elif mode is RoundingPolicy.TO_NEAREST_UP:
        up = twice_rest >= denominator
    else:
        up = twice_rest + below % 2 > denominator
    return np.asarray(below + up.astype(np.int64))
