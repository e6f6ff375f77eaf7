"""Comparisons, which give masks of uint8, and choosing by a mask."""

from __future__ import annotations

from typing import Protocol

import numpy as np
import numpy.typing as npt

from gcrun.core.dtypes import Array, QuantizationInfo, is_float
from gcrun.reference.values import as_element, dequantize, qinfo_of, requantized

QInfo = QuantizationInfo | None


class _Model(Protocol):
    def __call__(
        self, a: npt.ArrayLike, b: npt.ArrayLike, *, a_qinfo: QInfo = None, b_qinfo: QInfo = None
    ) -> Array: ...


def _model(compare: np.ufunc) -> _Model:
    def model(
        a: npt.ArrayLike, b: npt.ArrayLike, *, a_qinfo: QInfo = None, b_qinfo: QInfo = None
    ) -> Array:
        x, y = _real(a, a_qinfo), _real(b, b_qinfo)
        dtype = (y if np.isscalar(a) else x).dtype
        with np.errstate(all="ignore"):
            if is_float(dtype):  # a number takes the array's type
                x, y = x.astype(dtype), y.astype(dtype)
            return np.asarray(compare(x, y), np.uint8)

    model.__name__ = model.__qualname__ = compare.__name__
    model.__doc__ = f"The model of `ops.{compare.__name__}`."
    return model


def _real(operand: npt.ArrayLike, given: QInfo) -> Array:
    qinfo = qinfo_of(operand, given)
    return np.asarray(operand) if qinfo is None else dequantize(operand, qinfo)


equal, not_equal = _model(np.equal), _model(np.not_equal)
less, less_equal = _model(np.less), _model(np.less_equal)
greater, greater_equal = _model(np.greater), _model(np.greater_equal)


def where(
    mask: npt.ArrayLike,
    a: npt.ArrayLike,
    b: npt.ArrayLike,
    *,
    a_qinfo: QInfo = None,
    b_qinfo: QInfo = None,
) -> Array:
    """a where the mask is not 0, else b. Two numbers give float32, or int32 if both are ints."""
    qinfo = qinfo_of(a, a_qinfo) or qinfo_of(b, b_qinfo)
    dtype = np.asarray(b if np.isscalar(a) else a).dtype
    if np.isscalar(a) and np.isscalar(b):
        dtype = np.dtype(np.float32 if is_float(np.array([a, b]).dtype) else np.int32)
    x, y = (
        as_element(each, dtype, qinfo) if np.isscalar(each) else requantized(each, given, qinfo)
        for each, given in ((a, a_qinfo), (b, b_qinfo))
    )
    return np.where(np.asarray(mask) != 0, x, y)
