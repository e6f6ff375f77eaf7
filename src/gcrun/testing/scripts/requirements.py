"""What a script requires of a device, and whether a device has it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gcrun.backends.info import DeviceInfo, MatrixTile
from gcrun.spirv.types import Scalar

# Extensions of the instance that are part of Vulkan 1.1. No shader depends on them.
_ALWAYS_THERE = (
    "VK_KHR_device_group_creation",
    "VK_KHR_external_fence_capabilities",
    "VK_KHR_external_memory_capabilities",
    "VK_KHR_external_semaphore_capabilities",
    "VK_KHR_get_physical_device_properties2",
)


class Requirement(NamedTuple):
    """`text` is how the script put it."""

    line: int
    text: str
    feature: str | None = None
    vulkan: tuple[int, int] | None = None
    matrix: Mapping[str, str] | None = None  # sizes and GLSL types of a cooperative matrix product

    def is_met(self, info: DeviceInfo) -> bool:
        if self.vulkan is not None:
            return info.backend != "gles" and info.api_version >= self.vulkan
        if self.matrix is not None:
            return any(self.matrix.items() <= _in_words(t).items() for t in info.matrix_tiles)
        return self.feature in info.features or self.feature in _ALWAYS_THERE


def feature_requirement(line: int, text: str) -> Requirement:
    """Amber puts the name of a structure before that of a feature or a property."""
    structure, _, name = text.rpartition(".")
    if structure == "SubgroupSupportedOperations":
        name = f"subgroup{name[:1].upper()}{name[1:]}"
    elif structure == "SubgroupSupportedStages":
        name = "subgroupBasic"
    return Requirement(line, text[:200], name)


def _in_words(tile: MatrixTile) -> dict[str, str]:
    sizes = {"m": str(tile.m), "n": str(tile.n), "k": str(tile.k)}
    types = {"a": tile.a, "b": tile.b, "c": tile.result, "result": tile.result}
    names = {key: str(Scalar(kind.dtype)) for key, kind in types.items()}
    return sizes | names | {"scope": "subgroup", "saturating_accumulation": "false"}
