"""A conformance case, and what the cases share."""

from __future__ import annotations

import functools
import warnings
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gcrun.core.dtypes import Array, QuantizationInfo, is_float
from gcrun.core.errors import GCWarning
from gcrun.core.tensor_info import TensorInfo
from gcrun.runtime.accessor import GCAccessor
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor, empty
from gcrun.testing.data.dataset import Dataset, mode_of
from gcrun.testing.data.dataset_files import load_dataset
from gcrun.testing.validation.layout import validate_border
from gcrun.testing.validation.report import ZEROS_WOULD_PASS


class CaseContext:
    """What a case works with: a device, random numbers, and tensors whose padding is watched."""

    _POISON = 85

    def __init__(self, device: Device, rng: np.random.Generator) -> None:
        self.device, self.rng = device, rng
        self._padded: list[GCTensor] = []

    def tensor(
        self, values: Array, qinfo: QuantizationInfo | None = None, *, padded: bool = False
    ) -> GCTensor:
        padding = self.rng.integers(1, 6, 4).tolist() if padded else 0
        info = TensorInfo(values.shape, values.dtype, qinfo=qinfo, padding=padding)
        result = empty(info, self.device)
        if padded:
            with GCAccessor(result, padding=True) as planes:
                planes[...] = self._poison(result)
            self._padded.append(result)
        result.write(values)
        return result

    def output(
        self, expected: Array, qinfo: QuantizationInfo | None = None, *, padded: bool = False
    ) -> GCTensor:
        """A tensor for a result, in which no element is right to begin with."""
        wrong = np.full_like(expected, np.nan) if is_float(expected.dtype) else ~expected
        return self.tensor(wrong, qinfo, padded=padded)

    def check_padding(self) -> None:
        for tensor in self._padded:
            validate_border(tensor, self._poison(tensor))

    def _poison(self, tensor: GCTensor) -> float:
        return np.nan if tensor.data_type.is_float else self._POISON


class Case(NamedTuple):
    """`name` is the family, a slash, and the rest."""

    name: str
    mode: str
    body: Callable[[CaseContext], None]

    def run(self, device: Device, seed: int) -> None:
        """Raise AssertionError for a wrong result. The data depend on the seed and name alone."""
        context = CaseContext(device, np.random.default_rng([seed, zlib.crc32(self.name.encode())]))
        with warnings.catch_warnings():  # a few of ACL's cases are that small, or that lenient
            warnings.filterwarnings("ignore", ZEROS_WOULD_PASS, GCWarning)
            self.body(context)
        context.check_padding()


def for_each(name: str, rows: Dataset, body: Callable[..., None]) -> Iterator[Case]:
    """A case for each distinct row, whose columns become the keyword arguments of `body`."""
    for label, row in {repr(row): row for row in rows}.items():
        yield Case(f"{name}/{label}", mode_of(row), functools.partial(body, **row))


def small_and_large(kind: str) -> Dataset:
    """ACL's small set of a kind, and its large one as nightly."""
    return load_dataset(f"Small{kind}") + load_dataset(f"Large{kind}").with_mode("nightly")
