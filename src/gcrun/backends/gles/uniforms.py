"""Uniforms declared outside any block. The runtime packs them as a block; GL takes them singly."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gcrun.backends.gles.gl import GL
from gcrun.core.dtypes import Array
from gcrun.spirv.types import ArrayOf, Matrix, Scalar, Struct, Type, Vector

_STEP = re.compile(r"\[(\d+)\]|(\w+)")
_SUFFIXES = {"f": "fv", "i": "iv", "u": "uiv", "b": "uiv"}


class _Uniform(NamedTuple):
    setter: Callable[..., None]
    arguments: tuple[int, ...]  # all but the values
    words: Array  # where its values are in the block, in GL's order


class LooseUniforms:
    """The members of `block` that a program takes as loose uniforms."""

    def __init__(self, gl: GL, block: Struct) -> None:
        self._gl = gl
        self._block = block
        self._uniforms: list[_Uniform] = []

    def claim(self, path: str, location: int, count: int) -> bool:
        """Take on an active uniform, named as GL names it ("lights[1].color"), if it is here."""
        kind: Type = self._block
        offset = stride = 0
        for index, name in _STEP.findall(path):
            if isinstance(kind, ArrayOf) and index:
                offset, stride, kind = offset + int(index) * kind.stride, kind.stride, kind.element
                continue
            members = kind.members if isinstance(kind, Struct) else ()
            member = next((each for each in members if each.name == name), None)
            if member is None:
                return False
            offset, kind = offset + member.offset, member.type
        if isinstance(kind, ArrayOf | Struct):
            return False
        setter, extra, within = self._setter(kind)
        words = np.add.outer(offset + stride * np.arange(count), within).ravel() // 4
        self._uniforms.append(_Uniform(setter, (location, count, *extra), words))
        return True

    def set(self, packed: bytes) -> None:
        """Give the program that is in use the values in `packed`."""
        words = np.frombuffer(packed, np.uint32, len(packed) // 4)
        for uniform in self._uniforms:
            uniform.setter(*uniform.arguments, words[uniform.words].tobytes())

    def _setter(
        self, kind: Scalar | Vector | Matrix
    ) -> tuple[Callable[..., None], tuple[int, ...], list[int]]:
        """The GL function, its arguments after the count, and the components' byte offsets."""
        if isinstance(kind, Matrix):
            shape = str(kind).removeprefix("mat")
            across, down = (4, kind.stride) if kind.row_major else (kind.stride, 4)
            within = [i * across + j * down for i in range(kind.columns) for j in range(kind.rows)]
            return getattr(self._gl, f"UniformMatrix{shape}fv"), (0,), within
        scalar, count = (kind.scalar, kind.count) if isinstance(kind, Vector) else (kind, 1)
        setter = getattr(self._gl, f"Uniform{count}{_SUFFIXES[scalar.dtype.kind]}")
        return setter, (), [4 * i for i in range(count)]
