"""Tensors that gcrun makes for itself. The shader checks judge them by what they are for."""

from __future__ import annotations

import functools

from gcrun.core.tensor_info import TensorInfo
from gcrun.runtime.command_list import recording
from gcrun.runtime.device import Device
from gcrun.runtime.memory import Memory
from gcrun.runtime.tensor import GCTensor, empty
from gcrun.runtime.tensor_state import TensorState


@functools.lru_cache(maxsize=1024)
def _bytes_info(size: int) -> TensorInfo:
    return TensorInfo((size,), "u8")


class Bytes(GCTensor):
    """New memory, or the first bytes of `memory`."""

    def __init__(self, size: int, device: Device, memory: Memory | None = None) -> None:
        self.internal = TensorState(_bytes_info(size), device, memory is None)
        if memory is not None:
            self.internal.attach(memory)


class Upload(Bytes):
    """The copy on the device of arrays that were passed to one launch."""


class Scratch(Bytes):
    """An operator's intermediate result. Parts that reach no output may hold anything."""


def recorded_memory(size: int, device: Device) -> Memory | None:
    """If a list is being recorded, memory for what its next launches write from scratch."""
    commands = recording.get()
    return commands.buffers.take(size) if commands and commands.device is device else None


def result_tensor(info: TensorInfo, device: Device) -> GCTensor:
    """A tensor for work to fill. In a command list it may take the place of a dead one."""
    if recording.get() is None or not (memory := recorded_memory(info.total_size, device)):
        return empty(info, device)
    result = GCTensor.__new__(GCTensor)
    result.internal = TensorState(info, device, False)
    result.internal.attach(memory)
    return result
