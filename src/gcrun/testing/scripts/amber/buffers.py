"""Declaring buffers and images, with their first contents."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gcrun.core import pictures
from gcrun.core.documents import read_bytes
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.images import ImageSpec
from gcrun.glsl.text import decode, read_limited
from gcrun.testing.scripts.amber.reader import Names, Reader, words_of
from gcrun.testing.scripts.amber.types import Struct, find_type, read_numbers
from gcrun.testing.scripts.model import MAX_BUFFER_BYTES, Copy, Script, WriteSeries, WriteValues
from gcrun.testing.scripts.values import Element, Field, Values, read_values

_BYTE = Element((Field(0, np.dtype(np.uint8)),), 1)
_DIMS = {"DIM_1D": "1d", "DIM_2D": "2d", "DIM_3D": "3d"}
_SIDES = ("WIDTH", "HEIGHT", "DEPTH")
_COUNTS = ("SIZE", *_SIDES, "MIP_LEVELS", "SAMPLES")
_OPTIONS = ("DATA_TYPE", "FORMAT", "STD140", "STD430", *_DIMS, *_COUNTS)
_INITIALIZERS = ("DATA", "FILL", "SERIES_FROM", "FILE")


@dataclass
class Buffer:
    """`length` counts its elements. For an image, those are the texels of the first level."""

    name: str
    element: Element
    length: int = 0

    def __str__(self) -> str:
        return f"{self.name[:40]} ({self.length} elements of {self.element.stride} bytes)"


class BufferReader:
    def __init__(self, reader: Reader, script: Script, structs: Names[Struct]) -> None:
        self.buffers = Names[Buffer]("buffer")
        self._reader = reader
        self._script = script
        self._structs = structs

    def named(self) -> Buffer:
        return self.buffers[self._reader.word("a buffer's name")]

    def declare(self, keyword: str) -> None:
        reader, script = self._reader, self._script
        name, kind, typed_by, std140, dim = reader.word("a name"), None, "", False, ""
        counts: dict[str, int] = {}
        while reader.peek() and reader.peek() not in _INITIALIZERS:
            option = reader.choose(*_OPTIONS, *_INITIALIZERS)
            if option in _COUNTS:
                counts[option] = reader.integer(option, int(option != "SIZE"))
            elif option in _DIMS:
                dim = _DIMS[option]
            elif option.startswith("STD"):
                std140 = option == "STD140"
            else:
                kind, typed_by = find_type(reader.word("a type"), self._structs), option
        if kind is None:
            raise GCError(f"{keyword} needs a name, and then a DATA_TYPE or a FORMAT")
        if counts.get("SAMPLES", 1) > 1:
            raise UnsupportedError(f"{name[:40]} is a multisampled image, which is not supported")
        laid = kind.lay_out(std140)
        element = Element(laid.fields, laid.stride)
        buffer = Buffer(name, element)
        self.buffers.add(name, buffer)
        if kind.format and kind.format.size == element.stride:
            script.formats[name] = kind.format
        self._resize(buffer, 0 if reader.peek() == "FILE" else counts.get("SIZE", 0))
        is_image = keyword == "IMAGE" or dim or not counts.keys().isdisjoint(_SIDES)
        if is_image:
            self._shape(buffer, dim or ("3d" if "DEPTH" in counts else "2d"), counts)
        initializer = reader.accept(*_INITIALIZERS)
        if initializer in ("FILL", "SERIES_FROM") and not (is_image or "SIZE" in counts):
            raise GCError(f"{initializer} needs a SIZE before it")
        if initializer == "DATA":
            self._write_words(buffer, reader.until("END"), bool(is_image or "SIZE" in counts))
            reader.choose("END")
        elif initializer == "FILL":
            self._fill(buffer)
        elif initializer == "SERIES_FROM":
            self._series(buffer)
        elif initializer == "FILE":
            self._load(buffer, counts)
        elif not buffer.length and typed_by == "DATA_TYPE":
            raise GCError("the buffer needs DATA, or a SIZE and its contents")

    def copy(self) -> Copy:
        source, _, target = self.named(), self._reader.choose("TO"), self.named()
        if source is target or not source.length:
            raise GCError("COPY needs two buffers, of which the first is not empty")
        if not target.length:
            self._resize(target, source.length)
            if image := self._script.images.get(source.name):
                self._shape(target, image.dim, dict(zip(_SIDES, image.extent(), strict=True)))
        if (source.length, source.element.stride) != (target.length, target.element.stride):
            raise GCError(f"cannot copy {source} to {target}")
        size = source.length * source.element.stride
        return Copy(self._reader.line, source.name, target.name, size)

    def _resize(self, buffer: Buffer, length: int) -> None:
        buffer.length = length
        self._script.grow(buffer.name, length * buffer.element.stride)

    def _shape(self, buffer: Buffer, dim: str, counts: dict[str, int]) -> None:
        axes = int(dim[0])
        extent = [counts.get(side, 1) for side in _SIDES]
        if "WIDTH" not in counts or math.prod(extent[axes:]) > 1:
            raise GCError(f"a {dim} image has a {' and a '.join(_SIDES[:axes])}")
        levels, most = counts.get("MIP_LEVELS", 1), max(extent).bit_length()
        if levels > most:
            raise GCError(f"an image of this size has at most {most} MIP_LEVELS, not {levels}")
        self._resize(buffer, math.prod(extent))
        if buffer.name in self._script.formats:
            x, y, z = extent
            image = ImageSpec(self._script.formats[buffer.name], dim, x, y, z, levels=levels)
            self._script.images[buffer.name] = image
            self._script.grow(buffer.name, image.size)

    def _write(self, buffer: Buffer, values: Values) -> None:
        self._script.commands.append(WriteValues(self._reader.line, buffer.name, values))

    def _write_words(self, buffer: Buffer, words: Sequence[str], is_sized: bool) -> None:
        each = len(buffer.element.fields)
        if is_sized and len(words) != buffer.length * each:
            raise GCError(
                f"{buffer.name[:40]} takes {buffer.length * each} values, not {len(words)}"
            )
        if len(words) % each:
            raise GCError(f"its type takes {each} values or a multiple of that, not {len(words)}")
        self._resize(buffer, len(words) // each)
        if words:
            self._write(buffer, read_values(buffer.element, 0, words, read_numbers))

    def _fill(self, buffer: Buffer) -> None:
        """An image is filled in all its levels."""
        element, word = buffer.element, self._reader.word("a value")
        length = self._script.sizes[buffer.name] // element.stride
        dtypes = [field.dtype for field in element.fields]
        columns = {t: np.broadcast_to(read_numbers([word], t), length) for t in set(dtypes)}
        if length:
            self._write(buffer, Values(element, 0, [columns[dtype] for dtype in dtypes]))

    def _series(self, buffer: Buffer) -> None:
        reader, (field, *others) = self._reader, buffer.element.fields
        if others:
            raise GCError("SERIES_FROM needs a buffer of scalars")
        first, _, second = reader.word("a value"), reader.choose("INC_BY"), reader.word("a value")
        read_numbers([first, second], field.dtype)  # refuses what the type cannot hold
        wide = np.dtype(np.float64 if field.dtype.kind == "f" else np.uint64)
        start, step = read_numbers([first, second], wide)
        if buffer.length:
            series = WriteSeries(
                reader.line, buffer.name, buffer.element, buffer.length, start, step
            )
            self._script.commands.append(series)

    def _load(self, buffer: Buffer, counts: dict[str, int]) -> None:
        """As in Amber, the file decides the size, whatever SIZE says."""
        form = self._reader.accept("TEXT", "BINARY", "PNG") or "PNG"
        path = Path(self._script.name).parent / self._reader.word("a file's name")
        if not os.path.isfile(path):  # noqa: PTH113  Path's raises an error for a long name
            raise GCError(f"the script reads {str(path)[:400]}, which is not there")
        if form == "TEXT":
            rows = decode(read_limited(path), str(path)).split("\n")
            words = [word for row in rows for word in words_of(row)]
            length = len(words) // len(buffer.element.fields)
        else:
            data = self._picture(buffer, path, counts) if form == "PNG" else _binary(buffer, path)
            length = data.size // buffer.element.stride
        if not length or (length != buffer.length and buffer.name in self._script.images):
            raise GCError(f"{path} holds {length} elements, which is wrong for {buffer}")
        self._resize(buffer, length)
        if form == "TEXT":
            self._write_words(buffer, words, is_sized=False)
        else:
            self._write(buffer, Values(_BYTE, 0, [data]))

    def _picture(self, buffer: Buffer, path: Path, counts: dict[str, int]) -> Array:
        if buffer.element.stride != 4:
            raise GCError("a PNG gives four bytes for each texel, as R8G8B8A8_UNORM has")
        pixels = pictures.as_levels(pictures.load(path), np.dtype(np.uint8))
        self._shape(buffer, "2d", counts | {"HEIGHT": pixels.shape[0], "WIDTH": pixels.shape[1]})
        return pixels.reshape(-1)


def _binary(buffer: Buffer, path: Path) -> Array:
    data = read_bytes(path, MAX_BUFFER_BYTES)
    if len(data) % buffer.element.stride:
        raise GCError(f"{path} has {len(data)} bytes, and an element {buffer.element.stride}")
    return np.frombuffer(data, np.uint8)
