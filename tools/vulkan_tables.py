"""Writes backends/vulkan/registry.json, Vulkan's features and extensions, from `vulkan-object`.

./run python tools/vulkan_tables.py
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vulkan_object import get_vulkan_object

TARGET = Path(__file__).parents[1] / "src/gcrun/backends/vulkan/registry.json"
PROPERTIES = (  # all of their members have 32 bits
    "SubgroupProperties",
    "SubgroupSizeControlProperties",
    "FloatControlsProperties",
    "ShaderIntegerDotProductProperties",
    "ShaderSMBuiltinsPropertiesNV",
    "ShaderCoreProperties2AMD",
)


def minor_version(name: str | None) -> int | None:
    match = re.fullmatch(r"VK_VERSION_1_(\d+)", name or "")
    return int(match[1]) if match else None


def structure(vk: Any, struct: Any) -> dict[str, Any]:
    """A `Structure` of features.py."""
    members = struct.members[2:]
    if struct.name == "VkPhysicalDeviceFeatures2":
        members = vk.structs["VkPhysicalDeviceFeatures"].members
    number = next(f.value for f in vk.enums["VkStructureType"].fields if f.name == struct.sType)
    row = {"type": number, "members": " ".join(member.name for member in members)}
    if struct.version:
        row["core"] = minor_version(struct.version.name)
    if extensions := sorted(e for e in struct.extensions if vk.extensions[e].device):
        row["extensions"] = extensions
    return row


def feature_structures(vk: Any) -> Iterator[dict[str, Any]]:
    yield structure(vk, vk.structs["VkPhysicalDeviceFeatures2"])
    for name, struct in sorted(vk.structs.items()):
        if "VkPhysicalDeviceFeatures2" in (struct.extends or ()):
            assert all(member.type == "VkBool32" for member in struct.members[2:]), name
            row = structure(vk, struct)
            if "core" in row and not re.fullmatch(r"VkPhysicalDeviceVulkan1\dFeatures", name):
                merged = vk.structs[f"VkPhysicalDeviceVulkan1{row['core']}Features"]
                assert {m.name for m in struct.members} <= {m.name for m in merged.members}, name
                row["merged"] = minor_version(merged.version.name)
            yield row


def property_structures(vk: Any) -> Iterator[dict[str, Any]]:
    for name in PROPERTIES:
        struct = vk.structs[f"VkPhysicalDevice{name}"]
        flags = " ".join(member.name for member in struct.members if member.type == "VkBool32")
        yield {**structure(vk, struct), "flags": flags}


def extensions(vk: Any) -> Iterator[dict[str, Any]]:
    """Each is an `Extension` of features.py."""
    for_shaders = {
        name
        for entry in vk.spirv
        for way in entry.enable
        for name in re.findall(r"\w+", f"{way.extension} {way.requires}")
    }
    of_devices = {name: each for name, each in vk.extensions.items() if each.device}
    for name, extension in sorted(of_devices.items()):
        needs = sorted(of_devices.keys() & re.findall(r"\w+", extension.depends or ""))
        core = minor_version(extension.promotedTo)
        row: dict[str, object] = {"core": core, "spirv": name in for_shaders, "needs": needs}
        if row := {key: value for key, value in row.items() if value}:
            yield {"name": name, **row}


def subgroup_operations(vk: Any) -> Iterator[tuple[str, int]]:
    for flag in vk.bitmasks["VkSubgroupFeatureFlagBits"].flags:
        words = flag.name.removeprefix("VK_SUBGROUP_FEATURE_").partition("_BIT")[0]
        yield "subgroup" + words.title().replace("_", ""), flag.value


def generate() -> str:
    """JSON with one row on each line."""
    vk = get_vulkan_object()
    parts = [f'"generated": "by tools/vulkan_tables.py from Vulkan {vk.headerVersionComplete}"']
    for table in (feature_structures, property_structures, extensions, subgroup_operations):
        rows = ",\n".join(map(json.dumps, table(vk)))
        parts.append(f'"{table.__name__}": [\n{rows}\n]')
    return "{\n" + ",\n".join(parts) + "\n}\n"


if __name__ == "__main__":
    TARGET.write_text(generate())
