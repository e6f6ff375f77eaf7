"""PNG and JPEG files as arrays of (height, width, channels)."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, GCWarning

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_JPEG_QUALITY = 95


def is_picture_name(name: str) -> bool:
    return name.lower().endswith(tuple(FORMATS))


def load(path: Path, channels: int = 4) -> Array:
    """As uint8, or uint16 if the file is 16-bit grey. Channels that it lacks are filled in.

    With fewer than four channels asked for, those that go must hold nothing: grey, or opaque.
    """
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=["PNG", "JPEG"]) as file:
            is_deep = any(";16" in str(tile[3]) for tile in file.tile)
            picture = ImageOps.exif_transpose(file) or file
            if picture.mode.startswith("I"):
                grey = np.asarray(picture).astype(np.uint16)
                rgba = np.dstack([grey, grey, grey, np.full_like(grey, 65535)])
            else:
                rgba = np.array(picture.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        why = getattr(error, "strerror", None) or error
        raise GCError(f"cannot read {path} as a PNG or JPEG picture: {why}") from error
    if is_deep and rgba.dtype == np.uint8:
        message = f"only the high 8 of the 16 bits of {path} are read; pass a .npy file to keep all"
        warnings.warn(message, GCWarning, stacklevel=2)
    is_grey = (rgba[..., :3] == rgba[..., :1]).all()
    if channels < 4 and (rgba[..., 3] != np.iinfo(rgba.dtype).max).any():
        raise GCError(f"{path} has transparent pixels, and the image has no alpha channel")
    if channels < 3 and not is_grey and rgba[..., channels:3].any():
        raise GCError(f"{path} is in colour, and the image has only {channels} of its channels")
    return np.ascontiguousarray(rgba[..., :channels])


def is_drawable(pixels: Array) -> bool:
    is_shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    is_typed = pixels.dtype.kind == "f" or pixels.dtype in (np.uint8, np.uint16)
    return is_shaped and is_typed and pixels.size > 0


def as_levels(pixels: Array, dtype: np.dtype[np.generic]) -> Array:
    """Floats from 0 to 1, or unsigned integers, as the levels of a uint8 or uint16 picture."""
    if pixels.dtype == dtype:
        return pixels
    most, one = (
        np.iinfo(dtype.name).max,
        1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max,
    )
    fractions = np.clip(np.nan_to_num(pixels.astype(np.float32) / one), 0, 1)
    levels: Array = np.rint(fractions * most).astype(dtype)
    return levels


def as_rgb(pixels: Array) -> Array:
    """8-bit colours. One channel is grey, and two are red and green."""
    levels = np.atleast_3d(as_levels(pixels, np.dtype(np.uint8)))
    if levels.shape[2] == 1:
        return levels.repeat(3, axis=2)
    return np.dstack([levels, np.zeros_like(levels[..., :1])])[..., :3]


def encoded(pixels: Array, name: str) -> bytes:
    """The file that `name` stands for, from pixels that are `is_drawable`."""
    from PIL import Image

    pixels, kind = np.atleast_3d(pixels), FORMATS[f".{name.rpartition('.')[2].lower()}"]
    if pixels.dtype.kind == "f" and not ((pixels >= 0) & (pixels <= 1)).all():
        message = f"values outside 0 to 1 are clipped in {name}; save a .npy file to keep them"
        warnings.warn(message, GCWarning, stacklevel=2)
    if pixels.shape[2] == 1:
        is_deep = kind == "PNG" and pixels.dtype == np.uint16
        levels = as_levels(pixels[..., 0], np.dtype(np.uint16 if is_deep else np.uint8))
    elif pixels.shape[2] == 4 and kind == "PNG":
        levels = as_levels(pixels, np.dtype(np.uint8))
    else:
        levels = as_rgb(pixels)
    Image.fromarray(levels).save(data := io.BytesIO(), kind, quality=_JPEG_QUALITY)
    return data.getvalue()
