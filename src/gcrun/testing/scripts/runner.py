"""Carrying out a script on a device."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gcrun.backends.info import DeviceInfo
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.contents import Contents
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import Kernel
from gcrun.runtime.requirements import check_binding
from gcrun.runtime.tensor import GCTensor, tensor
from gcrun.shader.compiler import Shader
from gcrun.shader.interface import Slot
from gcrun.shader.text import decode, read_limited
from gcrun.testing.scripts.commands import PUSH, Buffer, Compute, Probe, Write
from gcrun.testing.scripts.parser import Script, at_line, parse
from gcrun.testing.scripts.shaders import build_shader, with_entry_point
from gcrun.testing.scripts.values import integer

_COMPARE = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "~=": operator.eq,
}
_SHOWN_PROBES = 20


def run_script(
    path: str | os.PathLike[str],
    device: DeviceLike = None,
    *,
    replace: Mapping[str, object] | None = None,
) -> int:
    """Run a script, with each token of `replace` substituted, and return its number of probes.

    Raises AssertionError if a probe fails, UnsupportedError if the script needs graphics or
    something that the device lacks, and GCError if it is malformed.
    """
    __tracebackhide__ = True
    name = str(path)
    text = decode(read_limited(Path(path)), name)
    for token, replacement in (replace or {}).items():
        text = text.replace(token, str(replacement))
    script = parse(text, name)
    failures = _Run(script, Path(path), as_device(device)).failures()
    if len(failures) > _SHOWN_PROBES:
        failures[_SHOWN_PROBES:] = [f"and {len(failures) - _SHOWN_PROBES} more probes"]
    if failures:
        raise AssertionError("\n".join(failures))
    return sum(isinstance(command, Probe) for command in script.commands)


def _require(words: list[str], info: DeviceInfo) -> int | None:
    """Refuse a device that does not meet a line of [require]. Returns a subgroup size it sets."""
    match words:
        case ["framebuffer" | "depthstencil" | "fbsize" | "fence_timeout", _, *_]:
            return None
        case ["subgroup_size", size]:
            return integer(size, "a subgroup size", 1, 1024)
        case ["vulkan", version] if re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){1,2}", version):
            wanted = tuple(map(int, version.split(".")[:2]))
            met = info.backend == "vulkan" and info.api_version >= wanted
        case [feature] if re.fullmatch(r"(\w+\.)?\w+", feature):
            met = feature.rpartition(".")[2] in info.features
        case _:
            raise GCError(f"{' '.join(words)[:80]!r} is not a feature, an extension or a version")
    if not met:
        raise UnsupportedError(
            f"it requires {' '.join(words)}, which {info.id} ({info.name}) lacks"
        )
    return None


class _Run:
    """Each buffer is either on the host, as an array, or on the device."""

    def __init__(self, script: Script, path: Path, device: Device) -> None:
        self._script = script
        self._device = device
        self._subgroup_size: int | None = None
        for line, words in script.requirements:
            with at_line(script.name, line):
                self._subgroup_size = _require(words, device.info) or self._subgroup_size
        target = device.info.spirv_target
        self._shader: Shader | None = build_shader(script, path, target) if script.shaders else None
        self._kernels: dict[str | None, Kernel] = {}
        self._buffers: dict[Buffer, Array | GCTensor] = {
            buffer: np.zeros(size, np.uint8) for buffer, size in ({PUSH: 0} | script.sizes).items()
        }

    def failures(self) -> list[str]:
        found = []
        for command in self._script.commands:
            with at_line(self._script.name, command.line):
                if isinstance(command, Write):
                    grid, numbers, _ = command.values
                    grid.view(self._on_host(command.buffer), numbers.dtype)[...] = numbers
                elif isinstance(command, Compute):
                    self._compute(command)
                elif failure := _probe(command, self._on_host(command.buffer)):
                    found.append(f"{self._script.name}:{command.line}: {failure}")
        return found

    def _on_host(self, buffer: Buffer) -> Array:
        held = self._buffers[buffer]
        array = self._buffers[buffer] = held.numpy() if isinstance(held, GCTensor) else held
        return array

    def _compute(self, command: Compute) -> None:
        assert self._shader is not None
        if command.entry_point not in self._kernels:
            shader = with_entry_point(self._shader, command.entry_point)
            kernel = Kernel._from_shader(shader, self._device, self._subgroup_size)
            self._kernels[command.entry_point] = kernel
        kernel = self._kernels[command.entry_point]
        variant = kernel._variant({})
        contents = [self._contents(kernel, slot) for slot in variant.interface.slots]
        kernel._run(command.groups, variant, contents, self._on_host(PUSH).tobytes())

    def _contents(self, kernel: Kernel, slot: Slot) -> Contents:
        if not slot.used:
            return kernel._stand_in(slot)
        if slot.loose:
            raise GCError("a script cannot set uniforms outside a block; put them in one")
        buffer = Buffer("ssbo" if slot.kind == "storage" else "ubo", slot.set, slot.binding)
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
        if slot.kind == "uniform":
            return padded.tobytes()
        uploaded = self._buffers[buffer] = tensor(padded, device=self._device)
        return uploaded


def _probe(probe: Probe, data: Array) -> str | None:
    """What is wrong, if anything."""
    grid, expected, _ = probe.values
    observed = grid.view(data, expected.dtype)
    with np.errstate(all="ignore"):
        passed = _COMPARE[probe.comparison](observed, expected)
        if probe.comparison == "~=" and expected.dtype.kind == "f":
            components = expected.shape[-1] if expected.ndim > 1 else 1
            amounts, percent = (np.array(each[:components]) for each in probe.allowance)
            wanted = expected.astype(np.float64)
            allowed = np.where(percent, amounts / 100 * np.abs(wanted), amounts)
            passed |= (np.abs(observed - wanted) <= allowed) & np.isfinite(wanted)
    if passed.all():
        return None
    first = tuple(np.argwhere(~passed)[0])
    byte = grid.offset + int(np.dot(first, grid.strides))
    return (
        f"{probe.buffer} holds {observed[first]!s} at byte {byte}, which is not {probe.comparison} "
        f"{expected[first]!s} ({np.count_nonzero(~passed)} of {passed.size} values fail)"
    )
