"""Comparisons. They give masks: U8 tensors that hold 1 for true and 0 for false."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from gcrun.core.dtypes import DataType, integer_range
from gcrun.core.errors import GCError, Status, did_you_mean
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import derived
from gcrun.ops.codegen.scalars import Scope, is_integer
from gcrun.ops.elementwise.base import Pointwise, common_shape, common_type, split_numbers
from gcrun.ops.elementwise.binary import Number
from gcrun.ops.operator import Operator, Output, TensorLike, call_by_signature
from gcrun.runtime.tensor import GCTensor

_SYMBOLS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
_MIRRORED = str.maketrans("<>", "><")


@dataclass(frozen=True)
class Compare(Pointwise):
    _ignores_shapes = True

    name: str = "equal"
    number: Number | None = None

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        common_type(self.name, inputs)
        return TensorInfo(common_shape(self.name, inputs), DataType.U8)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        symbol, source = _SYMBOLS[self.name], inputs[0]
        if self.number and self.number.position == 0:
            symbol = symbol.translate(_MIRRORED)
        if not is_integer(source):
            reals = list(map(scope.to_real, values, inputs))
            a, b = [*reals, scope.real(self.number.value, source)] if self.number else reals
            unordered = f"real_is_nan({a}) || real_is_nan({b})"
            ordered = f"real_rank({a}) {symbol} real_rank({b})"
            return f"({unordered} ? {int(symbol == '!=')} : int({ordered}))"
        if not self.number:
            return f"int({values[0]} {symbol} {values[1]})"
        bounds = (functools.partial(_bound, symbol, source.data_type, end) for end in (0, 1))
        low, high = (scope.integer(derived(bound, self.number.value), source) for bound in bounds)
        negation = "!" if symbol == "!=" else ""
        return f"int({negation}({values[0]} >= {low} && {values[0]} <= {high}))"


def _bound(symbol: str, data_type: DataType, end: int, number: float) -> int:
    """An end of the range of integers that compare so with any number; for != those that do not."""
    low, high = integer_range(data_type)
    number = min(max(number, low - 1), high + 1)
    if not math.isnan(number):
        if symbol not in ("<", "<="):
            low = max(low, math.floor(number) + 1 if symbol == ">" else math.ceil(number))
        if symbol not in (">", ">="):
            high = min(high, math.ceil(number) - 1 if symbol == "<" else math.floor(number))
        if low <= high:
            return (low, high)[end]
    return (1, 0)[end]


def _operation(name: str, **numbers: Any) -> Compare:
    if len(numbers) > 1:
        raise GCError(f"{name} needs a tensor or an array, not two plain numbers")
    return Compare(name, *(Number("ab".index(key), value) for key, value in numbers.items()))


class _Function(Protocol):
    def __call__(self, a: TensorLike, b: TensorLike, *, out: Output = None) -> GCTensor: ...


def _function(name: str) -> _Function:
    def function(a: TensorLike, b: TensorLike, *, out: Output = None) -> GCTensor:
        inputs, numbers = split_numbers(a=a, b=b)
        return call_by_signature(_operation, (name,), numbers, inputs, out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"A U8 mask that is 1 where a {_SYMBOLS[name]} b, and 0 elsewhere."
    return function


equal, not_equal, less, less_equal, greater, greater_equal = map(_function, _SYMBOLS)


def _named(operation: str) -> Compare:
    if (name := str(operation).lower()) not in _SYMBOLS:
        raise GCError(
            f"{operation!r} is not a comparison; choose from {', '.join(_SYMBOLS)}."
            + did_you_mean(name, _SYMBOLS)
        )
    return Compare(name)


class GCComparison(Operator):
    """dst = the mask of a comparison. `operation` is the name of its function, such as "less"."""

    @classmethod
    def validate(cls, a: TensorInfo, b: TensorInfo, dst: TensorInfo, operation: str) -> Status:
        """Whether `configure` would accept such tensors and operation."""
        return cls._validate(lambda: _named(operation), [a, b], dst)

    def configure(self, a: GCTensor, b: GCTensor, dst: GCTensor, operation: str) -> None:
        """Choose the tensors and the comparison. `dst` may be blank."""
        self._configure(_named(operation), [a, b], dst)
