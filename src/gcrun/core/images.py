"""What describes an image and a sampler, apart from any device."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from gcrun.core.arguments import as_float32
from gcrun.core.errors import GCError, did_you_mean
from gcrun.core.formats import Format

# Each kind of image with the axes of its array, in the order of VkImageViewType.
DIMS = {
    "1d": ("width",),
    "2d": ("height", "width"),
    "3d": ("depth", "height", "width"),
    "cube": ("layers", "height", "width"),
    "1d_array": ("layers", "width"),
    "2d_array": ("layers", "height", "width"),
    "cube_array": ("layers", "height", "width"),
    "buffer": ("width",),  # a texel buffer, which no backend is asked to allocate as an image
}
CUBE_FACES = 6

# Each in the order of Vulkan's enumeration.
FILTERS = ("nearest", "linear")
ADDRESSES = (
    "repeat",
    "mirrored_repeat",
    "clamp_to_edge",
    "clamp_to_border",
    "mirror_clamp_to_edge",
)
BORDERS = ("transparent_black", "opaque_black", "opaque_white")
COMPARISONS = (
    "never",
    "less",
    "equal",
    "less_or_equal",
    "greater",
    "not_equal",
    "greater_or_equal",
    "always",
)


class ImageSpec(NamedTuple):
    """An image's bytes are its levels one after another, each a dense array of `shape(level)`.

    The layers of a cube are its faces: +x, -x, +y, -y, +z and -z.
    """

    format: Format
    dim: str  # a key of DIMS
    width: int
    height: int = 1
    depth: int = 1
    layers: int = 1
    levels: int = 1

    def extent(self, level: int = 0) -> tuple[int, int, int]:
        """The width, height and depth."""
        x, y, z = (max(side >> level, 1) for side in (self.width, self.height, self.depth))
        return x, y, z

    def shape(self, level: int = 0) -> tuple[int, ...]:
        """In texels, along the axes that DIMS gives."""
        sides = dict(zip(("width", "height", "depth"), self.extent(level), strict=True))
        return tuple(sides.get(axis, self.layers) for axis in DIMS[self.dim])

    def level_size(self, level: int) -> int:
        return math.prod(self.shape(level)) * self.format.size

    def offset(self, level: int) -> int:
        """The byte at which a level starts."""
        return sum(map(self.level_size, range(level)))

    @property
    def size(self) -> int:
        return self.offset(self.levels)

    def levels_in(self, offset: int, size: int) -> list[tuple[int, slice]]:
        """The levels that make up some of the bytes, each with its part of those."""
        starts = [self.offset(level) - offset for level in range(self.levels + 1)]
        inside = (level for level in range(self.levels) if 0 <= starts[level] < size)
        return [(level, slice(starts[level], starts[level + 1])) for level in inside]

    def __str__(self) -> str:
        levels = f" with {self.levels} levels" * (self.levels > 1)
        return f"{self.dim} {self.format} image of {'x'.join(map(str, self.shape()[::-1]))}{levels}"


def check_choice(value: object, choices: tuple[str, ...], what: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise GCError(
            f"{what} is one of {', '.join(choices)}, not {value!r}."
            + did_you_mean(str(value), choices)
        )


@dataclass(frozen=True, kw_only=True)
class Sampler:
    """How a shader's `texture()` reads between texels, between mip levels and past the edges.

    `filter` also serves where `min_filter` or `mipmap_filter` is left out. `address` is one mode,
    or one for each of x, y and z. With `normalized=False`, coordinates count texels.
    """

    filter: str = "linear"
    address: str | tuple[str, str, str] = "clamp_to_edge"
    min_filter: str | None = None
    mipmap_filter: str | None = None
    border: str = "transparent_black"
    min_lod: float = 0.0
    max_lod: float = 1000.0
    normalized: bool = True
    compare: str | None = None

    def __post_init__(self) -> None:
        for name, each in zip(("filter", "min_filter", "mipmap_filter"), self.filters, strict=True):
            check_choice(each, FILTERS, f"a sampler's {name}")
        if not isinstance(self.address, str | tuple) or len(self.addresses) != 3:
            raise GCError(
                f"a sampler's address is a mode or a tuple of three, not {self.address!r}"
            )
        for each in self.addresses:
            check_choice(each, ADDRESSES, "a sampler's address")
        check_choice(self.border, BORDERS, "a sampler's border")
        if self.compare is not None:
            check_choice(self.compare, COMPARISONS, "a sampler's compare")
        if not as_float32(self.min_lod, "min_lod") <= as_float32(self.max_lod, "max_lod"):
            raise GCError(f"min_lod is {self.min_lod}, which is above max_lod, {self.max_lod}")
        clamps = all(each.startswith("clamp") for each in self.addresses[:2])
        if not (
            self.normalized or (clamps and not self.compare and self.filters[1] == self.filter)
        ):
            raise GCError(
                "a sampler with normalized=False must clamp to the edge or the border, and can "
                "have no compare and no other min_filter"
            )

    @property
    def filters(self) -> tuple[str, str, str]:
        """For magnifying, for minifying, and between mip levels."""
        between = (self.mipmap_filter or self.filter) if self.normalized else "nearest"
        return self.filter, self.min_filter or self.filter, between

    def unfiltered(self) -> Sampler:
        return replace(self, filter="nearest", min_filter=None, mipmap_filter=None)

    @property
    def addresses(self) -> tuple[str, str, str]:
        return (self.address,) * 3 if isinstance(self.address, str) else self.address

    @property
    def lods(self) -> tuple[float, float]:
        """The least and the greatest level of detail."""
        return (self.min_lod, self.max_lod) if self.normalized else (0.0, 0.0)
