"""Declaring and loading C entry points.

PyOpenGL is not used: it picks one window system for the whole process at import, from environment
variables that belong to the host program, and its calls take twice as long.
"""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable
from typing import Any

# One letter per C type.
_TYPES: dict[str, Any] = {
    "v": None,
    "i": ctypes.c_int,
    "u": ctypes.c_uint,
    "b": ctypes.c_ubyte,
    "z": ctypes.c_ssize_t,
    "q": ctypes.c_uint64,
    "p": ctypes.c_void_p,
    "s": ctypes.c_char_p,
}


def entry(signature: str, *, blocks: bool = True) -> Any:
    """An entry point written "result:arguments". One that never `blocks` keeps the GIL."""
    result, arguments = signature.split(":")
    kind = ctypes.CFUNCTYPE if blocks else ctypes.PYFUNCTYPE
    return kind(_TYPES[result], *(_TYPES[letter] for letter in arguments))


class Functions:
    """A subclass declares entry points; an instance has them loaded, or None where missing."""

    def __init__(self, prefix: str, address_of: Callable[[str], int | None]) -> None:
        for name, prototype in inspect.getmembers(type(self)):
            if name[0].isupper():
                address = address_of(prefix + name)
                setattr(self, name, prototype(address) if address else None)


def symbol(library: ctypes.CDLL, name: str) -> int | None:
    function = getattr(library, name, None)
    return ctypes.cast(function, ctypes.c_void_p).value if function else None
