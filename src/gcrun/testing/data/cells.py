"""What the text of a cell means, and whether it suits its column's type."""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
import warnings
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any, NamedTuple, TypeAlias

from gcrun.core.documents import checked_float
from gcrun.core.errors import GCError

Converter: TypeAlias = Callable[[Any], object]

NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([., '])\d{3}(\2\d{3})*)((?!\2)[.,]\d+)?")
_TEXTS = (str, PurePath)
_LONGEST_NUMBER = 4000  # characters; int() refuses much more
_SHAPE = re.compile(r"\d+(\s*x\s*\d+)+", re.IGNORECASE)
# Other ways to type the same thing. Unicode's own list would also turn 10 squared into 102.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2212\u2019\xd7\xa0\u2007\u2009\u202f", "-'x    "
)


class Cell(NamedTuple):
    """Text that is read only once it is known that its column is wanted."""

    text: str
    delimiter: str = ","


def column_name(heading: str) -> str:
    """A heading as a lower-case name that a test can take as an argument. "#" stays as it is."""
    plain = unicodedata.normalize("NFKC", heading).strip().lower()
    return re.sub(r"\W+", "_", plain).strip("_") or plain


def _meaning(cell: Cell) -> object:
    """A number (an int or a Decimal), a truth value, a shape such as 3x4, or the text itself."""
    text = cell.text.translate(_PLAIN)
    if len(text) > _LONGEST_NUMBER:
        return cell.text
    if grouped := _GROUPED.fullmatch(text):
        whole, mark, repeated, fraction = grouped.groups("")
        if repeated or fraction or mark not in ".,":
            text = whole.replace(mark, "") + fraction
        elif mark == "," or cell.delimiter == ";":
            raise GCError(
                f"{cell.text} could be {text.replace(mark, '')} or a fraction; write it with no "
                f"thousands separator, or as {text}0"
            )
    if NUMBER.fullmatch(number := text.replace(",", ".", 1)):
        if number.lstrip("+-").isdecimal():
            return int(number)
        return Decimal(number if checked_float(number) else re.split("[eE]", number)[0])
    if re.fullmatch(r"0[xX]\d\d+", text):
        raise GCError(
            f"{text} could be hexadecimal or a shape; write it in decimal, or as 0 x {text[2:]}"
        )
    if _SHAPE.fullmatch(text):
        return tuple(map(int, re.findall(r"\d+", text)))
    return {"true": True, "false": False}.get(text.lower(), cell.text)


def _convert(value: Any, convert: Converter, kind: type) -> object:
    """A type must hold the value as it is, but for a float's rounding."""
    if kind is bool:
        fits = value in (0, 1)
    elif issubclass(kind, numbers.Integral):
        # A spreadsheet shows a long number as 1.23457E+17.
        is_short = isinstance(value, Decimal) and "E" in str(value)
        may_be_rounded = (is_short or isinstance(value, float)) and abs(value) >= 2**53
        fits = not (may_be_rounded or isinstance(value, bool)) and int(value) == value
        value = int(value)
    elif issubclass(kind, Decimal | Fraction):
        fits = not isinstance(value, bool | tuple)
        value = repr(value) if isinstance(value, float) else value
    elif issubclass(kind, numbers.Real):
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            result: Any = convert(value)
        fits = not isinstance(value, bool) and math.isinf(result) == math.isinf(float(value))
    else:
        fits = not (kind in (tuple, list) and isinstance(value, str))
    if not fits:
        raise ValueError
    return convert(value)


def cell_value(name: str, value: object, convert: Converter | None) -> object:
    """A cell or a value from JSON, for the column `name`."""
    kind = convert if isinstance(convert, type) else object
    if isinstance(value, Cell):
        value = value.text if issubclass(kind, _TEXTS) else _meaning(value)
    elif isinstance(value, str) and convert is not None and not issubclass(kind, _TEXTS):
        meaning = _meaning(Cell(value))
        is_altered = type(meaning) in (int, Decimal) and str(meaning) != value  # such as "007"
        value = value if is_altered and not issubclass(kind, numbers.Number) else meaning
    if isinstance(value, Decimal) and not issubclass(kind, (Decimal, numbers.Rational)):
        value = float(value)
    try:
        return value if convert is None else _convert(value, convert, kind)
    except GCError as error:
        raise GCError(f"{name}: {error}") from None
    except (ValueError, TypeError, ArithmeticError):
        kinds: dict[object, str] = {int: "a whole number", float: "a number", bool: "true or false"}
        other = f"a valid {convert.__name__}" if isinstance(convert, type) else "valid"
        shown = str(value).lower() if isinstance(value, Decimal) else repr(value)
        raise GCError(f"{name} is {shown:.80}, which is not {kinds.get(convert, other)}") from None
