"""The formats of images and texel buffers: their names, and the numbers that their bits mean."""

from __future__ import annotations

import enum
import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, did_you_mean

_SUFFIXES = {"unorm": "", "sfloat": "f", "uint": "ui", "sint": "i"}
_IRREGULAR_NAMES = {
    "A2B10G10R10_UNORM_PACK32": "rgb10_a2",
    "A2B10G10R10_UINT_PACK32": "rgb10_a2ui",
    "B10G11R11_UFLOAT_PACK32": "r11f_g11f_b10f",
    "E5B9G9R9_UFLOAT_PACK32": "rgb9_e5",
    "R5G6B5_UNORM_PACK16": "rgb565",
    "R5G5B5A1_UNORM_PACK16": "rgb5_a1",
    "R4G4B4A4_UNORM_PACK16": "rgba4",
}
_GL_NAMES = {"srgb8": "rgb8_srgb", "srgb8_alpha8": "rgba8_srgb", "srgba8": "rgba8_srgb"}
_PLACE = {"r": 0, "d": 0, "g": 1, "b": 2, "a": 3}
_HALF_MANTISSA = 10
_SHARED_BIAS = 15 + 9  # of rgb9_e5: the exponent's bias and the bits of a mantissa


class FormatUse(enum.Flag):
    """What a device can do with a format. The values are those of VkFormatFeatureFlagBits."""

    NONE = 0
    SAMPLED_IMAGE = 0x1
    STORAGE_IMAGE = 0x2
    IMAGE_ATOMICS = 0x4
    UNIFORM_TEXEL_BUFFER = 0x8
    STORAGE_TEXEL_BUFFER = 0x10
    TEXEL_BUFFER_ATOMICS = 0x20
    LINEAR_FILTERING = 0x1000


@dataclass(frozen=True, eq=False, repr=False)
class Format:
    """There is one object for each format; `as_format` finds it."""

    name: str  # GLSL's where it has one, as in rgba8 and r32f
    vulkan_name: str  # as in R8G8B8A8_UNORM
    number: int  # its VkFormat
    spirv_name: str | None  # where a shader can declare it
    numeric: str  # unorm, snorm, uscaled, sscaled, uint, sint, ufloat, sfloat or srgb
    fields: tuple[tuple[str, int], ...]  # each channel's letter and bits, lowest bits first

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> Any:
        return as_format, (self.vulkan_name,)

    @functools.cached_property
    def size(self) -> int:
        """The bytes of a texel."""
        return sum(bits for _, bits in self.fields) // 8

    @functools.cached_property
    def is_packed(self) -> bool:
        """Whether the channels share one word."""
        return any(bits % 8 for _, bits in self.fields)

    @functools.cached_property
    def places(self) -> list[int]:
        """Where each channel stands in the (r, g, b, a) that a shader sees."""
        return [_PLACE[letter] for letter, _ in self.fields if letter != "e"]

    @property
    def is_depth(self) -> bool:
        return self.fields[0][0] == "d"

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """Of what is stored: one channel, or the word that holds them all."""
        if self.is_packed:
            return np.dtype(f"u{self.size}")
        signed = self.numeric in ("snorm", "sscaled", "sint")
        letter = "f" if self.numeric == "sfloat" else "i" if signed else "u"
        return np.dtype(f"{letter}{self.fields[0][1] // 8}")

    @functools.cached_property
    def shader_dtype(self) -> np.dtype[Any]:
        """Of the numbers that a shader reads and writes."""
        letter = {"uint": "u", "sint": "i"}.get(self.numeric, "f")
        return np.dtype(f"{letter}{8 if self.fields[0][1] == 64 else 4}")

    @functools.cached_property
    def value_range(self) -> tuple[Array, Array]:
        """The least and the most that each of r, g, b and a can be. Floats have no bounds."""
        if self.numeric.endswith(("float", "norm", "srgb")):
            most = np.inf if self.numeric.endswith("float") else 1
            least = -most if self.numeric in ("sfloat", "snorm") else 0
            return np.full(4, least, np.float64), np.full(4, most, np.float64)
        is_signed = self.numeric.startswith("s")
        low, high = np.zeros((2, 4), np.int64 if is_signed else np.uint64)
        high[3] = 1
        for place, (_, bits) in zip(self.places, self.fields, strict=True):
            low[place], high[place] = -(is_signed << bits - 1), (1 << bits - is_signed) - 1
        return low, high

    def decode(self, data: Array) -> Array:
        """What a shader reads, as (..., 4), from texels that are bytes of shape (..., size)."""
        stored = np.ascontiguousarray(data).view(self.dtype)
        channels = list(np.moveaxis(stored, -1, 0))
        if self.is_packed:
            word, channels = channels[0].astype(np.int64), []
            for _, bits in self.fields:
                sign = (self.numeric in ("snorm", "sscaled", "sint")) << bits - 1
                channels.append(((word & (1 << bits) - 1) ^ sign) - sign)
                word = word >> bits
        values = np.zeros((*stored.shape[:-1], 4), self.shader_dtype)
        values[..., 3] = 1
        for place, (letter, bits), each in zip(self.places, self.fields, channels, strict=False):
            if self.fields[-1][0] == "e":
                each = np.ldexp(each.astype(np.float64), channels[-1] - _SHARED_BIAS)
            elif self.numeric == "ufloat":
                each = (each << 15 - bits).astype(np.uint16).view(np.float16)
            elif self.numeric in ("unorm", "snorm", "srgb"):
                each = np.maximum(each / self._one(bits), -1)
                if self.numeric == "srgb" and letter != "a":
                    each = np.where(each <= 0.04045, each / 12.92, ((each + 0.055) / 1.055) ** 2.4)
            values[..., place] = each
        return values

    def encode(self, values: Array) -> Array:
        """The reverse of `decode`. A value out of range becomes the nearest that fits."""
        with np.errstate(over="ignore", invalid="ignore"):
            channels = self._shared_exponent(values) or [
                self._stored(values[..., place], place, bits)
                for place, (_, bits) in zip(self.places, self.fields, strict=True)
            ]
            if self.is_packed:
                word = np.zeros(values.shape[:-1], np.int64)
                for (_, bits), each in zip(self.fields[::-1], channels[::-1], strict=True):
                    word = word << bits | each.astype(np.int64) & (1 << bits) - 1
                channels = [word]
            return np.stack(channels, -1).astype(self.dtype, order="C").view(np.uint8)

    def _one(self, bits: int) -> int:
        return (1 << bits - (self.numeric == "snorm")) - 1

    def _stored(self, each: Array, place: int, bits: int) -> Any:
        low, high = (side[place].item() for side in self.value_range)
        if self.numeric == "sfloat":
            return each
        if self.numeric == "ufloat":
            return _small_float(each.astype(np.float64), bits - 5)
        if each.dtype.kind in "iu" and self.numeric.endswith(("int", "scaled")):
            own = np.iinfo(each.dtype)
            return np.clip(each, max(low, own.min), min(high, own.max))
        each = np.clip(np.nan_to_num(each.astype(np.float64)), low, high)
        if self.numeric == "srgb" and place != 3:
            each = np.where(each <= 0.0031308, each * 12.92, 1.055 * each ** (1 / 2.4) - 0.055)
        return np.rint(each * self._one(bits) if self.numeric.endswith(("norm", "srgb")) else each)

    def _shared_exponent(self, values: Array) -> list[Any] | None:
        if self.fields[-1][0] != "e":
            return None
        colour = np.clip(np.nan_to_num(values[..., :3].astype(np.float64)), 0, 511 * 2**7)
        largest = colour.max(-1)
        exponent = np.where(largest > 0, np.maximum(np.frexp(largest)[1] + 15, 0), 0)
        exponent += np.floor(np.ldexp(largest, _SHARED_BIAS - exponent) + 0.5) == 512
        mantissas = np.floor(np.ldexp(colour, _SHARED_BIAS - exponent[..., None]) + 0.5)
        return [*np.moveaxis(mantissas, -1, 0), exponent]


