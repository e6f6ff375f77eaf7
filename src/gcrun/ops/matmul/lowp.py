"""GEMMLowp: 8-bit products with offsets, exact in S32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gcrun.core.arguments import as_int
from gcrun.core.dtypes import Array, DataType, QuantizationInfo
from gcrun.core.errors import GCError, Status
from gcrun.core.options import FixedPointStage
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Variable, derived
from gcrun.ops.elementwise.base import checked_qinfo
from gcrun.ops.matmul import selection
from gcrun.ops.matmul.operands import check_addend, shapes_of
from gcrun.ops.matmul.operation import LARGEST_OFFSET, MatrixProduct, ProductOperator
from gcrun.ops.matmul.tilings import Kind
from gcrun.ops.matmul.variants import GemmVariant, as_variant
from gcrun.ops.operator import (
    Output,
    TensorLike,
    call_by_signature,
    device_of,
    info_of,
    result_info,
)
from gcrun.ops.plan import Epilogue, Plan
from gcrun.runtime import tunings
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor, tensor

_TYPES = (DataType.U8, DataType.S8, DataType.QASYMM8, DataType.QASYMM8_SIGNED)


@dataclass(frozen=True, kw_only=True)
class GemmLowp(MatrixProduct):
    """With a stage, its last input is the stage's table."""

    offsets: tuple[int | Variable | None, int | Variable | None]
    stage: FixedPointStage | None
    out_qinfo: QuantizationInfo | None

    @property
    def name(self) -> str:
        return "gemmlowp"

    def kind(self, a: TensorInfo) -> Kind:
        return Kind.I8

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        a, b, *addend = inputs[: 2 + self.has_addend]
        for letter, info in zip("AB", inputs, strict=False):
            if info.data_type not in _TYPES:
                raise GCError(
                    f"gemmlowp takes 8-bit tensors ({', '.join(map(str, _TYPES))}), "
                    f"but {letter} is {info.data_type}"
                )
        shapes = shapes_of(self.name, a, b, self.transposes)
        for bias in addend:
            if bias.data_type is not DataType.S32:
                raise GCError(f"gemmlowp's bias must be s32 (int32), not {bias.data_type}")
            check_addend(self.name, "the bias", bias, shapes.result)
        if self.stage is None:
            if self.out_qinfo:
                raise GCError("without an output_stage gemmlowp gives s32, which has no out_qinfo")
            return TensorInfo(shapes.result, DataType.S32)
        for what in ("multiplier", "shift"):
            values = getattr(self.stage, what)
            if isinstance(values, tuple) and len(values) not in (1, shapes.n):
                raise GCError(f"the output stage has {len(values)} {what}s for {shapes.n} columns")
        qinfo = self.out_qinfo or (None if output is None else output.qinfo)
        if qinfo is None and a.qinfo:
            qinfo = _implied_qinfo(a.qinfo, b.qinfo, self.stage)
        return TensorInfo(shapes.result, a.data_type, qinfo=qinfo)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        offsets = [
            given if given is not None else -info.qinfo.offset if info.qinfo else 0
            for given, info in zip(self.offsets, inputs, strict=False)
        ]
        epilogue = None
        if self.stage:
            constants = (("PER_COLUMN", inputs[-1].shape[0] > 1),)
            epilogue = Epilogue('#include "fixed_point.glsl"\n', constants=constants)
        return self.plan_product(device, offsets, inputs, output, epilogue)


def _implied_qinfo(
    a: QuantizationInfo, b: QuantizationInfo | None, stage: FixedPointStage
) -> QuantizationInfo:
    """The scale that makes the result stand for the real product; 1 if there is no single one."""
    factors = np.unique(
        np.ldexp(np.asarray(stage.multiplier, float), -31 - np.asarray(stage.shift))
    )
    real = a.scale * (b.scale if b else 1.0)
    scale = real / factors[0] if len(factors) == 1 and factors[0] > 0 else 1.0
    return QuantizationInfo(scale if 1e-38 < scale < 1e38 else 1.0, stage.offset)


def _table(operation: GemmLowp, inputs: Sequence[object]) -> list[Array]:
    """The rows that fixed_point.glsl reads, as the one further input; none without a stage."""
    stage = operation.stage
    if stage is None:
        return []
    kind = np.iinfo(result_info(operation, [info_of(value) for value in inputs]).dtype)
    low, high = (min(max(v, kind.min), kind.max) for v in stage.bounds or (kind.min, kind.max))
    columns = (stage.multiplier, stage.shift, stage.offset, high << 16 | low & 0xFFFF)
    return [np.stack(np.broadcast_arrays(*map(np.atleast_1d, columns)), axis=1).astype(np.int32)]


