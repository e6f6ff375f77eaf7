"""Finds or fetches glslang, the Vulkan loader, lavapipe and the validation layer."""

from gcrun.toolchain.compiler import glslang, spirv_tool
from gcrun.toolchain.settings import cache_dir, offline
from gcrun.toolchain.store import Tool, fetch_all
from gcrun.toolchain.vulkan import lavapipe, validation_layer, vulkan_loader

__all__ = [
    "Tool",
    "cache_dir",
    "fetch_all",
    "glslang",
    "lavapipe",
    "offline",
    "spirv_tool",
    "validation_layer",
    "vulkan_loader",
]
