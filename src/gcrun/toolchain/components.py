"""The things gcrun can fetch, and which files of their conda-forge packages it keeps."""

from __future__ import annotations

from typing import NamedTuple


class Component(NamedTuple):
    package: str  # on conda-forge
    minimum: str
    title: str
    binaries: tuple[str, ...]  # kept with every library that they need
    tag: str  # stands for "lib" in the names of those libraries
    system_packages: str  # Debian's and Ubuntu's names
    manifest: str = ""  # pattern of the JSON file by which the Vulkan loader finds binaries[0]


GLSLANG = Component(
    package="glslang",
    minimum="16",
    title="the GLSL compiler",
    binaries=("bin/glslang", "bin/spirv-val", "bin/spirv-as"),
    tag="gcg",
    system_packages="glslang-tools",
)
LOADER = Component(
    package="libvulkan-loader",
    minimum="1.4",
    title="the Vulkan loader",
    binaries=("lib/libvulkan.so.1",),
    tag="gck",
    system_packages="libvulkan1",
)
LAVAPIPE = Component(
    package="mesa-lavapipe",
    minimum="26",
    title="the software Vulkan driver",
    binaries=("lib/libvulkan_lvp.so",),
    tag="gcl",
    system_packages="mesa-vulkan-drivers",
    manifest="share/vulkan/icd.d/lvp_icd*.json",
)
VALIDATION = Component(
    package="vulkan-validation-layers",
    minimum="1.4",
    title="the Vulkan validation layer",
    binaries=("lib/libVkLayer_khronos_validation.so",),
    tag="gcv",
    system_packages="vulkan-validationlayers",
    manifest="share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json",
)

COMPONENTS = {item.package: item for item in (GLSLANG, LOADER, LAVAPIPE, VALIDATION)}

# Inside a component's folder.
RECEIPT = "receipt.json"
MANIFEST = "manifest/vulkan.json"
