"""Re-layouts of the last two dimensions, for any element type. A vector counts as one row."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import dataclass

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, Status
from gcrun.core.sizes import ceil_div, round_up
from gcrun.core.tensor_info import TensorInfo, info_with
from gcrun.ops.codegen.planning import plan_copy
from gcrun.ops.elementwise.layers import OneInputOperator
from gcrun.ops.movement.rearranging import Pattern, has_whole_rows, matrix_shape, plan_rearrangement
from gcrun.ops.movement.views import Movement
from gcrun.ops.operator import Operation, Operator, Output, TensorLike, call
from gcrun.ops.plan import VECTOR_BYTES, Plan
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor


class _Rearrange(Operation):
    @abc.abstractmethod
    def _pattern(self, source: TensorInfo) -> Pattern: ...

    @abc.abstractmethod
    def _shape(self, source: TensorInfo, output: TensorInfo | None) -> tuple[int, int]:
        """The rows and columns of the result."""

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        (source,) = inputs
        shape = (*source.shape[:-2], *self._shape(source, output))
        if output is not None and matrix_shape(output) == shape:
            shape = output.shape
        return TensorInfo(shape, source.data_type, qinfo=source.qinfo)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        return plan_rearrangement(device, self._pattern(inputs[0]), inputs[0], output)

    def reads_view(self, index: int, info: TensorInfo) -> bool:
        return has_whole_rows(info)

    def writes_view(self, info: TensorInfo) -> bool:
        return has_whole_rows(info)


@dataclass(frozen=True)
class Interleave(_Rearrange):
    name: str = "interleave_blocked"
    int_by: int = 1
    block: int = 1
    transposed: bool = False
    crop: bool | None = False  # None: if the output has the cropped shape

    def _pattern(self, source: TensorInfo) -> Pattern:
        across, along = (self.int_by, 0, 1, 0), (0, self.block, 0, 1)
        to_row, to_column = (along, across) if self.transposed else (across, along)
        return Pattern(self.int_by, self.block, to_row, to_column)

    def _shape(self, source: TensorInfo, output: TensorInfo | None) -> tuple[int, int]:
        rows, columns = matrix_shape(source)[-2:]
        cropped = (ceil_div(rows, self.int_by), columns * self.int_by)
        if self.transposed:
            rows, columns = columns, rows
        lossless = (ceil_div(rows, self.int_by), round_up(columns, self.block) * self.int_by)
        if self.crop is not None or output is None:
            return cropped if self.crop else lossless
        for shape in (lossless, cropped):
            if shape == matrix_shape(output)[-2:]:
                return shape
        raise GCError(
            f"the output of {self.name} must end in {lossless}, which holds all of the input, or "
            f"in ACL's {cropped}, but it is {output.shape}"
        )


@dataclass(frozen=True)
class Transpose1xW(_Rearrange):
    name = "transpose1xw"

    def _pattern(self, source: TensorInfo) -> Pattern:
        width = VECTOR_BYTES // source.element_size
        return Pattern(1, width, to_row=(0, 1, 0, 0), to_column=(width, 0, 0, 1))

    def _shape(self, source: TensorInfo, output: TensorInfo | None) -> tuple[int, int]:
        rows, columns = matrix_shape(source)[-2:]
        width = VECTOR_BYTES // source.element_size
        return ceil_div(columns, width), rows * width


@dataclass(frozen=True)
class Transpose(Movement, Interleave):
    name: str = "transpose"
    transposed: bool = True

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        if has_whole_rows(inputs[0]) and has_whole_rows(output):
            return super().plan(device, inputs, output)
        spec, shape = inputs[0].internal, matrix_shape(inputs[0])
        swapped = spec.layout.broadcast_to(shape).permuted([*range(len(shape) - 2), -1, -2])
        return plan_copy(device, info_with(spec.with_layout(swapped)), output)


_INTERLEAVE_4X4 = Interleave("interleave4x4", int_by=4)
_TRANSPOSE = Transpose()


def _blocked(int_by: int, block: int, transposed: bool, crop: bool | None) -> Interleave:
    int_by, block = as_int(int_by, "int_by", 1), as_int(block, "block", 1)
    return Interleave(int_by=int_by, block=block, transposed=bool(transposed), crop=crop)


def interleave_blocked(
    x: TensorLike,
    int_by: int,
    block: int,
    *,
    transposed: bool = False,
    crop: bool = False,
    out: Output = None,
) -> GCTensor:
    """Each band of `int_by` x `block` tiles as one row: tile after tile, each row by row.

    The input, or its transpose, is first extended with zeros to whole tiles. With `crop` the
    result has ACL's shape, which can be too small for all of the input.
    """
    return call(_blocked(int_by, block, transposed, bool(crop)), [x], out)


def interleave4x4(x: TensorLike, *, out: Output = None) -> GCTensor:
    """Every four rows as one, column by column. Missing rows are zero."""
    return call(_INTERLEAVE_4X4, [x], out)


def transpose1xw(x: TensorLike, *, out: Output = None) -> GCTensor:
    """The transpose of a matrix whose elements are 16-byte pieces of rows, filled up with zeros."""
    return call(Transpose1xW(), [x], out)


def transpose(x: TensorLike, *, out: Output = None) -> GCTensor:
    """The last two dimensions swapped."""
    return call(_TRANSPOSE, [x], out)


class GCGEMMInterleaveBlocked(Operator):
    """As `ops.interleave_blocked`. `dst` has ACL's shape or the lossless one; blank, the latter."""

    @classmethod
    def validate(
        cls, src: TensorInfo, dst: TensorInfo, int_by: int, block: int, *, transposed: bool = False
    ) -> Status:
        """Whether `configure` would accept such tensors and options."""
        return cls._validate(lambda: _blocked(int_by, block, transposed, None), [src], dst)

    def configure(
        self, src: GCTensor, dst: GCTensor, int_by: int, block: int, *, transposed: bool = False
    ) -> None:
        """Choose the tensors and the tile."""
        self._configure(_blocked(int_by, block, transposed, None), [src], dst)


class GCGEMMInterleave4x4(OneInputOperator):
    """As `ops.interleave4x4`."""

    _kind = _INTERLEAVE_4X4


class GCGEMMTranspose1xW(OneInputOperator):
    """As `ops.transpose1xw`."""

    _kind = Transpose1xW()


class GCTranspose(OneInputOperator):
    """As `ops.transpose`."""

    _kind = _TRANSPOSE
