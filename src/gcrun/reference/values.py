"""Conversions between stored elements and the numbers that they stand for."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from gcrun.core.dtypes import Array, DataTypeLike, QuantizationInfo, as_data_type
from gcrun.core.options import ConvertPolicy


def dequantize(raw: npt.ArrayLike, qinfo: QuantizationInfo) -> Array:
    """The float32 values that raw integers stand for."""
    steps = np.asarray(raw).astype(np.int64) - qinfo.offset
    with np.errstate(over="ignore"):
        return np.asarray(steps.astype(np.float32) * np.float32(qinfo.scale))


@np.errstate(all="ignore")
def quantize(values: npt.ArrayLike, qinfo: QuantizationInfo, data_type: DataTypeLike) -> Array:
    """The raw integers nearest to real values. Ties go away from zero, and NaN counts as zero."""
    steps = (np.asarray(values, np.float32) / np.float32(qinfo.scale)).astype(np.float64)
    nearest = np.trunc(np.nan_to_num(steps + np.copysign(0.5, steps)))
    dtype = as_data_type(data_type, quantized=True).dtype
    return to_integer_type(nearest + qinfo.offset, dtype)


def to_integer_type(
    whole: Array, dtype: np.dtype[Any], policy: ConvertPolicy = ConvertPolicy.SATURATE
) -> Array:
    """Whole numbers, held in a type that is wide enough for them, clamped or wrapped to `dtype`."""
    if policy is ConvertPolicy.WRAP:
        return np.asarray(whole & 0xFFFFFFFF).astype(np.uint32).astype(dtype)
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(np.asarray(whole), limits.min, limits.max)).astype(dtype)


def qinfo_of(operand: object, given: QuantizationInfo | None) -> QuantizationInfo | None:
    """The quantization that the caller named, else the one that a GCTensor carries."""
    return given or getattr(getattr(operand, "info", None), "qinfo", None)


def requantized(
    operand: npt.ArrayLike, given: QuantizationInfo | None, wanted: QuantizationInfo | None
) -> Array:
    """The elements of an operand, converted if it is quantized otherwise than `wanted`."""
    values, qinfo = np.asarray(operand), qinfo_of(operand, given)
    if qinfo is None or wanted is None or qinfo == wanted:
        return values
    return quantize(dequantize(values, qinfo), wanted, values.dtype)


@np.errstate(all="ignore")
def as_element(number: Any, dtype: np.dtype[Any], qinfo: QuantizationInfo | None) -> Array:
    """A plain number as an element of that type. With `qinfo` it is a real value."""
    return np.asarray(number, dtype) if qinfo is None else quantize(number, qinfo, dtype)
