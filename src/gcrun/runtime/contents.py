"""What a descriptor of a user's launch is bound to."""

from __future__ import annotations

from typing import NamedTuple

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


Contents = GCTensor | ExtendedTensor | HostData | bytes
