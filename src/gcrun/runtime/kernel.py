"""A shader on a device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import Program
from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError
from gcrun.runtime import requirements
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Dispatch
from gcrun.shader import packing
from gcrun.shader.compiler import DEFAULT_TARGET, Folders, Shader, ShaderSource, compile_shader
from gcrun.shader.evaluate import Number
from gcrun.shader.interface import Interface

Groups = int | tuple[int, ...]


@dataclass
class _Variant:
    """The shader with its specialization constants fixed."""

    constants: Mapping[str, Number]
    interface: Interface
    program: Program
    checked_for: DeviceInfo


def as_groups(groups: Any) -> tuple[int, int, int]:
    sides = tuple(groups) if isinstance(groups, tuple | list) else (groups,)
    if not 1 <= len(sides) <= 3:
        raise GCError(f"workgroups are an int or (x, y, z), not {groups!r}")
    x, y, z = (as_int(side, "a number of workgroups", 0) for side in (*sides, 1, 1)[:3])
    return x, y, z


class Kernel:
    """A compute shader, from a path, GLSL text or SPIR-V bytes."""

    def __init__(
        self,
        source: ShaderSource,
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Folders = (),
        device: DeviceLike = None,
        subgroup_size: int | None = None,
    ) -> None:
        opened = as_device(device)
        shader = compile_shader(
            source,
            defines=defines,
            include_dirs=include_dirs,
            target=opened.info.spirv_target,
            es_target=min(DEFAULT_TARGET, opened.info.spirv_target),
        )
        self._bind(shader, opened, subgroup_size)

    @classmethod
    def _from_shader(
        cls, shader: Shader, device: Device, subgroup_size: int | None = None
    ) -> Kernel:
        kernel = cls.__new__(cls)
        kernel._bind(shader, device, subgroup_size)
        return kernel

    def _bind(self, shader: Shader, device: Device, subgroup_size: int | None) -> None:
        self._shader = shader
        self._device = device
        self._subgroup_size = subgroup_size
        self._variants: dict[bytes, _Variant] = {}

    def _variant(self, values: Mapping[str, object]) -> _Variant:
        """The program for the constants among `values`, checked against the device as it is now."""
        shader, info = self._shader, self._device.info
        constants: dict[str, Number] = {}
        for name, constant in shader.interface.constants.items():
            constants[name] = constant.default
            if name in values:
                value = packing.convert(values[name], constant.dtype, repr(name))
                if value.size != 1:
                    raise GCError(f"{name!r} is a specialization constant, so it takes one number")
                constants[name] = value.item()
        key = repr(list(constants.values())).encode()
        variant = self._variants.get(key)
        if variant is None or variant.checked_for is not info:
            requirements.check_program(shader, constants, self._subgroup_size, info)
        if variant is None:
            with self._device._driver as backend:
                program = backend.program(shader, constants, self._subgroup_size)
            interface = shader.interface.specialized(constants)
            variant = self._variants[key] = _Variant(constants, interface, program, info)
        variant.checked_for = info
        return variant

    def _dispatch(self, groups: Groups, values: Mapping[str, object]) -> Dispatch:
        """A launch less its buffers, from push and specialization constants by name.

        Other names are ignored, and a constant that is not named keeps its default.
        """
        grid = as_groups(groups)
        requirements.check_grid(self._shader, grid, self._device.info)
        variant = self._variant(values)
        push = b""
        if block := variant.interface.push:
            missing = [member.name for member in block.type.members if member.name not in values]
            if missing:
                raise GCError(f"{self._shader.name} needs a value for {', '.join(missing)}")
            push = packing.pack(block.type, values)
        return Dispatch(
            self._shader, variant.constants, self._subgroup_size, variant.program, grid, push
        )
