"""Checks shared by everything that takes a name or a number from a caller."""

from __future__ import annotations

import ctypes
import enum
import numbers
import os
from typing import TypeVar

from gcrun.core.errors import GCError, did_you_mean

E = TypeVar("E", bound=enum.Enum)


def as_enum(kind: type[E], value: object, what: str) -> E:
    """The member of `kind` that `value` is, or names in any letter case."""
    if isinstance(value, kind):
        return value
    if isinstance(value, str) and value.upper() in kind.__members__:
        return kind[value.upper()]
    names = [name.lower() for name in kind.__members__]
    raise GCError(
        f"{value!r} is not a known {what}; choose from {', '.join(names)}."
        + did_you_mean(str(value), names)
    )


def as_int(value: object, what: str, low: int | None = None, high: int | None = None) -> int:
    """`value` as an int within [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise GCError(f"{what} must be an integer, not {value!r}")
    number = int(value)
    if low is not None and number < low:
        raise GCError(f"{what} must be at least {low}, not {number}")
    if high is not None and number > high:
        raise GCError(f"{what} must be at most {high}, not {number}")
    return number


def as_float32(value: object, what: str) -> float:
    """`value` rounded to float32, as the shaders will see it."""
    if type(value) is not float and not isinstance(value, numbers.Real):
        raise GCError(f"{what} must be a real number, not {value!r}")
    try:
        return ctypes.c_float(float(value)).value
    except OverflowError:
        raise GCError(f"{what} is too large for a float") from None


def env_flag(name: str) -> bool:
    """Whether the environment variable is set to anything but a spelling of "no"."""
    return os.environ.get(name, "").strip().lower() not in ("", "0", "false", "no", "off")
