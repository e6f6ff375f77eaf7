"""Activation functions, as a function and as a configured operator."""

from __future__ import annotations

from gcrun.core.dtypes import QuantizationInfo
from gcrun.core.errors import Status
from gcrun.core.options import ActivationLike, as_activation
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.elementwise.activating import Activate
from gcrun.ops.elementwise.base import checked_qinfo
from gcrun.ops.operator import Operator, Output, TensorLike, call
from gcrun.runtime.tensor import GCTensor


def activation(
    x: TensorLike,
    activation: ActivationLike,
    *,
    out_qinfo: QuantizationInfo | None = None,
    out: Output = None,
) -> GCTensor:
    """An activation function of every element: a name, or a `gcrun.Activation` with parameters."""
    return call(Activate(as_activation(activation), checked_qinfo(out_qinfo)), [x], out)


class GCActivationLayer(Operator):
    """dst = activation(src), as `ops.activation`."""

    @classmethod
    def validate(
        cls, src: TensorInfo, dst: TensorInfo | None, activation: ActivationLike
    ) -> Status:
        """Whether `configure` would accept such tensors and function."""
        return cls._validate(lambda: Activate(as_activation(activation)), [src], dst)

    def configure(self, src: GCTensor, dst: GCTensor | None, activation: ActivationLike) -> None:
        """Choose the tensors. `dst` may be blank; None means in place."""
        self._configure(Activate(as_activation(activation)), [src], src if dst is None else dst)
