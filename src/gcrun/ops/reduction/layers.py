"""Reductions, softmax and norms, as configured operators."""

from __future__ import annotations

from gcrun.core.axes import Axes
from gcrun.core.errors import GCError, Status
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.operator import Operator
from gcrun.ops.reduction import operations
from gcrun.ops.reduction.functions import as_option, checked_beta, checked_eps, fold_options
from gcrun.runtime.tensor import GCTensor

_EXTREMES: dict[str, type[operations.Fold]] = {
    "arg_idx_max": operations.ArgMax,
    "arg_idx_min": operations.ArgMin,
    "argmax": operations.ArgMax,
    "argmin": operations.ArgMin,
}
_FOLDS: dict[str, type[operations.Fold]] = {
    "sum": operations.Sum,
    "mean": operations.Mean,
    "mean_sum": operations.Mean,
    "max": operations.Max,
    "min": operations.Min,
    **_EXTREMES,
}


class GCReductionOperation(Operator):
    """dst = `ops.sum` of src, or the reduction that `op` names. As in ACL, it keeps dimensions."""

    @classmethod
    def validate(
        cls, src: TensorInfo, dst: TensorInfo, *, axis: Axes, op: str = "sum", keepdims: bool = True
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        return cls._validate(lambda: _fold(_FOLDS, op, axis, keepdims), [src], dst)

    def configure(
        self, src: GCTensor, dst: GCTensor, *, axis: Axes, op: str = "sum", keepdims: bool = True
    ) -> None:
        """Choose the tensors. `dst` may be blank."""
        self._configure(_fold(_FOLDS, op, axis, keepdims), [src], dst)


class GCReduceMean(Operator):
    """dst = `ops.mean` of src. A quantized `dst` sets the result's scale."""

    @classmethod
    def validate(
        cls, src: TensorInfo, dst: TensorInfo, *, axis: Axes, keepdims: bool = False
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        return cls._validate(lambda: _fold(_FOLDS, "mean", axis, keepdims), [src], dst)

    def configure(
        self, src: GCTensor, dst: GCTensor, *, axis: Axes, keepdims: bool = False
    ) -> None:
        """Choose the tensors. `dst` may be blank."""
        self._configure(_fold(_FOLDS, "mean", axis, keepdims), [src], dst)


class GCArgMinMaxLayer(Operator):
    """dst = `ops.argmax` of src, or with op="argmin" `ops.argmin`."""

    @classmethod
    def validate(
        cls, src: TensorInfo, dst: TensorInfo, *, axis: Axes, op: str = "argmax"
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        return cls._validate(lambda: _fold(_EXTREMES, op, axis, False), [src], dst)

    def configure(self, src: GCTensor, dst: GCTensor, *, axis: Axes, op: str = "argmax") -> None:
        """Choose the tensors. `dst` may be blank."""
        self._configure(_fold(_EXTREMES, op, axis, False), [src], dst)


class GCSoftmaxLayer(Operator):
    """dst = `ops.softmax` of src."""

    @classmethod
    def validate(
        cls, src: TensorInfo, dst: TensorInfo, *, beta: float = 1.0, axis: Axes = -1
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        return cls._validate(lambda: _softmax(axis, beta), [src], dst)

    def configure(
        self, src: GCTensor, dst: GCTensor, *, beta: float = 1.0, axis: Axes = -1
    ) -> None:
        """Choose the tensors. `dst` may be blank, or `src` itself."""
        self._configure(_softmax(axis, beta), [src], dst)


class GCMeanStdDevNormalizationLayer(Operator):
    """dst = `ops.layer_norm` of src, with no weight or bias."""

    @classmethod
    def validate(cls, src: TensorInfo, dst: TensorInfo, *, eps: float = 1e-8) -> Status:
        """Whether `configure` would accept such tensors and options."""
        return cls._validate(lambda: _layer_norm(eps), [src], dst)

    def configure(self, src: GCTensor, dst: GCTensor, *, eps: float = 1e-8) -> None:
        """Choose the tensors. `dst` may be blank, or `src` itself."""
        self._configure(_layer_norm(eps), [src], dst)


def _fold(
    kinds: dict[str, type[operations.Fold]], op: object, axis: Axes, keepdims: bool
) -> operations.Fold:
    if not isinstance(op, str) or op.lower() not in kinds:
        raise GCError(f"{op!r} is not a known reduction here; choose from {', '.join(kinds)}")
    return kinds[op.lower()](*fold_options(axis, keepdims))


def _softmax(axis: Axes, beta: float) -> operations.Softmax:
    factor = checked_beta(beta)
    return operations.Softmax(as_option(axis), None if factor == 1 else factor)


def _layer_norm(eps: float) -> operations.Norm:
    return operations.Norm(None, is_centred=True, has_weight=False, eps=checked_eps(eps))
