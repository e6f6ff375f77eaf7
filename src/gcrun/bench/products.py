"""A GEMM to benchmark or tune: its inputs, its true answer, and a trial of one variant on it."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun import reference
from gcrun.bench.results import Result
from gcrun.bench.timing import measure
from gcrun.core.arguments import as_float32, as_int
from gcrun.core.dtypes import Array, DataType, DataTypeLike, as_data_type
from gcrun.core.errors import GCError, OutOfMemoryError
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.matmul import GCGEMM
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor, empty, tensor
from gcrun.testing.dataset import Row
from gcrun.testing.dataset_files import load_dataset
from gcrun.testing.fills import fill
from gcrun.testing.gemm_bound import gemm_tolerance
from gcrun.testing.tolerances import Tolerance, ULPTolerance
from gcrun.testing.validator import validate

_DEEP = 512  # from this K on, the error bound could hide a lost term
_HOST_BYTES_PER_ELEMENT = 24  # the operands, their float64 copies and the bound


class GemmShape(NamedTuple):
    m: int
    n: int
    k: int
    alpha: float = 1.0
    beta: float = 0.0

    def __str__(self) -> str:
        scalars = "" if self[3:] == (1, 0) else f":alpha={self.alpha:g}:beta={self.beta:g}"
        return f"{self.m}x{self.n}x{self.k}{scalars}"


def parse_extents(text: str) -> tuple[int, ...]:
    parts = re.split(r"\s*[x\u00d7,]\s*", text.strip().lower())
    if not all(part.isdecimal() and int(part) for part in parts):
        raise GCError(f"{text!r} is not a shape; write sizes above 0, as in 784x128x864")
    return tuple(map(int, parts))


def gemm_shape(value: str | Sequence[int]) -> GemmShape:
    extents = parse_extents(value) if isinstance(value, str) else value
    if isinstance(value, Row):
        extents = [value[name] for name in "mnk" if name in value.keys()]  # noqa: SIM118
    if np.shape(extents) != (3,):
        raise GCError(f"a GEMM's shape is MxNxK, such as 784x128x864, not {value!r}")
    m, n, k = map(_extent, extents)
    return GemmShape(m, n, k)


def _extent(value: Any) -> int:
    whole = isinstance(value, float) and value.is_integer()
    return as_int(int(value) if whole else value, "a size", 1)


def _scalar(value: Any) -> float:
    if not np.isfinite(as_float32(value, "it")):
        raise GCError(f"it must be finite, not {value}")
    return float(value)


def gemm_shapes(shapes: Iterable[str], datasets: Iterable[str]) -> list[GemmShape]:
    """The distinct shapes among `shapes` and the rows of `datasets`, in order."""
    columns = {"m": _extent, "n": _extent, "k": _extent, "alpha": _scalar, "beta": _scalar}
    found = [gemm_shape(shape) for shape in shapes]
    for name in datasets:
        rows = load_dataset(name, columns=columns, defaults=GemmShape._field_defaults)
        found += [GemmShape(*row) for row in rows if row._mode != "disabled"]
    return list(dict.fromkeys(found))


def gemm_type(value: DataTypeLike) -> str:
    kind = as_data_type(value)
    if kind not in (DataType.F32, DataType.F16):
        raise GCError(f"GEMM takes f32 or f16, not {kind}")
    return str(kind)


def check_host_memory(elements: int, what: str) -> None:
    """Refuse work whose reference would only end with the process being killed."""
    needed = elements * _HOST_BYTES_PER_ELEMENT
    there = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > there:
        raise OutOfMemoryError(
            f"validating {what} takes about {needed / 2**30:.0f} GiB of host memory, and there "
            f"are {there / 2**30:.0f} GiB; choose a smaller shape"
        )


class _Inputs(NamedTuple):
    operands: tuple[GCTensor, GCTensor, GCTensor | None]
    expected: Array
    tolerance: Tolerance


class Product:
    """Random operands on a device. `options` go to `GCGEMM.configure`."""

    def __init__(self, device: Device, shape: GemmShape, data_type: str, **options: Any) -> None:
        self.device, self.shape, self.data_type, self.options = device, shape, data_type, options
        self._load()

    def _upload(self, a: Array, b: Array, c: Array | None, tolerance: Tolerance) -> _Inputs:
        left, right = tensor(a, device=self.device), tensor(b, device=self.device)
        addend = None if c is None else tensor(c, device=self.device)
        expected = reference.gemm(a, b, c, alpha=self.shape.alpha, beta=self.shape.beta)
        return _Inputs((left, right, addend), expected, tolerance)

    def _load(self) -> None:
        """Make random inputs, and for a deep product also small integers, which sum exactly."""
        m, n, k, alpha, beta = self.shape
        check_host_memory(m * k + k * n + m * n, f"a {self.shape} product")
        rng = np.random.default_rng(0)
        a, b = (fill(shape, self.data_type, seed=rng) for shape in ((m, k), (k, n)))
        c = fill((m, n), self.data_type, seed=rng) if beta else None
        units = self.data_type == "f16" or self.options.get("precision", "").lower() == "split"
        bound = gemm_tolerance(a, b, c, alpha=alpha, beta=beta, matrix_units=units)
        self._inputs = [self._upload(a, b, c, bound)]
        if k >= _DEEP:
            zeros = None if c is None else np.zeros_like(c)
            self._inputs.insert(0, self._upload(np.rint(a), np.rint(b), zeros, ULPTolerance(1)))

    def _configured(self, inputs: _Inputs, out: GCTensor, variant: Any) -> GCGEMM:
        gemm, (a, b, c) = GCGEMM(), inputs.operands
        options = {"alpha": self.shape.alpha, "beta": self.shape.beta, **self.options}
        gemm.configure(a, b, c, out, variant=variant, **options)
        return gemm

    def run(self, variant: Any, seconds: float) -> Result:
        """Validate a variant, or with None the one that GEMM chooses, and only then time it."""
        m, n, k, _, beta = self.shape
        out = empty(TensorInfo((m, n), self.data_type), self.device)
        moved = out.info.element_size * (m * k + k * n + m * n * (2 if beta else 1))
        result = Result("gemm", self.data_type, str(self.shape), 2 * m * n * k, moved)
        for inputs in self._inputs:
            gemm = self._configured(inputs, out, variant)
            result = dataclasses.replace(result, variant=str(gemm.variant))
            out.write(np.full(out.shape, np.nan, out.dtype))
            gemm.run()
            try:
                validate(out, inputs.expected, inputs.tolerance)
            except AssertionError as error:
                return dataclasses.replace(result, verdict="wrong", message=str(error))
        timing = measure(gemm.run, device=self.device, seconds=seconds)
        return dataclasses.replace(result, timing=timing)