def _small_float(values: Array, mantissa: int) -> Any:
    """The bits of a float with no sign and a half's exponent, rounded to the nearest."""
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, -14) - mantissa)
    rounded = np.clip(np.rint(values / step) * step, 0, (2 - 2.0**-mantissa) * 2**15)
    half = np.where(values == np.inf, values, rounded).astype(np.float16)
    return (half.view(np.uint16) & 0x7FFF) >> _HALF_MANTISSA - mantissa


def _parse(vulkan_name: str, number: int, spirv_name: str | None) -> Format:
    layout, numeric, *packed = vulkan_name.lower().split("_")
    fields = [(letter, int(bits)) for letter, bits in re.findall(r"(\D)(\d+)", layout)]
    plain = "".join(letter for letter, _ in fields) + str(fields[0][1])
    name = vulkan_name.lower() if packed else plain + _SUFFIXES.get(numeric, f"_{numeric}")
    name = _IRREGULAR_NAMES.get(vulkan_name, name)
    return Format(
        name, vulkan_name, number, spirv_name, numeric, (*fields[:: -1 if packed else 1],)
    )


@functools.cache
def formats() -> dict[str, Format]:
    """By name."""
    rows = json.loads(Path(__file__).with_suffix(".json").read_bytes())["formats"]
    return {each.name: each for each in (_parse(*row) for row in rows)}


@functools.cache
def _by_any_name() -> dict[str, Format]:
    known = {alias: formats()[name] for alias, name in _GL_NAMES.items()}
    for each in formats().values():
        spelled_out = each.vulkan_name.lower()
        names = (spelled_out, spelled_out.partition("_pack")[0], each.spirv_name or each.name)
        known |= dict.fromkeys(map(str.lower, names), each)
        if "_pack" not in spelled_out:  # as in rgba8_unorm and rgba8unorm
            channels = "".join(letter for letter, _ in each.fields) + str(each.fields[0][1])
            known |= {channels + between + each.numeric: each for between in ("_", "")}
    return known | formats()


def as_format(name: object) -> Format:
    """By its name in GLSL, SPIR-V or Vulkan, in any letter case."""
    if isinstance(name, Format):
        return name
    found = _by_any_name().get(str(name).lower().removeprefix("vk_format_"))
    if found is None:
        raise GCError(
            f"{name!r} is not an uncompressed colour or depth format. Name one as GLSL does "
            "(rgba8, r32f) or as Vulkan does (B8G8R8A8_SRGB)." + did_you_mean(str(name), formats())
        )
    return found
