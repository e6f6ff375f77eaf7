"""printf's formats, with the vectors that Vulkan adds to them, as in %v3f."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gcrun.core.dtypes import Array

_SPECIFIER = re.compile(
    r"%%|%(?:v\d)?([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:v\d)?(?:hh?|ll?|z)?(ul|[diuoxXpfFeEgGaA])"
)


def formatted(text: str, values: Sequence[Array]) -> str:
    """Each value is flat, and has its type in the shader whatever its specifier says."""
    waiting = iter(values)

    def fill(specifier: re.Match[str]) -> str:
        if specifier[0] == "%%":
            return "%"
        value = next(waiting, None)
        if value is None:
            return specifier[0]
        return ", ".join(_number(each, *specifier.groups()) for each in value)

    return _SPECIFIER.sub(fill, text)


def _number(number: np.generic[Any], options: str, letter: str) -> str:
    if letter in "aA":
        text = re.sub(r"\.?0*p", "p", float(number.item()).hex())
        return text.upper() if letter == "A" else text
    if letter in "fFeEgG":
        return str(f"%{options}{letter}" % number.item())
    if isinstance(number, np.floating) and letter not in "oxX":
        return str(number)
    sign, letter = "i" if letter in "di" else "u", {"ul": "u", "p": "x"}.get(letter, letter)
    return str(f"%{options}{letter}" % number.view(f"{sign}{number.itemsize}").item())
