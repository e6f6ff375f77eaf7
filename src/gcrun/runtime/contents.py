"""What a descriptor of a user's launch is bound to."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from gcrun.core.dtypes import Array
from gcrun.core.images import ImageSpec, Sampler
from gcrun.runtime.image import ImageState
from gcrun.runtime.tensor import GCTensor
from gcrun.shader.packing import Piece


class HostData(NamedTuple):
    """Contents to upload, and the pieces of them that go back to the caller afterwards."""

    size: int
    pieces: list[Piece]
    outputs: list[Piece]


class ExtendedTensor(NamedTuple):
    """A tensor that ends within an element of the shader's array, and is filled up with zeros."""

    tensor: GCTensor
    size: int


class HostImage(NamedTuple):
    """An array's pixels as an image's bytes, and the array if it is updated afterwards."""

    name: str
    spec: ImageSpec
    data: Array
    output: Array | None
    channels: int


class ImageArgument(NamedTuple):
    """An image or a texel buffer."""

    image: ImageState | HostImage
    sampler: Sampler | None = None


class Referenced(NamedTuple):
    """An array that was given for a buffer reference, and the copy that the reference leads to."""

    name: str
    array: Array
    copy: GCTensor
    is_written: bool


Element: TypeAlias = GCTensor | ExtendedTensor | HostData | bytes | ImageArgument | Sampler
Contents: TypeAlias = Element | list[Element]  # a list for an array of descriptors


def elements(contents: Contents) -> list[Element]:
    return contents if isinstance(contents, list) else [contents]
