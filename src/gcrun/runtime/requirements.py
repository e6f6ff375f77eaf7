"""Refusing, by name, a shader or a launch that a device cannot take."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import Grid, GridSize
from gcrun.core.errors import UnsupportedError
from gcrun.core.sizes import ceil_div
from gcrun.runtime.matrix_rules import check_matrices
from gcrun.shader.compiled import Shader
from gcrun.shader.compiler import TARGETS
from gcrun.spirv.evaluate import Constants
from gcrun.spirv.features import never_supported, required_extensions, required_features
from gcrun.spirv.interface import LAYOUT_ADVICE, Interface
from gcrun.spirv.sizes import check_for_software, moves
from gcrun.spirv.slots import LOOSE_BLOCK, Slot, SlotKind

_DESCRIPTOR_LIMITS = {
    "max_storage_bindings": ("storage blocks", SlotKind.STORAGE),
    "max_uniform_bindings": ("uniform blocks", SlotKind.UNIFORM),
    "max_samplers": ("samplers", SlotKind.SAMPLER, SlotKind.COMBINED_IMAGE),
    "max_storage_images": ("storage images", SlotKind.STORAGE_IMAGE, SlotKind.STORAGE_TEXELS),
    "max_sampled_images": (
        "sampled images",
        *(SlotKind.COMBINED_IMAGE, SlotKind.SAMPLED_IMAGE, SlotKind.UNIFORM_TEXELS),
    ),
}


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

    def lacking(needs: list[tuple[str, ...]]) -> list[str]:
        return [" or ".join(names) for names in needs if info.features.isdisjoint(names)]

    missing = lacking(required_features(shader.interface))
    missing = missing or lacking(required_extensions(shader.module))
    if missing:
        raise UnsupportedError(
            f"{shader.name} needs {', '.join(missing)}, which {info.id} ({info.name}) lacks"
            + (f"; {why}" if (why := info.refusal(shader)) else "")
        )
    # A device that takes the source does not mind which SPIR-V described it.
    if shader.source is None and shader.module.version > TARGETS[info.spirv_target]:
        major, minor = shader.module.version
        raise UnsupportedError(
            f"{shader.name} is SPIR-V {major}.{minor}, too new for {info.id} ({info.name}); "
            f"compile it for {info.spirv_target}, or pass the GLSL"
        )


def check_program(
    shader: Shader, constants: Constants, subgroup_size: int | None, info: DeviceInfo
) -> None:
    check_features(shader, info)
    name, interface = shader.name, shader.interface.specialized(constants)
    size, values = interface.local_size(constants), interface.evaluator(constants)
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
    check_counts(shader, [slot.least for slot in interface.slots], info)
    for slot in interface.slots:
        if slot.is_bound and not slot.handle:
            bound = [block for block in slot.blocks if block.used] or slot.blocks
            check_binding(slot, max(block.size for block in bound), info)
    if subgroup_size is not None:
        _check_subgroups(name, math.prod(size), subgroup_size, info)
    with shader.module.reading():
        check_matrices(shader.module, values, size[0], subgroup_size or info.subgroup_size, info)
        if not info.is_gpu:
            check_for_software(shader.module, values)
    info.check_profile(shader, constants)
    if info.backend == "gles":
        _check_nothing_moves(shader.interface, interface, constants)
    elif shader.is_from_user:
        shader.validate(constants)


def check_counts(shader: Shader, counts: Sequence[int], info: DeviceInfo) -> None:
    """`counts` are the descriptors of each slot."""
    for limit, (what, *kinds) in _DESCRIPTOR_LIMITS.items():
        pairs = zip(shader.interface.slots, counts, strict=True)
        total = sum(count for slot, count in pairs if slot.kind in kinds)
        _within(info, f"{shader.name} has {{:n}} {what}", total, limit)


def _check_subgroups(name: str, invocations: int, size: int, info: DeviceInfo) -> None:
    if size not in info.subgroup_sizes:
        offered = ", ".join(map(str, info.subgroup_sizes)) or "no choice"
        raise UnsupportedError(
            f"{name} asks for subgroups of {size}, but {info.name} offers {offered}"
        )
    if info.limits.max_workgroup_subgroups:
        what = f"{name} has {{:n}} subgroups of {size} in a workgroup"
        _within(info, what, ceil_div(invocations, size), "max_workgroup_subgroups")


def _check_nothing_moves(compiled: Interface, specialized: Interface, constants: Constants) -> None:
    """A GLES driver gets the constants in the source, and lays each block out for them."""
    for block, before in zip(specialized.blocks, compiled.blocks, strict=True):
        why = next(moves(block.type, before.type, block.name), None)
        if why and block.used and block.name != LOOSE_BLOCK:  # whose members are set one by one
            raise compiled.evaluator(constants).refusal(
                f"{why} on GLES. {LAYOUT_ADVICE}", compiled.type_id(block.variable)
            )


def check_grid(shader: Shader, groups: Grid, info: DeviceInfo) -> None:
    for axis, count in enumerate(groups if isinstance(groups, GridSize) else ()):
        if count > info.limits.max_workgroup_count[axis]:
            what = f"{shader.name} is launched on {{:n}} workgroups in {'xyz'[axis]}"
            _within(info, what, count, "max_workgroup_count", axis)


def check_binding(slot: Slot, size: int, info: DeviceInfo) -> None:
    is_storage = slot.kind is SlotKind.STORAGE
    if size > (info.limits.max_storage_bytes if is_storage else info.limits.max_uniform_bytes):
        _within(info, f"{slot.name!r} binds {{:n}} bytes", size, f"max_{slot.kind}_bytes")


def has_free_binding(shader: Shader, info: DeviceInfo) -> bool:
    """Whether a record buffer can be added to the shader's own."""
    return shader.interface.count(SlotKind.STORAGE) < info.limits.max_storage_bindings
