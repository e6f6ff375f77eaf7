"""Tensors that gcrun makes for itself. The shader checks judge them by what they are for."""

from __future__ import annotations

import functools

from gcrun.core.tensor_info import TensorInfo
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor
from gcrun.runtime.tensor_state import TensorState


@functools.lru_cache(maxsize=1024)
def _bytes_info(size: int) -> TensorInfo:
    return TensorInfo((size,), "u8")


class _Bytes(GCTensor):
    def __init__(self, size: int, device: Device) -> None:
        self.internal = TensorState(_bytes_info(size), device, allocated=True)


class Upload(_Bytes):
    """The copy on the device of arrays that were passed to one launch."""


class Scratch(_Bytes):
    """An operator's intermediate result. Parts that reach no output may hold anything."""
