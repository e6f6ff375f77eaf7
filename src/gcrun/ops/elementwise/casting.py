"""Conversion between types, quantization included."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gcrun.core.arguments import as_enum
from gcrun.core.dtypes import DataType, DataTypeLike, QuantizationInfo, as_data_type, integer_range
from gcrun.core.errors import GCError, Status
from gcrun.core.options import ConvertPolicy
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.codegen.scalars import Scope, is_integer, narrowed, row_of
from gcrun.ops.elementwise.base import Pointwise, checked_qinfo
from gcrun.ops.operator import Operator, Output, TensorLike, call, check_data_type
from gcrun.runtime.tensor import GCTensor


@dataclass(frozen=True)
class Cast(Pointwise):
    name = "cast"
    _ignores_shapes = True

    data_type: DataType | None  # None: the output's
    policy: ConvertPolicy
    out_qinfo: QuantizationInfo | None = None

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (source,) = inputs
        data_type = self.data_type or (output.data_type if output else None)
        if data_type is None:
            raise GCError("the output of cast cannot be blank: it gives the type to convert to")
        check_data_type(self.name, data_type)
        if not data_type.is_quantized:
            return TensorInfo(source.shape, data_type)
        qinfo = self.out_qinfo or (output.qinfo if output else None) or source.qinfo
        if qinfo is None:
            raise GCError(f"a cast to {data_type} needs out_qinfo=gcrun.QuantizationInfo(...)")
        return TensorInfo(source.shape, data_type, qinfo=qinfo)

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        (value,), (source,) = values, inputs
        if not (is_integer(source) and is_integer(output)):
            return scope.from_real(scope.to_real(value, source), output)
        if self.policy is ConvertPolicy.SATURATE:
            lows, highs = zip(
                *map(integer_range, (source.data_type, output.data_type)), strict=True
            )
            low, high = scope.integer(max(lows), source), scope.integer(min(highs), source)
            return f"{row_of(output).held_in}(clamp({value}, {low}, {high}))"
        return narrowed(f"{row_of(output).held_in}({value})", output, self.policy)


def cast(
    x: TensorLike,
    data_type: DataTypeLike,
    *,
    policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
    out_qinfo: QuantizationInfo | None = None,
    out: Output = None,
) -> GCTensor:
    """The same numbers in another type. A quantized element counts as its real value.

    `policy` is for integer to integer. Reals become integers by truncating and saturating.
    """
    qinfo = checked_qinfo(out_qinfo)
    target = as_data_type(data_type, quantized=qinfo is not None)
    return call(Cast(target, as_enum(ConvertPolicy, policy, "policy"), qinfo), [x], out)


class GCCast(Operator):
    """dst = src in the type of dst, as `ops.cast`."""

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        dst: TensorInfo,
        *,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
    ) -> Status:
        """Whether `configure` would accept such tensors and policy."""
        return cls._validate(
            lambda: Cast(None, as_enum(ConvertPolicy, policy, "policy")), [src], dst
        )

    def configure(
        self, src: GCTensor, dst: GCTensor, *, policy: ConvertPolicy | str = ConvertPolicy.SATURATE
    ) -> None:
        """Choose the tensors."""
        self._configure(Cast(None, as_enum(ConvertPolicy, policy, "policy")), [src], dst)
