"""GL's names for a format, and what a context can do with it."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from gcrun.backends.gles import api
from gcrun.backends.gles.extensions import has
from gcrun.backends.info import DeviceInfo
from gcrun.core.formats import Format, FormatUse, formats


class GlFormat(NamedTuple):
    name: str  # of the format in which GL holds the texels
    internal: int
    layout: int  # with `type`, how glTexSubImage is told of the same bytes
    type: int
    swaps_red_and_blue: bool = False


_PLAIN = re.compile(r"r(g(ba?)?)?(8(_snorm|u?i)?|16(_snorm|u?i|f)?|32(u?i|f))")
_LAYOUTS = (api.RED, api.RG, api.RGB, api.RGBA)
_INTEGER_LAYOUTS = (api.RED_INTEGER, api.RG_INTEGER, api.RGB_INTEGER, api.RGBA_INTEGER)
_TYPES = {
    "uint8": api.UNSIGNED_BYTE,
    "int8": api.BYTE,
    "uint16": api.UNSIGNED_SHORT,
    "int16": api.SHORT,
    "uint32": api.UNSIGNED_INT,
    "int32": api.INT,
    "float16": api.HALF_FLOAT,
    "float32": api.FLOAT,
}
_OTHERS = {
    "r8_srgb": (api.SR8_EXT, api.RED, api.UNSIGNED_BYTE),
    "rg8_srgb": (api.SRG8_EXT, api.RG, api.UNSIGNED_BYTE),
    "rgb8_srgb": (api.SRGB8, api.RGB, api.UNSIGNED_BYTE),
    "rgba8_srgb": (api.SRGB8_ALPHA8, api.RGBA, api.UNSIGNED_BYTE),
    "rgb565": (api.RGB565, api.RGB, api.UNSIGNED_SHORT_5_6_5),
    "rgba4": (api.RGBA4, api.RGBA, api.UNSIGNED_SHORT_4_4_4_4),
    "rgb5_a1": (api.RGB5_A1, api.RGBA, api.UNSIGNED_SHORT_5_5_5_1),
    "rgb10_a2": (api.RGB10_A2, api.RGBA, api.UNSIGNED_INT_2_10_10_10_REV),
    "rgb10_a2ui": (api.RGB10_A2UI, api.RGBA_INTEGER, api.UNSIGNED_INT_2_10_10_10_REV),
    "r11f_g11f_b10f": (api.R11F_G11F_B10F, api.RGB, api.UNSIGNED_INT_10F_11F_11F_REV),
    "rgb9_e5": (api.RGB9_E5, api.RGB, api.UNSIGNED_INT_5_9_9_9_REV),
    "d16": (api.DEPTH_COMPONENT16, api.DEPTH_COMPONENT, api.UNSIGNED_SHORT),
    "d32f": (api.DEPTH_COMPONENT32F, api.DEPTH_COMPONENT, api.FLOAT),
}
_EXTENSIONS = {
    r"\D+16(_snorm)?(?<!d16)": "texture_norm16",
    "r8_srgb": "texture_sRGB_R8",
    "rg8_srgb": "texture_sRGB_RG8",
}
_CORE_STORAGE = re.compile(r"rgba(8(_snorm)?|(8|16|32)(u?i|f))|r32(u?i|f)")
_TEXEL_BUFFERS = re.compile(r"(r|rg|rgba)(8|(8|16|32)(u?i|f))|rgb32(u?i|f)")


@functools.cache
def _gl_formats() -> dict[object, GlFormat]:
    """By what the bits mean, so that a format is found under any name for the same bytes."""
    found: dict[object, GlFormat] = {}
    for name, each in formats().items():
        if _PLAIN.fullmatch(name):
            layouts = _LAYOUTS if each.shader_dtype.kind == "f" else _INTEGER_LAYOUTS
            internal = getattr(api, name.upper())
            row = GlFormat(name, internal, layouts[len(each.fields) - 1], _TYPES[each.dtype.name])
        elif name in _OTHERS:
            row = GlFormat(name, *_OTHERS[name])
        else:
            continue
        swapped = tuple(({"r": "b", "b": "r"}.get(at, at), bits) for at, bits in each.fields)
        found[swapped, each.numeric] = row._replace(swaps_red_and_blue=True)
        found[each.fields, each.numeric] = row
    return found


def gl_format(format: Format) -> GlFormat:
    """Of a format that has some use."""
    return _gl_formats()[format.fields, format.numeric]


@functools.cache
def format_uses(info: DeviceInfo, format: Format) -> FormatUse:
    """What the specifications promise. GLES has no query for it."""
    row = _gl_formats().get((format.fields, format.numeric))
    if row is None or any(
        re.fullmatch(names, row.name) and not has(info, extension)
        for names, extension in _EXTENSIONS.items()
    ):
        return FormatUse.NONE
    name, is_direct = row.name, not row.swaps_red_and_blue  # only sampling can swap channels
    is_float = format.shader_dtype.kind == "f" and not format.is_depth
    is_storage = is_direct and bool(
        _CORE_STORAGE.fullmatch(name) or (formats()[name].spirv_name and has(info, "image_formats"))
    )
    is_atomic = name in ("r32i", "r32ui", "r32f") and has(info, "shader_image_atomic")
    in_buffer = is_direct and bool(_TEXEL_BUFFERS.fullmatch(name)) and has(info, "texture_buffer")
    offered = {
        FormatUse.SAMPLED_IMAGE: True,
        FormatUse.LINEAR_FILTERING: is_float
        and (not name.endswith("32f") or has(info, "texture_float_linear")),
        FormatUse.STORAGE_IMAGE: is_storage,
        FormatUse.IMAGE_ATOMICS: is_atomic,
        FormatUse.UNIFORM_TEXEL_BUFFER: in_buffer,
        FormatUse.STORAGE_TEXEL_BUFFER: in_buffer and is_storage,
        FormatUse.TEXEL_BUFFER_ATOMICS: in_buffer and is_atomic,
    }
    return FormatUse(sum(use.value for use, is_offered in offered.items() if is_offered))
