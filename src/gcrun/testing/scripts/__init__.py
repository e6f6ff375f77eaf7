"""Running the compute part of VkRunner's script format."""

from gcrun.testing.scripts.runner import run_script

SUFFIXES = (".shader_test", ".vk_shader_test", ".vkscript")

__all__ = ["SUFFIXES", "run_script"]
