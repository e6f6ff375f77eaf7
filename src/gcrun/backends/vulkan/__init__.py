"""The Vulkan backend: policy here, mechanism in native/, dispatch through Kompute."""

from gcrun.backends.vulkan.backend import VulkanBackend, open_device
from gcrun.backends.vulkan.discovery import list_devices

__all__ = ["VulkanBackend", "list_devices", "open_device"]
