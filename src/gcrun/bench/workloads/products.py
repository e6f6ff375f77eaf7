"""A GEMM to benchmark or tune: its inputs, its true answer, and one variant's run on it."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, NamedTuple

import numpy as np

from gcrun import reference
from gcrun.bench.timing.results import BenchResult
from gcrun.bench.timing.runs import Prepared
from gcrun.bench.workloads.shapes import GemmSpec
from gcrun.core.dtypes import Array, QuantizationInfo, as_data_type
from gcrun.core.errors import GCError, OutOfMemoryError
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.matmul import GCGEMM, GCGEMMLowp, GemmVariant
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor, empty, tensor
from gcrun.testing.data.fills import fill
from gcrun.testing.validation.gemm_bound import gemm_tolerance
from gcrun.testing.validation.tolerances import Tolerance, ULPTolerance
from gcrun.testing.validation.validator import validate

_DEEP = 512  # from this K on, the error bound could hide a lost term
_HOST_BYTES_PER_ELEMENT = 24  # the operands, their float64 copies and the bound


def check_host_memory(elements: int, what: str) -> None:
    """Refuse work whose reference would only end with the process being killed."""
    needed = elements * _HOST_BYTES_PER_ELEMENT
    there = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > there:
        raise OutOfMemoryError(
            f"validating {what} takes about {needed / 2**30:.0f} GiB of host memory, and there "
            f"are {there / 2**30:.0f} GiB; choose a smaller shape"
        )


def variant_names(device: Device, spec: GemmSpec) -> list[str]:
    if spec.is_8_bit:
        return GCGEMMLowp.variants(device)
    return GCGEMM.variants(device, spec.dtype, precision="split" if spec.split else "full")


class _Inputs(NamedTuple):
    operands: tuple[GCTensor, GCTensor, GCTensor | None]
    expected: Array
    tolerance: Tolerance | None


class GemmWorkload:
    """Random operands on a device; for a deep product also small integers, which sum exactly."""

    def __init__(self, device: Device, spec: GemmSpec) -> None:
        self._device, self._spec = device, spec
        m, n, k, alpha, beta = spec[:5]
        check_host_memory(spec.batch * (m * k + k * n + m * n), f"a {spec.shape} product")
        self._options: dict[str, Any] = {"transpose_b": spec.transpose_b}
        if not spec.is_8_bit:
            self._options |= {"transpose_a": spec.transpose_a, "alpha": alpha, "beta": beta}
        elif spec.transpose_a or (alpha, beta) != (1, 0):
            raise GCError(f"{spec.shape}: an 8-bit product has no transpose_a, alpha or beta")
        rng, batch = np.random.default_rng(0), (spec.batch,) * (spec.batch > 1)
        a = fill(batch + ((k, m) if spec.transpose_a else (m, k)), spec.dtype, seed=rng)
        b = fill(batch + ((n, k) if spec.transpose_b else (k, n)), spec.dtype, seed=rng)
        c = fill((*batch, m, n), spec.dtype, seed=rng) if beta else None
        self._out = TensorInfo((*batch, m, n), "s32" if spec.is_8_bit else spec.dtype)
        self._bytes = a.nbytes + b.nbytes + self._out.total_size * (2 if beta else 1)
        if spec.is_8_bit:
            self._inputs = [self._upload(a, b, None, None)]
            return
        units = spec.dtype != "f32" or spec.split
        bound = gemm_tolerance(a, b, c, matrix_units=units, **self._options)
        self._inputs = [self._upload(a, b, c, bound)]
        if k >= _DEEP:
            zeros = None if c is None else np.zeros_like(c)
            self._inputs.insert(0, self._upload(np.rint(a), np.rint(b), zeros, ULPTolerance(1)))

    def _upload(self, a: Array, b: Array, c: Array | None, tolerance: Tolerance | None) -> _Inputs:
        qinfo = QuantizationInfo(1 / 64) if as_data_type(self._spec.dtype).is_quantized else None
        left, right = (tensor(each, qinfo=qinfo, device=self._device) for each in (a, b))
        addend = None if c is None else tensor(c, device=self._device)
        if self._spec.is_8_bit:
            expected = reference.gemmlowp(a, b, **self._options)
        else:
            expected = reference.gemm(a, b, c, **self._options)
        return _Inputs((left, right, addend), expected, tolerance)

    def prepare(self, variant: GemmVariant | str | None, op: str = "") -> Prepared:
        """Validate a variant, or with None the one that GEMM chooses."""
        spec, out = self._spec, empty(self._out, self._device)
        operations = 2 * spec.batch * spec.m * spec.n * spec.k
        result = BenchResult(op, spec.dtype, spec.shape, operations, self._bytes, split=spec.split)
        options: dict[str, Any] = self._options | {
            "constant_b": spec.constant_b,
            "variant": variant,
        }
        options |= {"precision": "split"} if spec.split and not spec.is_8_bit else {}
        for (a, b, c), expected, tolerance in self._inputs:
            gemm = GCGEMMLowp() if spec.is_8_bit else GCGEMM()
            gemm.configure(a, b, c, out, **options)
            result = dataclasses.replace(result, variant=str(gemm.variant))
            out.write(~expected if spec.is_8_bit else np.full(out.shape, np.nan, out.dtype))
            gemm.run()
            try:
                validate(out, expected, tolerance)
            except AssertionError as error:
                return Prepared(dataclasses.replace(result, verdict="wrong", message=str(error)))
        with self._device.record() as commands:
            gemm.run()
        return Prepared(result, commands)
