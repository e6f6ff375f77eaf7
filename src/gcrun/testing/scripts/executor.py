"""Carrying out a script on a device."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from gcrun.backends.info import DeviceInfo
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.runtime.device import Device
from gcrun.runtime.kernel_state import KernelState, Specialization
from gcrun.runtime.requirements import check_features
from gcrun.shader.compiled import Shader
from gcrun.testing.scripts.buffers import ScriptBuffers
from gcrun.testing.scripts.model import (
    Compute,
    Copy,
    Expectation,
    Pipeline,
    Script,
    ShaderChoice,
    WriteSeries,
    WriteValues,
)
from gcrun.testing.scripts.shaders import build_shader

_CHUNK = 2**20  # elements of a series


class ScriptExecutor:
    def __init__(self, script: Script, device: Device) -> None:
        self._script = script
        self._device = device
        info = device.info
        for wanted in script.requirements:
            if not wanted.is_met(info):
                raise UnsupportedError(
                    f"{script.name}:{wanted.line}: it requires {wanted.text}, "
                    f"which {info.id} ({info.name}) lacks"
                )
        self._shaders: dict[ShaderChoice, Shader] = {}
        for pipeline in script.pipelines:
            if pipeline.choice not in self._shaders:
                self._shaders[pipeline.choice] = build_shader(script, pipeline.choice, info)
                check_features(self._shaders[pipeline.choice], info)
        self._kernels: dict[Pipeline, tuple[KernelState, Specialization]] = {}
        self._buffers = ScriptBuffers(script, device)
        self.read = self._buffers.read

    def run(self) -> Iterator[Expectation]:
        """Carry out the commands, stopping at each expectation. `read` gives a buffer's bytes."""
        buffers = self._buffers
        for command in self._script.steps():
            with self._script.at_line(command.line):
                match command:
                    case WriteValues(_, buffer, values):
                        for _, numbers, held in values.within(buffers.change(buffer)):
                            held[...] = numbers
                    case WriteSeries():
                        _write_series(command, buffers.change(command.buffer))
                    case Copy(_, source, target, size):
                        buffers.change(target)[:size] = buffers.read(source)[:size]
                    case Compute():
                        self._compute(command)
                    case _:
                        yield command

    def _compute(self, command: Compute) -> None:
        pipeline = command.pipeline
        if pipeline not in self._kernels:
            self._kernels[pipeline] = self._kernel(pipeline)
        kernel, variant = self._kernels[pipeline]
        push, block = b"", variant.interface.push
        if block and pipeline.push is not None:
            push = self.read(pipeline.push)[: block.size].tobytes()
        elif block and block.used:
            raise GCError("the shader uses push constants, but the pipeline binds none")
        contents = self._buffers.bind(kernel, variant.interface.slots, pipeline.bindings)
        kernel.run(command.groups, variant, contents, push)

    def _kernel(self, pipeline: Pipeline) -> tuple[KernelState, Specialization]:
        shader = self._shaders[pipeline.choice]
        constants = _constants(pipeline, shader)
        local_size = shader.interface.local_size(constants)
        size = _subgroup_size(pipeline, local_size, self._device.info)
        kernel = KernelState(shader, self._device, size)
        return kernel, kernel.variant(constants)


def _write_series(series: WriteSeries, data: Array) -> None:
    held = series.element.column(data, series.element.fields[0], series.length)
    start = series.start
    with np.errstate(all="ignore"):
        for at in range(0, len(held), _CHUNK):
            sums = np.full(min(_CHUNK, len(held) - at), series.step)
            sums[0] = start
            held[at : at + _CHUNK] = np.cumsum(sums, out=sums)
            start = sums[-1] + series.step


def _constants(pipeline: Pipeline, shader: Shader) -> dict[str, int | float]:
    """By name. As in Vulkan, a constant gets the bits, and an unknown id is ignored."""
    values = {}
    for name, constant in shader.interface.constants.items():
        if (given := pipeline.constants.get(constant.id)) is None:
            continue
        is_bool = constant.dtype.kind == "b"
        dtype = np.dtype(np.uint32) if is_bool else constant.dtype
        if given.itemsize != dtype.itemsize:
            raise GCError(
                f"constant {constant.id} ({name}) has {dtype.itemsize} bytes, not {given.itemsize}"
            )
        values[name] = given.view(dtype).astype(constant.dtype).item()
    return values


def _subgroup_size(pipeline: Pipeline, local_size: tuple[int, ...], info: DeviceInfo) -> int | None:
    """A kernel that names a size gets full subgroups, if that size divides its width."""
    wanted, sizes = pipeline.subgroup_size, info.subgroup_sizes
    if isinstance(wanted, int) or not (wanted or pipeline.full_subgroups):
        return wanted
    if not sizes:
        raise UnsupportedError(f"it needs subgroupSizeControl, which {info.id} ({info.name}) lacks")
    if wanted:
        return min(sizes) if wanted == "MIN" else max(sizes)
    # Only a kernel that names a size is held to a number of subgroups.
    fits = math.prod(local_size) <= info.subgroup_size * info.limits.max_workgroup_subgroups
    return info.subgroup_size if fits else None