def _offsets(**given: int | None) -> dict[str, Any]:
    """Those that are given, checked."""
    return {
        name: derived(partial(as_int, what=name, low=-LARGEST_OFFSET, high=LARGEST_OFFSET), value)
        for name, value in given.items()
        if value is not None
    }


def _operation(
    has_bias: bool,
    stage: FixedPointStage | None,
    out_qinfo: QuantizationInfo | None,
    transpose_b: bool,
    constant_b: bool,
    variant: GemmVariant | str | None,
    tuning_generation: int,
    a_offset: int | Variable | None = None,
    b_offset: int | Variable | None = None,
) -> GemmLowp:
    if stage is not None and not isinstance(stage, FixedPointStage):
        raise GCError(f"output_stage must be a gcrun.FixedPointStage, not {stage!r}")
    return GemmLowp(
        has_addend=has_bias,
        offsets=(a_offset, b_offset),
        stage=stage,
        out_qinfo=checked_qinfo(out_qinfo),
        transposes=(False, bool(transpose_b)),
        constant_b=bool(constant_b),
        variant=as_variant(variant),
        tuning_generation=tuning_generation,
    )


def gemmlowp(
    a: TensorLike,
    b: TensorLike,
    *,
    a_offset: int | None = None,
    b_offset: int | None = None,
    bias: TensorLike | None = None,
    output_stage: FixedPointStage | None = None,
    out_qinfo: QuantizationInfo | None = None,
    transpose_b: bool = False,
    variant: GemmVariant | str | None = None,
    out: Output = None,
) -> GCTensor:
    """(a + a_offset) @ (b + b_offset) + bias, in S32 or, through the stage, in the type of `a`.

    An offset of None is minus the tensor's own zero point, or 0 if it has none.
    """
    options = (
        bias is not None,
        output_stage,
        out_qinfo,
        bool(transpose_b),
        False,
        variant,
        tunings.generation(),
    )
    numbers = _offsets(a_offset=a_offset, b_offset=b_offset)
    inputs = [a, b] if bias is None else [a, b, bias]
    if output_stage is not None:
        inputs += _table(_operation(*options), inputs)
    return call_by_signature(_operation, options, numbers, inputs, out)


class GCGEMMLowp(ProductOperator):
    """`ops.gemmlowp` as an operator. With `constant_b`, `prepare` or the first run copies B."""

    @staticmethod
    def variants(device: DeviceLike) -> list[str]:
        """The names of the variants that can be forced on `device`."""
        return selection.runnable(as_device(device), Kind.I8)

    @staticmethod
    def validate(
        a: TensorInfo,
        b: TensorInfo,
        bias: TensorInfo | None,
        dst: TensorInfo,
        *,
        a_offset: int | None = None,
        b_offset: int | None = None,
        output_stage: FixedPointStage | None = None,
        transpose_b: bool = False,
        constant_b: bool = False,
        variant: GemmVariant | str | None = None,
    ) -> Status:
        options = (output_stage, None, transpose_b, constant_b, variant, tunings.generation())
        inputs = [a, b] if bias is None else [a, b, bias]
        return GCGEMMLowp._validate(
            lambda: _operation(
                bias is not None, *options, **_offsets(a_offset=a_offset, b_offset=b_offset)
            ),
            inputs,
            dst,
        )

    def configure(
        self,
        a: GCTensor,
        b: GCTensor,
        bias: GCTensor | None,
        dst: GCTensor,
        *,
        a_offset: int | None = None,
        b_offset: int | None = None,
        output_stage: FixedPointStage | None = None,
        transpose_b: bool = False,
        constant_b: bool = False,
        variant: GemmVariant | str | None = None,
    ) -> None:
        options = (output_stage, None, transpose_b, constant_b, variant, tunings.generation())
        inputs = [a, b] if bias is None else [a, b, bias]
        operation = _operation(
            bias is not None, *options, **_offsets(a_offset=a_offset, b_offset=b_offset)
        )
        device = device_of("gemmlowp", inputs)
        inputs += [tensor(table, device=device) for table in _table(operation, inputs)]
        self._configure(operation, inputs, dst)
