"""Functions of one tensor. Plain integers take only neg, abs and floor, and wrap as NumPy's do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gcrun.core.dtypes import QuantizationInfo
from gcrun.core.errors import GCError
from gcrun.core.options import ConvertPolicy
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.codegen.scalars import Scope, is_integer, is_rough, narrowed, row_of
from gcrun.ops.elementwise.base import Pointwise, checked_qinfo, result_qinfo
from gcrun.ops.operator import Output, TensorLike, call_by_signature
from gcrun.ops.plan import NO_NUMBERS
from gcrun.runtime.tensor import GCTensor

_REAL = {
    "abs": "unary_abs({x})",
    "cos": "unary_cos({x})",
    "erf": "unary_erf({x})",
    "exp": "unary_exp({x}, {rough})",
    "floor": "unary_floor({x})",
    "log": "unary_log({x})",
    "neg": "unary_neg({x})",
    "rsqrt": "unary_rsqrt({x})",
    "sigmoid": "act_logistic({x}, {rough})",
    "silu": "act_swish({x}, 1.0, {rough})",
    "sin": "unary_sin({x})",
    "sqrt": "real_sqrt({x})",
}
_INTEGER = {"abs": "int_size({x})", "floor": "{x}", "neg": "0u - uint({x})"}


@dataclass(frozen=True)
class Unary(Pointwise):
    _ignores_shapes = True

    name: str = "neg"
    out_qinfo: QuantizationInfo | None = None

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (source,) = inputs
        if is_integer(source) and self.name not in _INTEGER:
            raise GCError(
                f"{self.name} needs a float or quantized tensor, not {source.data_type}; convert "
                "it with ops.cast"
            )
        qinfo = result_qinfo(self.name, self.out_qinfo, source, output)
        return TensorInfo(source.shape, source.data_type, qinfo=qinfo)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        (value,), (source,) = values, inputs
        if is_integer(source):
            whole = f"{row_of(output).held_in}({_INTEGER[self.name].format(x=value)})"
            return narrowed(whole, output, ConvertPolicy.WRAP)
        real = _REAL[self.name].format(x=scope.to_real(value, source), rough=is_rough(output))
        return scope.from_real(real, output)


class _Function(Protocol):
    def __call__(
        self, x: TensorLike, *, out_qinfo: QuantizationInfo | None = None, out: Output = None
    ) -> GCTensor: ...


def _operation(name: str, out_qinfo: object) -> Unary:
    return Unary(name, checked_qinfo(out_qinfo))


def _function(name: str, doc: str) -> _Function:
    def function(
        x: TensorLike, *, out_qinfo: QuantizationInfo | None = None, out: Output = None
    ) -> GCTensor:
        return call_by_signature(_operation, (name, out_qinfo), NO_NUMBERS, (x,), out)

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


abs = _function("abs", "|x|.")
cos = _function("cos", "The cosine of x radians.")
erf = _function("erf", "The error function.")
exp = _function("exp", "e to the power x.")
floor = _function("floor", "The largest whole number that is at most x.")
log = _function("log", "The natural logarithm.")
neg = _function("neg", "-x.")
rsqrt = _function("rsqrt", "1 / sqrt(x).")
sigmoid = _function("sigmoid", "1 / (1 + e^-x).")
silu = _function("silu", "x / (1 + e^-x).")
sin = _function("sin", "The sine of x radians.")
sqrt = _function("sqrt", "The square root.")
