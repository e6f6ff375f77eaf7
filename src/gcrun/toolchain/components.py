"""The table of tools: their versions, and which files of their conda-forge packages are kept."""

from __future__ import annotations

import re
from typing import NamedTuple


def release(version: str) -> tuple[int, ...]:
    """A version as numbers, for comparing."""
    return tuple(int(part) for part in re.findall(r"\d+", version))


class Component(NamedTuple):
    package: str  # on conda-forge
    versions: tuple[str, str]  # what is fetched: from the first, and below the second
    title: str
    binaries: tuple[str, ...]  # kept with every library that they need
    tag: str  # stands for "lib" in the names of those libraries
    system_packages: str  # Debian's and Ubuntu's names
    manifest: str = ""  # pattern of the JSON file by which a loader finds binaries[0]
    oldest_system: str = "0"  # an older copy on the system gives way to a fetched one
    data: tuple[str, ...] = ()  # files that are kept as they are


GLSLANG = Component(
    package="glslang",
    versions=("16", "17"),
    title="the GLSL compiler",
    binaries=("bin/glslang", "bin/spirv-val", "bin/spirv-as", "bin/spirv-opt"),
    tag="gcg",
    system_packages="glslang-tools",
    oldest_system="15.1",  # the first with both KHR and NV2 cooperative matrices
)
LOADER = Component(
    package="libvulkan-loader",
    versions=("1.4", "1.5"),
    title="the Vulkan loader",
    binaries=("lib/libvulkan.so.1",),
    tag="gck",
    system_packages="libvulkan1",
)
LAVAPIPE = Component(
    package="mesa-lavapipe",
    versions=("26", "27"),
    title="the software Vulkan driver",
    binaries=("lib/libvulkan_lvp.so",),
    tag="gcl",
    system_packages="mesa-vulkan-drivers",
    manifest="share/vulkan/icd.d/lvp_icd*.json",
)
LLVMPIPE = Component(
    package="mesa-llvmpipe",
    versions=("26", "27"),
    title="the software OpenGL driver",
    binaries=("lib/libEGL_mesa.so.0", "lib/libEGL.so.1"),
    tag="gce",
    system_packages="libegl1 libgles2 libegl-mesa0 libgl1-mesa-dri",
    manifest="share/glvnd/egl_vendor.d/*mesa.json",
)
VALIDATION = Component(
    package="vulkan-validation-layers",
    versions=("1.4", "1.5"),
    title="the Vulkan validation layer",
    binaries=("lib/libVkLayer_khronos_validation.so",),
    tag="gcv",
    system_packages="vulkan-validationlayers",
    manifest="share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json",
    oldest_system="1.4",  # older ones take valid use of a current driver's extensions for errors
)
SPIRV_HEADERS = Component(
    package="spirv-headers",
    versions=("1.4.350", "1.4.351"),
    title="the SPIR-V grammar",
    binaries=(),
    tag="",
    system_packages="spirv-headers",
    data=("include/spirv/unified1/spirv.core.grammar.json",),
)

FOR_USERS = (GLSLANG, LOADER, LAVAPIPE, LLVMPIPE, VALIDATION)
COMPONENTS = {item.package: item for item in (*FOR_USERS, SPIRV_HEADERS)}

# Inside a component's folder.
RECEIPT = "receipt.json"
MANIFEST = "manifest/vulkan.json"  # EGL's too; existing caches fix the name
