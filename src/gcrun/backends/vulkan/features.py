"""Which of Vulkan's features and extensions a device offers, and which of them gcrun turns on.

The facts are in registry.json, which tools/vulkan_tables.py generates. The choices are here.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gcrun.backends.vulkan import _native


class Structure(NamedTuple):
    """A structure of features or properties. Versions are the minor numbers of Vulkan 1."""

    type: int
    members: str
    core: int | None = None
    extensions: Sequence[str] = ()
    merged: int | None = None  # from this version on, VkPhysicalDeviceVulkan1xFeatures replaces it
    flags: str = ""  # the properties that are true or false

    def exists(self, version: int, extensions: Collection[str]) -> bool:
        if _is_since(self.merged, version):
            return False
        return _is_since(self.core, version) or any(e in extensions for e in self.extensions)


class Extension(NamedTuple):
    name: str
    core: int | None = None
    spirv: bool = False  # a capability or an extension of SPIR-V depends on it
    needs: Sequence[str] = ()


_REGISTRY = json.loads(Path(__file__).with_name("registry.json").read_bytes())
_FEATURES = [Structure(**row) for row in _REGISTRY["feature_structures"]]
_PROPERTIES = [Structure(**row) for row in _REGISTRY["property_structures"]]
_EXTENSIONS = {row["name"]: Extension(**row) for row in _REGISTRY["extensions"]}

# gcrun turns on every extension that SPIR-V depends on, with its features, and these too.
_ALSO_WANTED = {
    "VK_EXT_4444_formats",
    "VK_EXT_pipeline_robustness",
    "VK_EXT_scalar_block_layout",
    "VK_EXT_subgroup_size_control",
    "VK_KHR_maintenance4",  # a local size from specialization constants
    "VK_KHR_maintenance9",  # bit operations on types of any width
    "VK_KHR_pipeline_executable_properties",
    "VK_KHR_portability_subset",
    "VK_KHR_sampler_mirror_clamp_to_edge",
    "VK_KHR_shader_subgroup_extended_types",
    "VK_KHR_spirv_1_4",
    "VK_KHR_uniform_buffer_standard_layout",
    "VK_KHR_zero_initialize_workgroup_memory",
}
# These serve other kinds of pipeline or descriptor, and slow the driver or exclude each other.
_UNWANTED_EXTENSIONS = re.compile(
    r"_ray_|acceleration|micromap|enqueue|data_graph|tensors|descriptor_heap|EXT_buffer_device"
    r"|fragment|mesh|shading|view|raster|depth|stencil|sample_mask|tile|culling|geometry"
    r"|transform_feedback|vertex"
)
_UNWANTED_FEATURES = re.compile(r"CaptureReplay|MultiDevice|descriptorBinding")
# Bounds checks would slow every shader on a GPU, and so falsify what users measure. A software
# driver keeps them: there a stray access would hit the memory of the process itself.
# The validation layer reports stray accesses only where they are off.
_ROBUSTNESS = re.compile(r"[rR]obust(Buffer|Image)Access")


def _is_since(first: int | None, version: int) -> bool:
    return first is not None and version >= first


def core_extensions(version: int) -> set[str]:
    """The extensions that have become part of Vulkan by a minor version."""
    return {each.name for each in _EXTENSIONS.values() if _is_since(each.core, version)}


def _members(extensions: Collection[str]) -> set[str]:
    chosen = (s for s in _FEATURES if any(name in extensions for name in s.extensions))
    return {name for structure in chosen for name in structure.members.split()}


def _with_needs(names: Iterable[str]) -> set[str]:
    names = set(names)
    needs = {need for name in names & _EXTENSIONS.keys() for need in _EXTENSIONS[name].needs}
    return names if needs <= names else _with_needs(names | needs)


class Features:
    """Of one physical device. `names` is what `DeviceInfo.features` holds."""

    def __init__(
        self,
        instance: _native.Instance,
        position: int,
        version: int,
        extensions: frozenset[str],
        robust: bool,
    ) -> None:
        structures = [s for s in _FEATURES if s.exists(version, extensions)]
        blank = [(s.type, [False] * len(s.members.split())) for s in structures]
        answers = [flags for _, flags in instance.features(position, blank)]

        wanted = _ALSO_WANTED | {
            name
            for name, each in _EXTENSIONS.items()
            if each.spirv and not _UNWANTED_EXTENSIONS.search(name)
        }
        core = core_extensions(version)
        self.enabled_extensions = sorted((_with_needs(wanted & extensions) & extensions) - core)
        self.usable_extensions = core.union(self.enabled_extensions)
        allowed = {
            name
            for name in (*_members(wanted), *_FEATURES[0].members.split())
            if not _UNWANTED_FEATURES.search(name) and (robust or not _ROBUSTNESS.search(name))
        } | {"samplerMirrorClampToEdge", "subgroupBroadcastDynamicId"}

        offered: set[str] = set()
        self.enabled: _native.FeatureFlags = []
        for structure, flags in zip(structures, answers, strict=True):
            members = dict(zip(structure.members.split(), flags, strict=True))
            if "VK_NV_cooperative_matrix" not in structure.extensions:  # it has the names of KHR's
                offered.update(name for name, flag in members.items() if flag)
            if structure.exists(version, self.enabled_extensions):
                on = [flag and name in allowed for name, flag in members.items()]
                self.enabled.append((structure.type, on))

        self.properties: dict[str, int] = {}
        for structure in _PROPERTIES:
            if structure.exists(version, extensions):
                names = structure.members.split()
                values = instance.properties(position, structure.type, len(names))
                self.properties.update(zip(names, values, strict=True))
                offered.update(name for name in structure.flags.split() if self.properties[name])
        operations = self.properties["supportedOperations"]
        offered.update(name for name, bit in _REGISTRY["subgroup_operations"] if operations & bit)

        # An extension in the core is still optional if all of its features are.
        for name in core - extensions:
            if not (own := _members([name])) or own & offered:
                offered.add(name)
        # Naming a bounds check that is off would promise results that shaders do not get.
        off = {name for name in offered - allowed if _ROBUSTNESS.search(name)}
        self.names = frozenset((offered | extensions) - off)
