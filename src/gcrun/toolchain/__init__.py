"""Finds or fetches glslang, the Vulkan loader, lavapipe and the validation layer."""

from gcrun.toolchain.compiler import Tool, glslang, spirv_val
from gcrun.toolchain.settings import cache_dir, offline
from gcrun.toolchain.store import fetch_all
from gcrun.toolchain.vulkan import lavapipe, validation_layer, vulkan_loader

__all__ = [
    "Tool",
    "cache_dir",
    "fetch_all",
    "glslang",
    "lavapipe",
    "offline",
    "spirv_val",
    "validation_layer",
    "vulkan_loader",
]
