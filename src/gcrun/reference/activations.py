"""The activation functions.

Those made of sums and products round each step as float32 arithmetic does. The others are
computed in float64 and rounded once. NaN stays NaN, and an infinity gives the function's limit.
"""

from __future__ import annotations

import math

import numpy as np
import numpy.typing as npt

from gcrun.core.dtypes import Array, QuantizationInfo, is_float
from gcrun.core.errors import GCError
from gcrun.core.options import Activation, ActivationFunction, ActivationLike, as_activation
from gcrun.reference.values import dequantize, qinfo_of, quantize, to_integer_type

_CLAMPS = ("identity", "relu", "bounded_relu", "lu_bounded_relu")
_erfc = np.vectorize(math.erfc, otypes=[np.float64])


@np.errstate(all="ignore")
def activation(
    x: npt.ArrayLike,
    activation: ActivationLike,
    *,
    qinfo: QuantizationInfo | None = None,
    out_qinfo: QuantizationInfo | None = None,
) -> Array:
    """An activation function of every element, in the type of `x`."""
    chosen, qinfo, values = as_activation(activation), qinfo_of(x, qinfo), np.asarray(x)
    if qinfo is not None:
        return quantize(_apply(chosen, dequantize(values, qinfo)), out_qinfo or qinfo, values.dtype)
    if is_float(values.dtype):
        return np.asarray(_apply(chosen, values)).astype(values.dtype)
    if chosen.function.value not in _CLAMPS:
        raise GCError(f"plain integers take only {', '.join(_CLAMPS)}; cast them to a float type")
    return to_integer_type(_apply(chosen, values.astype(np.float64)), values.dtype)


def _apply(chosen: Activation, values: Array) -> Array:
    """The function of float `values`, as float32 (float64 for float64)."""
    stored, working = values.dtype.type, np.promote_types(values.dtype, np.float32).type
    x, a, b = values.astype(working), working(stored(chosen.a)), working(stored(chosen.b))
    wide = x.astype(np.float64)
    result: npt.ArrayLike
    match chosen.function:
        case ActivationFunction.IDENTITY:
            result = x
        case ActivationFunction.LINEAR:
            result = a * x + b
        case ActivationFunction.ABS:
            result = np.abs(x)
        case ActivationFunction.SQUARE:
            result = x * x
        case ActivationFunction.SQRT:
            result = np.sqrt(x)
        case ActivationFunction.RELU:
            result = np.maximum(0, x)
        case ActivationFunction.BOUNDED_RELU:
            result = np.minimum(a, np.maximum(0, x))
        case ActivationFunction.LU_BOUNDED_RELU:
            result = np.minimum(a, np.maximum(b, x))
        case ActivationFunction.LEAKY_RELU:
            result = np.where(x > 0, x, a * x)
        case ActivationFunction.SOFT_RELU:
            result = np.logaddexp(0, wide)
        case ActivationFunction.ELU:
            result = np.where(x > 0, x, a * np.expm1(wide))
        case ActivationFunction.LOGISTIC:
            result = 1 / (1 + np.exp(-wide))
        case ActivationFunction.TANH:
            result = a * np.tanh((b * x).astype(np.float64))
        case ActivationFunction.HARD_SWISH:
            ramp = np.clip((x + 3).astype(stored).astype(working), 0, 6)
            result = _gated(x, ramp * working(1 / 6))
        case ActivationFunction.SWISH:
            result = _gated(wide, 1 / (1 + np.exp(-(a * x).astype(np.float64))))
        case ActivationFunction.GELU:
            result = _gated(wide, 0.5 * _erfc(-wide / math.sqrt(2)))
    return np.asarray(result).astype(working)


def _gated(x: Array, gate: Array) -> Array:
    """x * gate, where a closed gate also stops an infinity."""
    return np.where(gate == 0, 0, x * gate)
