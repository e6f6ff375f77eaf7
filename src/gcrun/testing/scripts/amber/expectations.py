"""The forms of EXPECT."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.testing.scripts.amber.buffers import Buffer, BufferReader
from gcrun.testing.scripts.amber.reader import Reader
from gcrun.testing.scripts.amber.types import read_numbers
from gcrun.testing.scripts.model import (
    BufferComparison,
    ColourProbe,
    Expectation,
    ProbeTolerance,
    Script,
    ScriptProbe,
)
from gcrun.testing.scripts.values import read_values, tolerances

_COMPARISONS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_MEASURES: dict[str, Literal["bytes", "rmse", "histograms"]] = {
    "EQ_BUFFER": "bytes",
    "RMSE_BUFFER": "rmse",
    "EQ_HISTOGRAM_EMD_BUFFER": "histograms",
}
# Amber's own. The first tells any two floats apart, and only lets doubles differ a little.
_FOR_NUMBERS = ProbeTolerance((1e-6,) * 4, (True,) * 4, nan_is_equal=True)
_FOR_COLOURS = ProbeTolerance((0.002,) * 4)


def read_expectation(reader: Reader, script: Script, buffers: BufferReader) -> Expectation:
    buffer, form = buffers.named(), reader.choose("IDX", *_MEASURES)
    if form in _MEASURES:
        return _comparison(reader, buffer, buffers.named(), form)
    offset = reader.integer("IDX")
    if reader.peek()[:1].isdigit():
        return _colour(reader, script, buffer, offset)
    tolerance = _tolerance(reader) or _FOR_NUMBERS
    is_exact = tolerance is _FOR_NUMBERS
    comparison = _COMPARISONS[reader.choose(*_COMPARISONS)]
    if not is_exact and comparison != "==":
        raise GCError("a TOLERANCE goes only with EQ")
    words = reader.until()
    if not words:
        raise GCError("EXPECT has no values, so it compares nothing")
    values = read_values(buffer.element, offset, words, _expected)
    return ScriptProbe(
        reader.line, buffer.name, values, comparison if is_exact else "~=", tolerance
    )


def _expected(words: Sequence[str], dtype: np.dtype[Any]) -> Array:
    """Rounding to a half would use up some of the tolerance."""
    return read_numbers(words, np.dtype(np.float32) if dtype == np.float16 else dtype)


def _tolerance(reader: Reader) -> ProbeTolerance | None:
    """The first amount also serves the components that have none."""
    if not reader.accept("TOLERANCE"):
        return None
    words = reader.until(*_COMPARISONS)
    amounts, percent = tolerances([word.removesuffix(",") for word in words])
    if not 1 <= len(amounts) <= 4:
        raise GCError(f"TOLERANCE takes one to four values, not {len(amounts)}")
    amounts, percent = (amounts + amounts[:1] * 3)[:4], (percent + percent[:1] * 3)[:4]
    return ProbeTolerance(amounts, percent, for_integers=True, nan_is_equal=True)


def _colour(reader: Reader, script: Script, buffer: Buffer, x: int) -> ColourProbe:
    y, width, height = reader.integer("y"), reader.setting("SIZE", 1), reader.integer("a height", 1)
    channels = reader.choose("EQ_RGB", "EQ_RGBA").removeprefix("EQ_")
    colour = tuple(reader.integer(f"a value of {each}", 0, 255) / 255 for each in channels)
    image = script.images.get(buffer.name)
    if image is None:
        raise GCError(f"EQ_{channels} needs an image, and {buffer} is none")
    if x + width > image.width or y + height > image.height:
        raise GCError(f"the rectangle ends at ({x + width}, {y + height}), outside the {image}")
    rows, columns = slice(y, y + height), slice(x, x + width)
    tolerance = _tolerance(reader) or _FOR_COLOURS
    return ColourProbe(reader.line, buffer.name, image, rows, columns, colour, tolerance)


def _comparison(reader: Reader, buffer: Buffer, other: Buffer, form: str) -> BufferComparison:
    element, amount = buffer.element, 0.0
    if buffer is other or not buffer.length:
        raise GCError(f"{form} compares nothing unless it has two buffers that are not empty")
    if element != other.element:
        raise GCError(f"{buffer} and {other} have different types")
    if buffer.length != other.length:
        raise GCError(f"{buffer} and {other} have different sizes")
    if form != "EQ_BUFFER":
        reader.choose("TOLERANCE")
        (amount, *more), percent = tolerances([reader.word("a number").strip() or "?"])
        if more or any(percent):
            raise GCError(f"the TOLERANCE of {form} is one number, and no percentage")
    if _MEASURES[form] == "histograms" and [f.dtype for f in element.fields] != [np.uint8] * 4:
        raise GCError(f"{form} takes texels of four unsigned bytes, as R8G8B8A8_UNORM has")
    return BufferComparison(
        reader.line, buffer.name, other.name, element, buffer.length, _MEASURES[form], amount
    )
