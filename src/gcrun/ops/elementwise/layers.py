"""Elementwise work as configured operators. A quantized `dst` sets the result's scale."""

from __future__ import annotations

from typing import ClassVar

from gcrun.core.errors import Status
from gcrun.core.options import ActivationLike, ConvertPolicy, RoundingPolicy
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.elementwise import binary
from gcrun.ops.elementwise.arithmetic import binary_operation
from gcrun.ops.elementwise.unary import Unary
from gcrun.ops.operator import Operation, Operator
from gcrun.runtime.tensor import GCTensor


class _Sum(Operator):
    _kind: ClassVar[type[binary.Binary]]

    @classmethod
    def validate(
        cls,
        a: TensorInfo,
        b: TensorInfo,
        dst: TensorInfo,
        *,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        activation: ActivationLike | None = None,
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        return cls._validate(lambda: binary_operation(cls._kind, policy, activation), [a, b], dst)

    def configure(
        self,
        a: GCTensor,
        b: GCTensor,
        dst: GCTensor,
        *,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        activation: ActivationLike | None = None,
    ) -> None:
        """Choose the tensors. `dst` may be blank, or an input that has the result's shape."""
        self._configure(binary_operation(self._kind, policy, activation), [a, b], dst)


class GCArithmeticAddition(_Sum):
    """dst = a + b, as `ops.add`."""

    _kind = binary.Add


class GCArithmeticSubtraction(_Sum):
    """dst = a - b, as `ops.sub`."""

    _kind = binary.Sub


class GCPixelWiseMultiplication(Operator):
    """dst = a * b * scale, as `ops.mul`. An S16 `dst` also takes U8, and an S32 one QSYMM16."""

    @classmethod
    def validate(
        cls,
        a: TensorInfo,
        b: TensorInfo,
        dst: TensorInfo,
        *,
        scale: float = 1.0,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        rounding: RoundingPolicy | str = RoundingPolicy.TO_ZERO,
        activation: ActivationLike | None = None,
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        options = (binary.Mul, policy, activation, rounding)
        return cls._validate(lambda: binary_operation(*options, scale=scale), [a, b], dst)

    def configure(
        self,
        a: GCTensor,
        b: GCTensor,
        dst: GCTensor,
        *,
        scale: float = 1.0,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        rounding: RoundingPolicy | str = RoundingPolicy.TO_ZERO,
        activation: ActivationLike | None = None,
    ) -> None:
        """Choose the tensors. `dst` may be blank, or an input that has the result's shape."""
        operation = binary_operation(binary.Mul, policy, activation, rounding, scale=scale)
        self._configure(operation, [a, b], dst)


class _PlainBinary(Operator):
    _kind: ClassVar[type[binary.Binary]]

    @classmethod
    def validate(cls, a: TensorInfo, b: TensorInfo, dst: TensorInfo) -> Status:
        """Whether `configure` would accept such tensors."""
        return cls._validate(cls._kind, [a, b], dst)

    def configure(self, a: GCTensor, b: GCTensor, dst: GCTensor) -> None:
        """Choose the tensors. `dst` may be blank, or an input that has the result's shape."""
        self._configure(self._kind(), [a, b], dst)


class GCArithmeticDivision(_PlainBinary):
    """dst = a / b, as `ops.div`."""

    _kind = binary.Div


class GCElementwiseMin(_PlainBinary):
    """dst = the smaller of a and b, as `ops.minimum`."""

    _kind = binary.Minimum


class GCElementwiseMax(_PlainBinary):
    """dst = the larger of a and b, as `ops.maximum`."""

    _kind = binary.Maximum


class GCElementwiseSquaredDiff(_PlainBinary):
    """dst = (a - b)^2, as `ops.squared_diff`."""

    _kind = binary.SquaredDiff


class GCElementwisePower(_PlainBinary):
    """dst = a to the power b, as `ops.pow`."""

    _kind = binary.Pow


class GCPReluLayer(_PlainBinary):
    """dst = a where it is positive, else a * b, as `ops.prelu`."""

    _kind = binary.PRelu


class GCAbsoluteDifference(_PlainBinary):
    """dst = |a - b|, as `ops.absolute_diff`."""

    _kind = binary.AbsoluteDiff


class OneInputOperator(Operator):
    """An operator from one tensor to another, with no options."""

    _kind: ClassVar[Operation]

    @classmethod
    def validate(cls, src: TensorInfo, dst: TensorInfo) -> Status:
        """Whether `configure` would accept such tensors."""
        return cls._validate(lambda: cls._kind, [src], dst)

    def configure(self, src: GCTensor, dst: GCTensor) -> None:
        """Choose the tensors. `dst` may be blank, except in a reshape."""
        self._configure(self._kind, [src], dst)


class GCAbsLayer(OneInputOperator):
    """As `ops.abs`."""

    _kind = Unary("abs")


class GCExpLayer(OneInputOperator):
    """As `ops.exp`."""

    _kind = Unary("exp")


class GCFloor(OneInputOperator):
    """As `ops.floor`."""

    _kind = Unary("floor")


class GCLogLayer(OneInputOperator):
    """As `ops.log`."""

    _kind = Unary("log")


class GCNegLayer(OneInputOperator):
    """As `ops.neg`."""

    _kind = Unary("neg")


class GCRsqrtLayer(OneInputOperator):
    """As `ops.rsqrt`."""

    _kind = Unary("rsqrt")


class GCSinLayer(OneInputOperator):
    """As `ops.sin`."""

    _kind = Unary("sin")
