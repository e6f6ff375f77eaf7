"""Choosing between two values by a mask."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gcrun.core.dtypes import DataType
from gcrun.core.errors import GCError, Status
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Variable
from gcrun.ops.codegen.scalars import Scope, is_integer, whole_number
from gcrun.ops.elementwise.base import (
    Pointwise,
    common_shape,
    common_type,
    result_qinfo,
    split_numbers,
)
from gcrun.ops.operator import Operator, Output, TensorLike, call_by_signature
from gcrun.runtime.tensor import GCTensor, as_array
from gcrun.runtime.tensor_base import TensorBase


@dataclass(frozen=True)
class Where(Pointwise):
    """Its inputs are the mask, and those of a and b that are not numbers."""

    name = "where"
    _ignores_shapes = True

    numbers_type: DataType = DataType.F32  # of the result, if no tensor gives it one
    a: float | Variable | None = None
    b: float | Variable | None = None

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        mask, *choices = inputs
        if not is_integer(mask):
            raise GCError(
                f"the mask of where must hold plain integers, not {mask.data_type}; make one with "
                "a comparison, such as ops.not_equal(x, 0)"
            )
        choices = choices or [output or TensorInfo((), self.numbers_type)]
        data_type = common_type(self.name, choices)
        for number in (self.a, self.b):
            if number is not None and is_integer(choices[0]):
                whole_number(self.name, number, data_type)
        qinfo = result_qinfo(self.name, None, choices[0], output)
        return TensorInfo(common_shape(self.name, inputs), data_type, qinfo=qinfo)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        tensors = (
            value
            if info.qinfo == output.qinfo
            else scope.from_real(scope.to_real(value, info), output)
            for value, info in zip(values[1:], inputs[1:], strict=True)
        )
        a, b = [
            next(tensors) if number is None else scope.element(self.name, number, output)
            for number in (self.a, self.b)
        ]
        return f"(bool({values[0]}) ? {a} : {b})"


def where(mask: TensorLike, a: TensorLike, b: TensorLike, *, out: Output = None) -> GCTensor:
    """a where the mask is not 0, else b. All three broadcast, and a and b may be plain numbers.

    Two numbers take the type of `out`, else S32 if both are integers, else F32.
    """
    choices, numbers = split_numbers(a=a, b=b)
    is_whole = not choices and isinstance(a, Integral) and isinstance(b, Integral)
    options = (DataType.S32 if is_whole else DataType.F32,)
    return call_by_signature(Where, options, numbers, [_as_mask(mask), *choices], out)


def _as_mask(mask: Any) -> Any:
    if isinstance(mask, TensorBase):
        return mask
    values = as_array(mask)
    return np.asarray(values != 0, np.uint8) if values.dtype.kind in "biuf" else values


class GCSelect(Operator):
    """dst = a where the mask is not 0, else b, as `ops.where`."""

    @classmethod
    def validate(cls, mask: TensorInfo, a: TensorInfo, b: TensorInfo, dst: TensorInfo) -> Status:
        """Whether `configure` would accept such tensors."""
        return cls._validate(Where, [mask, a, b], dst)

    def configure(self, mask: GCTensor, a: GCTensor, b: GCTensor, dst: GCTensor) -> None:
        """Choose the tensors. `dst` may be blank, or an input that has the result's shape."""
        self._configure(Where(), [mask, a, b], dst)
