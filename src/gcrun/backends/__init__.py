"""The backend protocol and its Vulkan and GLES implementations."""
