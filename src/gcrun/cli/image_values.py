"""Images and samplers as the command line spells them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from gcrun.core import images, pictures, pixels
from gcrun.core.documents import parse_json
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, did_you_mean
from gcrun.spirv.handles import Handle

_SAMPLER_WORDS = {
    **dict.fromkeys(images.FILTERS, "filter"),
    **dict.fromkeys(images.ADDRESSES, "address"),
    **dict.fromkeys(images.BORDERS, "border"),
    **dict.fromkeys(images.COMPARISONS, "compare"),
}


def sampler(name: str, text: str) -> images.Sampler:
    """From words such as nearest,repeat, or from Sampler's options as JSON."""
    if text.lstrip().startswith("{"):
        given = parse_json(text, f"the value of {name}", strict=True)
        options: dict[str, Any] = {
            key: tuple(v) if isinstance(v, list) else v for key, v in given.items()
        }
        for key in options.keys() - vars(images.Sampler()):
            raise GCError(f"a sampler has no {key!r}." + did_you_mean(key, vars(images.Sampler())))
        return images.Sampler(**options)
    words = [word.strip().lower() for word in text.split(",")]
    for word in words:
        images.check_choice(word, tuple(_SAMPLER_WORDS), f"each word of {name}")
    chosen: dict[str, Any] = {_SAMPLER_WORDS[word]: word for word in words}
    if len(chosen) < len(words):
        raise GCError(f"{name}={text} gives one setting twice; for more control, pass JSON")
    return images.Sampler(**chosen)


def channel_count(handle: Handle) -> int:
    return len(handle.format.places) if handle.format else 1 if handle.is_shadow else 4


def dtype_of(handle: Handle) -> np.dtype[np.generic]:
    return pixels.array_dtype(handle.format) if handle.format else handle.dtype


def picture(path: Path, handle: Handle) -> Array:
    """For a storage image it takes the image's type, so that no result is rounded to the file's."""
    levels = pictures.load(path, channel_count(handle))
    levels = levels[None] if handle.dim in ("2d_array", "3d") else levels
    if not handle.is_storage or handle.dtype.kind != "f":
        return levels
    format = handle.format or pixels.own_format(handle.dtype, 4)
    data = pixels.to_bytes(levels, format, str(path))
    return pixels.from_bytes(data, format, dtype_of(handle), levels.shape[-1]).reshape(levels.shape)
