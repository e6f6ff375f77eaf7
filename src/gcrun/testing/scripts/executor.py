"""Carrying out a script on a device."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gcrun.backends.info import DeviceInfo, MatrixTile
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.runtime.contents import Contents
from gcrun.runtime.device import Device
from gcrun.runtime.kernel_state import KernelState
from gcrun.runtime.requirements import check_binding
from gcrun.runtime.tensor import GCTensor, tensor
from gcrun.spirv.slots import Slot, SlotKind
from gcrun.spirv.types import Scalar
from gcrun.testing.scripts.model import (
    PUSH,
    BufferName,
    Compute,
    Requirement,
    Script,
    ScriptProbe,
    WriteValues,
)
from gcrun.testing.scripts.shaders import build_shader, with_entry_point


def _meets(info: DeviceInfo, wanted: Requirement) -> bool:
    if wanted.vulkan is not None:
        return info.backend == "vulkan" and info.api_version >= wanted.vulkan
    if wanted.matrix is not None:
        return any(wanted.matrix.items() <= _in_words(tile).items() for tile in info.matrix_tiles)
    return wanted.feature in info.features


def _in_words(tile: MatrixTile) -> dict[str, str]:
    sizes = {"m": str(tile.m), "n": str(tile.n), "k": str(tile.k)}
    types = {"a": tile.a, "b": tile.b, "c": tile.result, "result": tile.result}
    names = {key: str(Scalar(kind.dtype)) for key, kind in types.items()}
    return sizes | names | {"scope": "subgroup", "saturating_accumulation": "false"}


class ScriptExecutor:
    """Each buffer is either on the host, as an array, or on the device."""

    def __init__(self, script: Script, device: Device) -> None:
        self._script = script
        self._device = device
        info = device.info
        for wanted in script.requirements:
            if not _meets(info, wanted):
                raise UnsupportedError(
                    f"{script.name}:{wanted.line}: it requires {wanted.text}, "
                    f"which {info.id} ({info.name}) lacks"
                )
        self._shader = build_shader(script, info.spirv_target) if script.shader else None
        self._kernels: dict[str | None, KernelState] = {}
        self._buffers: dict[BufferName, Array | GCTensor] = {
            buffer: np.zeros(size, np.uint8) for buffer, size in ({PUSH: 0} | script.sizes).items()
        }

    def run(self) -> Iterator[tuple[ScriptProbe, Array]]:
        """Carry out the commands, stopping at each probe with the bytes of its buffer."""
        for command in self._script.commands:
            with self._script.at_line(command.line):
                if isinstance(command, WriteValues):
                    grid, numbers, _ = command.values
                    grid.view(self._on_host(command.buffer), numbers.dtype)[...] = numbers
                elif isinstance(command, Compute):
                    self._compute(command)
                else:
                    yield command, self._on_host(command.buffer)

    def _on_host(self, buffer: BufferName) -> Array:
        held = self._buffers[buffer]
        array = self._buffers[buffer] = held.numpy() if isinstance(held, GCTensor) else held
        return array

    def _compute(self, command: Compute) -> None:
        assert self._shader is not None
        if command.entry_point not in self._kernels:
            shader = with_entry_point(self._shader, command.entry_point)
            kernel = KernelState(shader, self._device, self._script.subgroup_size)
            self._kernels[command.entry_point] = kernel
        kernel = self._kernels[command.entry_point]
        variant = kernel.variant({})
        contents = [self._contents(kernel, slot) for slot in variant.interface.slots]
        kernel.run(command.groups, variant, contents, self._on_host(PUSH).tobytes())

    def _contents(self, kernel: KernelState, slot: Slot) -> Contents:
        if not slot.used:
            return kernel.stand_in(slot)
        if slot.loose:
            raise UnsupportedError("a script cannot set OpenGL's uniforms; put them in a block")
        buffer = BufferName(
            "ssbo" if slot.kind is SlotKind.STORAGE else "ubo", slot.set, slot.binding
        )
        if buffer not in self._buffers:
            raise GCError(
                f"the shader uses {buffer} ({slot.name}), but no command gives it a size or data"
            )
        held = self._buffers[buffer]
        if isinstance(held, GCTensor):
            return held
        check_binding(slot, held.size, self._device.info)
        lacking = max(block.size for block in slot.blocks) - held.size
        padded = np.pad(held, (0, lacking)) if lacking > 0 else held
        if slot.kind is SlotKind.UNIFORM:
            return padded.tobytes()
        uploaded = self._buffers[buffer] = tensor(padded, device=self._device)
        return uploaded
