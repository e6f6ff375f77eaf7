"""Activation functions, as a function and as a configured operator."""

from __future__ import annotations

from typing import Any

from gcrun.core.dtypes import QuantizationInfo
from gcrun.core.errors import Status
from gcrun.core.options import Activation, ActivationLike, as_activation
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.elementwise.activating import Activate, split_activation
from gcrun.ops.elementwise.base import checked_qinfo
from gcrun.ops.operator import Operator, Output, TensorLike, call_by_signature
from gcrun.runtime.tensor import GCTensor


def activation(
    x: TensorLike,
    activation: ActivationLike,
    *,
    out_qinfo: QuantizationInfo | None = None,
    out: Output = None,
) -> GCTensor:
    """An activation function of every element: a name, or a `gcrun.Activation` with parameters."""
    numbers: dict[str, Any] = {}
    options = (split_activation(activation, numbers), out_qinfo)
    return call_by_signature(_operation, options, numbers, (x,), out)


def _operation(function: Any, out_qinfo: object, **parameters: Any) -> Activate:
    return Activate(Activation(function, **parameters), checked_qinfo(out_qinfo))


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
