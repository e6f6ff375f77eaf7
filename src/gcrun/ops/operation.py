"""What an operator computes, told from tensor infos alone."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from gcrun.core.dtypes import DataType
from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo, check_not_repeated, info_with
from gcrun.core.views import updates_whole_words
from gcrun.ops.plan import Plan
from gcrun.runtime.device import Device


class Operation(abc.ABC):
    """An operator with its options. Subclasses are frozen dataclasses: plans are cached by them."""

    takes_any_type: ClassVar[bool] = False  # even those that are for users' shaders only

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """What messages call it."""

    @abc.abstractmethod
    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        """The result's info, or a GCError. `output` is the caller's, to take choices from."""

    @abc.abstractmethod
    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        """The dispatches, for infos that `infer` accepted and an output that is not empty."""

    def may_overwrite(self, index: int) -> bool:
        """Whether input `index` may be the output too, given that their layouts are the same."""
        return False

    def shares_words(self, output: TensorInfo) -> bool:
        """Whether two invocations may write one word. Overwriting an input is then a race."""
        spec = output.internal
        return not (spec.is_dense or updates_whole_words(spec.layout, spec.dtype.itemsize))

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        """Whether `plan` takes this view as input `index`. If not, it gets a dense copy."""
        return False

    def writes_view(self, info: TensorInfo) -> bool:
        """Whether `plan` takes this view as the output. If not, a dense one is copied into it."""
        return False


def check_data_type(name: str, data_type: DataType) -> None:
    """Refuse the types that only users' own shaders take."""
    if data_type is DataType.STRUCT:
        raise GCError(f"{name} does not take structured tensors")
    if not data_type.internal.held_in:
        cure = np.dtype(f"{data_type.dtype.kind}4")
        raise GCError(
            f"{name} does not take {data_type.dtype}; pass {cure}, as with .astype(np.{cure})"
        )


def result_info(
    operation: Operation, inputs: Sequence[TensorInfo], output: TensorInfo | None = None
) -> TensorInfo:
    """The result's info, after checking the inputs and that `output`, unless blank, can hold it."""
    for info in (*inputs, *([] if output is None else [output])):
        if not isinstance(info, TensorInfo):
            raise GCError(f"{operation.name} needs a TensorInfo here, not {type(info).__name__}")
        if not operation.takes_any_type:
            check_data_type(operation.name, info.data_type)
    if any(info.is_blank for info in inputs):
        raise GCError(f"an input of {operation.name} is blank: it has no shape yet")
    if output is not None and output.is_blank:
        output = None
    result = operation.infer(inputs, output)
    if output is not None:
        check_matches(f"the output of {operation.name}", output, result)
        check_not_repeated(f"the output of {operation.name}", output)
    return info_with(result.internal.compact()) if result.internal.is_view else result


def check_matches(what: str, given: TensorInfo, wanted: TensorInfo) -> None:
    """Refuse `given` unless it differs from `wanted` in layout at most."""
    for field in ("shape", "data_type", "qinfo"):
        if getattr(given, field) != getattr(wanted, field):
            raise GCError(
                f"{what} must have {field.replace('_', ' ')} {getattr(wanted, field)}, "
                f"not {getattr(given, field)}"
            )
