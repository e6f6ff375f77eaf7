"""Functions of one array. Each is computed in float64 and rounded to the array's type."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from gcrun.core.dtypes import Array, QuantizationInfo, is_float
from gcrun.core.errors import GCError
from gcrun.reference.activations import activation
from gcrun.reference.values import dequantize, qinfo_of, quantize

QInfo = QuantizationInfo | None


class _Model(Protocol):
    def __call__(
        self, x: npt.ArrayLike, *, qinfo: QInfo = None, out_qinfo: QInfo = None
    ) -> Array: ...


def _model(
    name: str, real: Callable[[Array], Any], whole: Callable[[Array], Any] | None = None
) -> _Model:
    def model(x: npt.ArrayLike, *, qinfo: QInfo = None, out_qinfo: QInfo = None) -> Array:
        values, qinfo = np.asarray(x), qinfo_of(x, qinfo)
        with np.errstate(all="ignore"):
            if qinfo is not None:
                result = real(dequantize(values, qinfo).astype(np.float64))
                return quantize(result, out_qinfo or qinfo, values.dtype)
            if is_float(values.dtype):
                return np.asarray(real(values.astype(np.float64))).astype(values.dtype)
            if whole is None:
                raise GCError(f"{name} takes float and quantized types; cast plain integers")
            return np.asarray(whole(values))

    model.__name__ = model.__qualname__ = name
    model.__doc__ = f"The model of `ops.{name}`."
    return model


abs = _model("abs", np.abs, np.abs)
cos = _model("cos", np.cos)
erf = _model("erf", np.vectorize(math.erf, otypes=[np.float64]))
exp = _model("exp", np.exp)
floor = _model("floor", np.floor, np.copy)
log = _model("log", np.log)
neg = _model("neg", np.negative, np.negative)
rsqrt = _model("rsqrt", lambda x: 1 / np.sqrt(x))
sigmoid = _model("sigmoid", lambda x: activation(x, "logistic"))
silu = _model("silu", lambda x: activation(x, "swish"))
sin = _model("sin", np.sin)
sqrt = _model("sqrt", np.sqrt)
