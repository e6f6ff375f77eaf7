"""The least that an API promises of a device, and holding a real one to it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gcrun.backends.gles.source import driver_source
from gcrun.backends.info import DeviceInfo, Limits
from gcrun.backends.vulkan.features import core_extensions
from gcrun.core.errors import CompileError, GCError, UnsupportedError, did_you_mean
from gcrun.runtime import choice
from gcrun.runtime.device import Device
from gcrun.shader.compiled import Shader
from gcrun.shader.compiler import TARGETS, compile_source
from gcrun.spirv.evaluate import Constants
from gcrun.spirv.slots import SlotKind
from gcrun.spirv.types import ArrayOf, Matrix, Struct, Type, Vector

_TARGET = "vulkan1.1"
_API_VERSIONS = {"vulkan": (1, 1), "gles": (3, 1)}
_VULKAN_SETS = 4
_GLES_BINDINGS = {SlotKind.UNIFORM: 36}  # and 4 for storage blocks, and for storage images
_GLES_UNIFORM_COMPONENTS = 1024
_GLES_UNIFORM_LOCATIONS = 1024
_VERSION = re.compile(r"^\s*#\s*version\s+(\d+)", re.M)
_EXTENSION = re.compile(r"^\s*#\s*extension\s+(\w+)\s*:\s*(?:require|enable|warn)", re.M)


class Profile(NamedTuple):
    limits: Limits
    features: frozenset[str]
    excesses: Callable[[Shader, Constants], Iterator[str]]  # what limits and features cannot say


def _beyond_vulkan(shader: Shader, constants: Constants) -> Iterator[str]:
    # GLSL may have been compiled for the real device before the profile applied.
    if shader.source and shader.module.version > TARGETS[_TARGET]:
        try:
            compile_source(shader.source, _TARGET)
        except CompileError as error:
            yield f"needs a SPIR-V newer than 1.3 ({error})"
    for slot in shader.interface.slots:
        if slot.set >= _VULKAN_SETS:
            yield f"has {slot.name!r} in set {slot.set}, where sets end at {_VULKAN_SETS - 1}"


def _beyond_gles(shader: Shader, constants: Constants) -> Iterator[str]:
    text, interface, bindings, params_binding = driver_source(shader, constants)
    if (version := _VERSION.findall(text)[0]) != "310":
        yield f"has #version {version} es, not 310 es"
    for name in _EXTENSION.findall(text):
        asks_first = rf"\b(ifdef|ifndef|defined)[\s(]+{name}\b"
        if not (shader.source and re.search(asks_first, shader.source.text)):
            yield f"uses the extension {name} with no #ifdef around it"
    blocks = [slot for slot in interface.slots if not slot.loose]
    for position, first in bindings.items():
        slot = interface.slots[position]
        if (last := first + slot.count - 1) >= (count := _GLES_BINDINGS.get(slot.kind, 4)):
            yield (
                f"has {slot.name!r} at binding {last}, where {slot.kind} bindings end at "
                f"{count - 1}"
            )
    uniform_blocks = sum(s.count for s in blocks if s.kind is SlotKind.UNIFORM) + (
        params_binding is not None
    )
    if uniform_blocks > (most := _MINIMUMS.max_uniform_bindings):
        yield f"has {uniform_blocks} uniform blocks with its PARAMS, more than {most}"
    loose = sum(_components(slot.blocks[0].type) for slot in interface.slots if slot.loose)
    if loose > _GLES_UNIFORM_COMPONENTS:
        yield f"has {loose} uniform components outside blocks, more than {_GLES_UNIFORM_COMPONENTS}"
    for location in re.findall(r"\blayout\s*\([^)]*\blocation\s*=\s*(\d+)", text):
        if int(location) >= _GLES_UNIFORM_LOCATIONS:
            yield f"has a uniform at location {location}, past {_GLES_UNIFORM_LOCATIONS - 1}"


def _components(kind: Type) -> int:
    """As GLES counts them against its limit."""
    if isinstance(kind, Struct):
        return sum(_components(member.type) for member in kind.members)
    if isinstance(kind, ArrayOf):
        return kind.size // kind.stride * _components(kind.element)
    if isinstance(kind, Matrix):
        return 4 * min(kind.columns, kind.rows)
    return kind.count if isinstance(kind, Vector) else 1


# For compute shaders, Vulkan 1.1 and GLES 3.1 promise the same limits.
_MINIMUMS = Limits(
    max_workgroup_count=(65535, 65535, 65535),
    max_workgroup_size=(128, 128, 64),
    max_workgroup_invocations=128,
    max_shared_bytes=16384,
    max_storage_bindings=4,
    max_storage_bytes=2**27,
    max_uniform_bindings=12,
    max_uniform_bytes=16384,
    max_push_bytes=128,
    max_buffer_bytes=2**30,
    binding_alignment=256,
)
_VULKAN_FEATURES = {"subgroupBasic", "robustBufferAccess", "multiview", *core_extensions(1)}
PROFILES = {
    "vulkan1.1": Profile(_MINIMUMS, frozenset(_VULKAN_FEATURES), _beyond_vulkan),
    "gles3.1": Profile(_MINIMUMS, frozenset(), _beyond_gles),
}
_SHORT_NAMES = {"vulkan": "vulkan1.1", "gles": "gles3.1"}


@dataclasses.dataclass(frozen=True, eq=False)
class _HeldInfo(DeviceInfo):
    held_to: str = ""
    real_id: str = ""

    @property
    def id(self) -> str:
        return self.real_id

    def check_profile(self, shader: Shader, constants: Constants) -> None:
        try:
            excesses = list(PROFILES[self.held_to].excesses(shader, constants))
        except UnsupportedError as error:
            raise UnsupportedError(f"{error} (on {self.name})") from None
        if excesses:
            raise UnsupportedError(
                f"{shader.name} needs more than {self.held_to} promises: it "
                + "; it ".join(excesses)
            )


def profile_name(name: object) -> str:
    lowered = str(name).strip().lower()
    full = _SHORT_NAMES.get(lowered, lowered)
    if full not in PROFILES:
        raise GCError(
            f"{name!r} is not a known profile; choose from {', '.join(PROFILES)}."
            + did_you_mean(lowered, PROFILES)
        )
    return full


@functools.lru_cache(maxsize=64)  # plans are cached by the identity of the result
def lessened(info: DeviceInfo, name: str) -> DeviceInfo:
    profile = PROFILES[name]
    limits: dict[str, Any] = {}
    for limit, least in dataclasses.asdict(profile.limits).items():
        real = getattr(info.limits, limit)
        worse = max if limit == "binding_alignment" else min
        limits[limit] = (
            tuple(map(min, real, least)) if isinstance(real, tuple) else worse(real, least)
        )
    features = info.features & profile.features
    fields = {field.name: getattr(info, field.name) for field in dataclasses.fields(DeviceInfo)}
    return dataclasses.replace(
        _HeldInfo(**fields, held_to=name, real_id=info.id),
        api_version=_API_VERSIONS.get(info.backend, info.api_version),
        name=f"{info.name} held to {name}",
        limits=Limits(**limits),
        features=features,
        spirv_target=min(info.spirv_target, _TARGET),
        subgroup_size=info.subgroup_size if "subgroupBasic" in features else 0,
        subgroup_sizes=(),
        matrix_tiles=(),
    )


@contextlib.contextmanager
def held_to(name: str) -> Iterator[None]:
    """Hold every device to a profile, those opened within the block too."""
    with contextlib.ExitStack() as stack:

        def hold(device: Device) -> None:
            stack.enter_context(
                device.internal.held_to(lessened(device.internal.driver.backend.info, name))
            )

        for device in choice.open_devices():
            hold(device)
        choice.on_open.append(hold)
        stack.callback(choice.on_open.remove, hold)
        yield
