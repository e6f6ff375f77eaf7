"""The activation functions as an operation."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcrun.core.arguments import as_float32
from gcrun.core.dtypes import QuantizationInfo, integer_range
from gcrun.core.errors import GCError
from gcrun.core.options import Activation, ActivationFunction, ActivationLike
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Variable, derived
from gcrun.ops.codegen.scalars import Scope, is_integer, is_rough
from gcrun.ops.elementwise.base import Pointwise, result_qinfo

_FORMULAS = {
    ActivationFunction.IDENTITY: "{x}",
    ActivationFunction.LINEAR: "real_add(real_mul({a}, {x}), {b})",
    ActivationFunction.ABS: "abs({x})",
    ActivationFunction.SQUARE: "real_square({x})",
    ActivationFunction.SQRT: "real_sqrt({x})",
    ActivationFunction.RELU: "act_relu({x})",
    ActivationFunction.BOUNDED_RELU: "act_bounded({x}, {a}, 0.0)",
    ActivationFunction.LU_BOUNDED_RELU: "act_bounded({x}, {a}, {b})",
    ActivationFunction.LEAKY_RELU: "real_prelu({x}, {a})",
    ActivationFunction.SOFT_RELU: "act_soft_relu({x}, {rough})",
    ActivationFunction.ELU: "act_elu({x}, {a})",
    ActivationFunction.LOGISTIC: "act_logistic({x}, {rough})",
    ActivationFunction.TANH: "real_mul({a}, act_tanh(real_mul({b}, {x}), {rough}))",
    ActivationFunction.HARD_SWISH: "act_hard_swish({x}, {shifted})",
    ActivationFunction.SWISH: "act_swish({x}, {a}, {rough})",
    ActivationFunction.GELU: "act_gelu({x}, {rough})",
}


_PARAMETER = functools.partial(as_float32, what="a parameter of an activation")


def split_activation(activation: ActivationLike, numbers: dict[str, Any]) -> ActivationLike:
    """The activation less its parameters, which are added to `numbers`."""
    if not isinstance(activation, Activation):
        return activation
    formula = _FORMULAS[activation.function]
    numbers |= {name: getattr(activation, name) for name in "ab" if f"{{{name}}}" in formula}
    return activation.function


def built_activation(function: ActivationLike | None, **parameters: Any) -> Activation | None:
    """What `split_activation` took apart, or an activation that is still whole."""
    if function is None or isinstance(function, Activation):
        return function
    return Activation(function, **parameters)


@dataclass(frozen=True)
class Activate(Pointwise):
    _ignores_shapes = True

    activation: Activation
    out_qinfo: QuantizationInfo | None = None

    @property
    def name(self) -> str:
        return self.activation.function.value

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (source,) = inputs
        if is_integer(source):
            self._integer_bounds(source)
        qinfo = result_qinfo(self.name, self.out_qinfo, source, output)
        return TensorInfo(source.shape, source.data_type, qinfo=qinfo)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        (value,), (source,) = values, inputs
        if is_integer(source):
            lower, upper = (scope.integer(bound, source) for bound in self._integer_bounds(source))
            return f"min({upper}, max({lower}, {value}))"
        formula = _FORMULAS[self.activation.function]
        x = scope.to_real(value, source)
        terms = {"x": x, "shifted": scope.in_precision(f"real_add({x}, 3.0)", source)}
        terms["rough"] = is_rough(output)
        for name, parameter in (("a", self.activation.a), ("b", self.activation.b)):
            if f"{{{name}}}" in formula:
                terms[name] = scope.real(derived(_PARAMETER, parameter), source)
        return scope.from_real(formula.format(**terms), output)

    def _integer_bounds(self, source: TensorInfo) -> list[int | Variable]:
        """Plain integers take only the functions that clamp, which are exact."""
        a, b = self.activation.a, self.activation.b
        bounds = {
            ActivationFunction.IDENTITY: (-math.inf, math.inf),
            ActivationFunction.RELU: (0, math.inf),
            ActivationFunction.BOUNDED_RELU: (0, a),
            ActivationFunction.LU_BOUNDED_RELU: (b, a),
        }.get(self.activation.function)
        refusal = (
            f"{self.name} needs a float or quantized tensor, not {source.data_type}: plain "
            "integers take only identity and the relus that clamp to whole numbers. Convert "
            "it with ops.cast, or give it a qinfo"
        )
        if bounds is None:
            raise GCError(refusal)
        low, high = integer_range(source.data_type)

        def whole(given: float) -> int:
            bound = _PARAMETER(given)
            if bound != np.floor(bound):
                raise GCError(refusal)
            return int(min(max(bound, low), high))

        return [derived(whole, bound) for bound in bounds]
