"""Sampler objects."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator

from gcrun.backends.gles import api
from gcrun.backends.gles.extensions import has
from gcrun.backends.gles.gl import GL, new_name
from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import Sampling
from gcrun.core.images import COMPARISONS, Sampler

_FILTERS = {"nearest": api.NEAREST, "linear": api.LINEAR}
_MIN_FILTERS = {
    ("nearest", "nearest"): api.NEAREST_MIPMAP_NEAREST,
    ("nearest", "linear"): api.NEAREST_MIPMAP_LINEAR,
    ("linear", "nearest"): api.LINEAR_MIPMAP_NEAREST,
    ("linear", "linear"): api.LINEAR_MIPMAP_LINEAR,
}
_AXES = (api.TEXTURE_WRAP_S, api.TEXTURE_WRAP_T, api.TEXTURE_WRAP_R)
_ADDRESSES = {
    "repeat": api.REPEAT,
    "mirrored_repeat": api.MIRRORED_REPEAT,
    "clamp_to_edge": api.CLAMP_TO_EDGE,
    "clamp_to_border": api.CLAMP_TO_BORDER,
    "mirror_clamp_to_edge": api.MIRROR_CLAMP_TO_EDGE,
}
_EXTENSIONS = {
    "clamp_to_border": "texture_border_clamp",
    "mirror_clamp_to_edge": "texture_mirror_clamp_to_edge",
}
_BORDERS = {
    "transparent_black": (0, 0, 0, 0),
    "opaque_black": (0, 0, 0, 1),
    "opaque_white": (1, 1, 1, 1),
}


def lacking(sampler: Sampler, info: DeviceInfo) -> Iterator[str]:
    """What the sampler needs and the context does not have."""
    if not sampler.normalized:
        yield "a sampler with normalized=False"
    for address, extension in _EXTENSIONS.items():
        if address in sampler.addresses and not has(info, extension):
            yield f"GL_EXT_{extension}, for the address mode {address}"


class Samplers:
    """Runs on the driver's thread. The objects last as long as the context."""

    def __init__(self, gl: GL) -> None:
        self._gl = gl
        self._names: dict[Sampling, int] = {}

    def name(self, sampling: Sampling) -> int:
        if sampling not in self._names:
            self._names[sampling] = self._create(*sampling)
        return self._names[sampling]

    def _create(self, sampler: Sampler, is_integer: bool) -> int:
        magnify, minify, between = sampler.filters
        settings = {
            api.TEXTURE_MAG_FILTER: _FILTERS[magnify],
            api.TEXTURE_MIN_FILTER: _MIN_FILTERS[minify, between],
            **{axis: _ADDRESSES[each] for axis, each in zip(_AXES, sampler.addresses, strict=True)},
        }
        if sampler.compare:
            settings[api.TEXTURE_COMPARE_MODE] = api.COMPARE_REF_TO_TEXTURE
            settings[api.TEXTURE_COMPARE_FUNC] = api.NEVER + COMPARISONS.index(sampler.compare)
        gl, name = self._gl, new_name(self._gl.GenSamplers)
        for setting, value in settings.items():
            gl.SamplerParameteri(name, setting, value)
        gl.SamplerParameterfv(name, api.TEXTURE_MIN_LOD, (ctypes.c_float * 1)(sampler.min_lod))
        gl.SamplerParameterfv(name, api.TEXTURE_MAX_LOD, (ctypes.c_float * 1)(sampler.max_lod))
        if "clamp_to_border" in sampler.addresses:
            setter = gl.SamplerParameterIiv if is_integer else gl.SamplerParameterfv
            four = (ctypes.c_int if is_integer else ctypes.c_float) * 4
            setter(name, api.TEXTURE_BORDER_COLOR, four(*_BORDERS[sampler.border]))
        return name
