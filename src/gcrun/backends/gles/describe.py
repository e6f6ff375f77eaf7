"""A context's DeviceInfo."""

from __future__ import annotations

import dataclasses
import re

from gcrun.backends.gles import api
from gcrun.backends.gles.extensions import CORE_IN_DESKTOP_GL, has, vulkan_names
from gcrun.backends.gles.gl import GL, query
from gcrun.backends.info import DeviceInfo, DeviceKind, Limits
from gcrun.core.errors import UnsupportedError

PARAMS_BYTES = 128

_SUBGROUP_BITS = {
    "Basic": api.SUBGROUP_FEATURE_BASIC_BIT_KHR,
    "Vote": api.SUBGROUP_FEATURE_VOTE_BIT_KHR,
    "Arithmetic": api.SUBGROUP_FEATURE_ARITHMETIC_BIT_KHR,
    "Ballot": api.SUBGROUP_FEATURE_BALLOT_BIT_KHR,
    "Shuffle": api.SUBGROUP_FEATURE_SHUFFLE_BIT_KHR,
    "ShuffleRelative": api.SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT_KHR,
    "Clustered": api.SUBGROUP_FEATURE_CLUSTERED_BIT_KHR,
    "Quad": api.SUBGROUP_FEATURE_QUAD_BIT_KHR,
}

# GL has no query for the largest buffer, and drivers keep sizes in 32 bits here and there.
_MAX_BUFFER_BYTES = 1 << 31

# GL does not say what kind a device is either. The first match in the vendor and renderer decides.
_FAMILIES: tuple[tuple[str, str, DeviceKind], ...] = (
    (r"llvmpipe|softpipe", "mesa", "cpu"),
    (r"swiftshader", "google", "cpu"),
    (r"basic render", "microsoft", "cpu"),
    (r"virgl|svga3d", "mesa", "virtual"),
    (r"tegra", "nvidia", "integrated"),
    (r"nvidia|nouveau", "nvidia", "discrete"),
    (r"radeon.* (rx|pro) |instinct", "amd", "discrete"),
    (r"\bamd\b|radeon", "amd", "other"),
    (r"intel.*(arc\S* [ab]\d|\bdg\d)", "intel", "discrete"),
    (r"intel", "intel", "integrated"),
    (r"mali", "arm", "integrated"),
    (r"adreno|freedreno", "qualcomm", "integrated"),
    (r"broadcom|v3d", "broadcom", "integrated"),
    (r"powervr", "imagination", "integrated"),
    (r"apple", "apple", "integrated"),
)


def classify(vendor: str, renderer: str) -> tuple[str, DeviceKind]:
    text = f"{vendor} {renderer}".lower()
    for pattern, name, kind in _FAMILIES:
        if re.search(pattern, text):
            return name, kind
    return vendor.lower(), "other"


def describe(gl: GL) -> DeviceInfo:
    """The device behind the current context, with index 0."""
    renderer, extensions = gl.string(api.RENDERER), gl.extensions()
    api_version, driver = _version(gl.string(api.VERSION), extensions)
    if api_version < (3, 1):
        raise UnsupportedError(f"{renderer} offers only {gl.string(api.VERSION)}")
    vendor, kind = classify(gl.string(api.VENDOR), renderer)
    has_timer = kind == "cpu" or (
        "GL_EXT_disjoint_timer_query" in extensions
        and query(gl.GetQueryivEXT, api.TIME_ELAPSED, api.QUERY_COUNTER_BITS) > 0
    )
    if not gl.string(api.VERSION).startswith("OpenGL ES"):
        extensions |= CORE_IN_DESKTOP_GL
    info = DeviceInfo(
        backend="gles",
        index=0,
        name=renderer,
        kind=kind,
        vendor=vendor,
        driver=driver,
        api_version=api_version,
        limits=_limits(gl),
        features=extensions | _subgroup_operations(gl, extensions),
        spirv_target="vulkan1.1",  # SPIR-V serves only for reflection here
        has_timer=has_timer,
    )
    texels = gl.integer(api.MAX_TEXTURE_BUFFER_SIZE) if has(info, "texture_buffer") else 0
    limits = dataclasses.replace(info.limits, max_buffer_texels=texels)
    return dataclasses.replace(info, limits=limits, features=info.features | vulkan_names(info))


def _version(text: str, extensions: frozenset[str]) -> tuple[tuple[int, int], str]:
    """The version of GLES whose shaders the context takes, and what the driver is."""
    if match := re.match(r"OpenGL ES (\d+)\.(\d+) *(.*)", text):
        return (int(match[1]), int(match[2])), match[3] or text
    minor = next((n for n in (2, 1) if f"GL_ARB_ES3_{n}_compatibility" in extensions), 0)
    desktop, _, driver = text.replace(" (Core Profile)", "").partition(" ")
    return (3, minor), f"{driver}; desktop OpenGL {desktop} running ES shaders, not a GLES context"


def _subgroup_operations(gl: GL, extensions: frozenset[str]) -> set[str]:
    """By the names that they have on Vulkan."""
    if "GL_KHR_shader_subgroup" not in extensions:
        return set()
    if not gl.integer(api.SUBGROUP_SUPPORTED_STAGES_KHR) & api.COMPUTE_SHADER_BIT:
        return set()
    offered = gl.integer(api.SUBGROUP_SUPPORTED_FEATURES_KHR)
    return {f"subgroup{name}" for name, bit in _SUBGROUP_BITS.items() if offered & bit}


def _limits(gl: GL) -> Limits:
    def per_axis(name: int) -> tuple[int, int, int]:
        x, y, z = (query(gl.GetIntegeri_v, name, axis) & 0xFFFFFFFF for axis in range(3))
        return x, y, z

    def size(name: int) -> int:
        value = gl.integer(name)
        return value if value >= 0 else value & 0xFFFFFFFF

    return Limits(
        max_workgroup_count=per_axis(api.MAX_COMPUTE_WORK_GROUP_COUNT),
        max_workgroup_size=per_axis(api.MAX_COMPUTE_WORK_GROUP_SIZE),
        max_workgroup_invocations=size(api.MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
        max_shared_bytes=size(api.MAX_COMPUTE_SHARED_MEMORY_SIZE),
        max_storage_bindings=min(
            size(api.MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
            size(api.MAX_SHADER_STORAGE_BUFFER_BINDINGS),
            size(api.MAX_COMBINED_SHADER_OUTPUT_RESOURCES),
        ),
        max_storage_bytes=min(size(api.MAX_SHADER_STORAGE_BLOCK_SIZE), _MAX_BUFFER_BYTES),
        max_uniform_bindings=size(api.MAX_COMPUTE_UNIFORM_BLOCKS),
        max_uniform_bytes=size(api.MAX_UNIFORM_BLOCK_SIZE),
        max_push_bytes=PARAMS_BYTES,
        max_buffer_bytes=_MAX_BUFFER_BYTES,
        binding_alignment=max(
            size(api.SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT),
            size(api.UNIFORM_BUFFER_OFFSET_ALIGNMENT),
        ),
        max_sampled_images=size(api.MAX_COMPUTE_TEXTURE_IMAGE_UNITS),
        max_samplers=size(api.MAX_COMPUTE_TEXTURE_IMAGE_UNITS),
        max_storage_images=min(size(api.MAX_COMPUTE_IMAGE_UNIFORMS), size(api.MAX_IMAGE_UNITS)),
    )
