"""The least that an API promises of a device, and holding a real one to it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from gcrun.backends.info import DeviceInfo, Limits
from gcrun.core.errors import GCError, did_you_mean
from gcrun.runtime import choice
from gcrun.runtime.device import Device


class Profile(NamedTuple):
    limits: Limits
    features: frozenset[str]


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
PROFILES = {
    "vulkan1.1": Profile(_MINIMUMS, frozenset({"subgroupBasic"})),
    "gles3.1": Profile(_MINIMUMS, frozenset()),
}
_SHORT_NAMES = {"vulkan": "vulkan1.1", "gles": "gles3.1"}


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
    return dataclasses.replace(
        info,
        name=f"{info.name} held to {name}",
        limits=Limits(**limits),
        features=features,
        spirv_target=min(info.spirv_target, "vulkan1.1"),
        subgroup_size=info.subgroup_size if "subgroupBasic" in features else 0,
        subgroup_sizes=(),
        matrix_tiles=(),
    )


@contextlib.contextmanager
def held_to(name: str) -> Iterator[None]:
    """Hold every device to a profile, those opened within the block too."""
    with contextlib.ExitStack() as stack:

        def hold(device: Device) -> None:
            stack.enter_context(device._held_to(lessened(device._driver.backend.info, name)))

        for device in choice.open_devices():
            hold(device)
        choice.on_open.append(hold)
        stack.callback(choice.on_open.remove, hold)
        yield
