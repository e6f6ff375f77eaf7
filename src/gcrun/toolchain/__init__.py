"""Finds or fetches glslang, the Vulkan loader, lavapipe, llvmpipe and the validation layer."""

from gcrun.toolchain.compiler import glslang, spirv_tool
from gcrun.toolchain.opengl import EglDriver, llvmpipe
from gcrun.toolchain.settings import cache_dir, environment, offline
from gcrun.toolchain.store import Tool, fetch_all
from gcrun.toolchain.vulkan import lavapipe, validation_layer, vulkan_loader

__all__ = [
    "EglDriver",
    "Tool",
    "cache_dir",
    "environment",
    "fetch_all",
    "glslang",
    "lavapipe",
    "llvmpipe",
    "offline",
    "spirv_tool",
    "validation_layer",
    "vulkan_loader",
]
