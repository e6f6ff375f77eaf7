"""Refusing, by name, a shader or a launch that a device cannot take."""

from __future__ import annotations

import math
from collections.abc import Mapping

from gcrun.backends.info import DeviceInfo
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.shader.compiler import TARGETS, Shader
from gcrun.shader.evaluate import Number
from gcrun.shader.features import never_supported, required_features
from gcrun.shader.interface import Slot


def _within(info: DeviceInfo, what: str, needed: int, limit: str, axis: int | None = None) -> None:
    allowed = getattr(info.limits, limit)
    allowed = allowed if axis is None else allowed[axis]
    if needed > allowed:
        raise UnsupportedError(
            f"{what.replace('{:n}', str(needed))}, over the limit of {allowed} ({limit}) "
            f"on {info.name}"
        )


def check_features(shader: Shader, info: DeviceInfo) -> None:
    if foreign := never_supported(shader.module):
        raise UnsupportedError(f"{shader.name} uses {foreign}, which gcrun does not support")
    missing = [
        " or ".join(names)
        for names in required_features(shader.interface)
        if info.features.isdisjoint(names)
    ]
    if missing:
        raise UnsupportedError(
            f"{shader.name} needs {', '.join(missing)}, which {info.id} ({info.name}) lacks"
        )
    # A device that takes the source does not mind which SPIR-V described it.
    if shader.source is None and shader.module.version > TARGETS[info.spirv_target]:
        major, minor = shader.module.version
        raise UnsupportedError(
            f"{shader.name} is SPIR-V {major}.{minor}, too new for {info.id} ({info.name}); "
            f"compile it for {info.spirv_target}, or pass the GLSL"
        )


def check_program(
    shader: Shader, constants: Mapping[str, Number], subgroup_size: int | None, info: DeviceInfo
) -> None:
    check_features(shader, info)
    name, interface = shader.name, shader.interface
    size = interface.local_size(constants)
    if min(size) < 1:
        raise GCError(f"{name} has the local size {size}; each side must be at least 1")
    for axis, side in enumerate(size):
        what = f"{name} has a local size of {{:n}} in {'xyz'[axis]}"
        _within(info, what, side, "max_workgroup_size", axis)
    what = f"{name} has {{:n}} invocations in a workgroup"
    _within(info, what, math.prod(size), "max_workgroup_invocations")
    what = f"{name} uses {{:n}} bytes of shared memory"
    _within(info, what, interface.shared_bytes(constants), "max_shared_bytes")
    if interface.push:
        what = f"{name} has {{:n}} bytes of push constants"
        _within(info, what, interface.push.size, "max_push_bytes")
    for kind in ("storage", "uniform"):
        count = sum(slot.kind == kind for slot in interface.slots)
        _within(info, f"{name} has {{:n}} {kind} blocks", count, f"max_{kind}_bindings")
    if subgroup_size is not None and subgroup_size not in info.subgroup_sizes:
        offered = ", ".join(map(str, info.subgroup_sizes)) or "no choice"
        raise UnsupportedError(
            f"{name} asks for subgroups of {subgroup_size}, but {info.name} offers {offered}"
        )


def check_grid(shader: Shader, groups: tuple[int, int, int], info: DeviceInfo) -> None:
    for axis, count in enumerate(groups):
        if count > info.limits.max_workgroup_count[axis]:
            what = f"{shader.name} is launched on {{:n}} workgroups in {'xyz'[axis]}"
            _within(info, what, count, "max_workgroup_count", axis)


def check_binding(slot: Slot, size: int, info: DeviceInfo) -> None:
    limits = info.limits
    if size > (limits.max_storage_bytes if slot.kind == "storage" else limits.max_uniform_bytes):
        _within(info, f"{slot.name!r} binds {{:n}} bytes", size, f"max_{slot.kind}_bytes")
