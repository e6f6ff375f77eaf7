"""What a context has beyond OpenGL ES 3.1, by an extension's name without its maker."""

from __future__ import annotations

from gcrun.backends.gles.gl import GL
from gcrun.backends.info import DeviceInfo

_MAKERS = ("OES", "EXT", "NV")
_CORE_IN_3_2 = (
    "copy_image",
    "gpu_shader5",
    "shader_image_atomic",
    "texture_border_clamp",
    "texture_buffer",
    "texture_cube_map_array",
)
_FUNCTIONS = {
    "copy_image": "CopyImageSubData",
    "texture_border_clamp": "SamplerParameterIiv",
    "texture_buffer": "TexBufferRange",
    "texture_view": "TextureView",
}
_VULKAN_NAMES = {
    "gpu_shader5": "shaderImageGatherExtended",
    "texture_cube_map_array": "imageCubeArray",
    "texture_mirror_clamp_to_edge": "samplerMirrorClampToEdge",
}
CORE_IN_DESKTOP_GL = frozenset(
    {
        "GL_EXT_texture_mirror_clamp_to_edge",
        "GL_EXT_texture_norm16",
        "GL_NV_image_formats",
        "GL_OES_texture_float_linear",
        "GL_OES_texture_view",
    }
)


def _suffix(info: DeviceInfo, name: str) -> str | None:
    """How the names of an extension's functions end, if the context has it."""
    if name in _CORE_IN_3_2 and info.api_version >= (3, 2):
        return ""
    return next((maker for maker in _MAKERS if f"GL_{maker}_{name}" in info.features), None)


def has(info: DeviceInfo, name: str) -> bool:
    return _suffix(info, name) is not None


def vulkan_names(info: DeviceInfo) -> set[str]:
    """The features that the runtime asks for."""
    return {feature for name, feature in _VULKAN_NAMES.items() if has(info, name)}


def load_functions(gl: GL, info: DeviceInfo) -> None:
    """Make an extension's functions answer to their plain names."""
    for name, function in _FUNCTIONS.items():
        if suffix := _suffix(info, name):
            setattr(gl, function, getattr(GL, function)(gl.address_of(f"gl{function}{suffix}")))
