"""The entry points of one GLES context, and the common ways to call them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, TypeAlias

from gcrun.backends.gles import api
from gcrun.core.errors import DeviceLostError

Call: TypeAlias = tuple[Callable[..., object], tuple[Any, ...]]  # one to make later


class GL(api.GLFunctions):
    """Valid on the thread where a context is current. Extensions must be checked before use."""

    def __init__(self, address_of: Callable[[str], int | None]) -> None:
        super().__init__("gl", address_of)
        self.address_of = address_of

    def string(self, name: int) -> str:
        return bytes(self.GetString(name) or b"").decode(errors="replace")

    def extensions(self) -> frozenset[str]:
        count = self.integer(api.NUM_EXTENSIONS)
        return frozenset(self.GetStringi(api.EXTENSIONS, at).decode() for at in range(count))

    def integer(self, name: int) -> int:
        value = ctypes.c_int64()
        self.GetInteger64v(name, ctypes.byref(value))
        return value.value

    def check(self) -> None:
        """GL skips a command that fails, so after any error the buffers cannot be trusted."""
        code = self.GetError()
        if code == api.CONTEXT_LOST:
            raise lost()
        if code:
            is_full = code == api.OUT_OF_MEMORY
            cause = "ran out of memory" if is_full else f"reported error {code:#06x}"
            raise DeviceLostError(f"the GLES driver {cause} and dropped some of the work")


def lost() -> DeviceLostError:
    return DeviceLostError(
        "the GLES context was lost: the driver reset the device. A shader may have run for too "
        "long or reached outside its buffers"
    )


def new_name(generate: Callable[..., None]) -> int:
    """One object from a glGen function."""
    name = ctypes.c_uint()
    generate(1, ctypes.byref(name))
    return name.value


def delete_name(delete: Callable[..., None], name: int) -> None:
    delete(1, ctypes.byref(ctypes.c_uint(name)))


def query(function: Callable[..., None], *arguments: int) -> int:
    """The integer that a glGet function writes through its last parameter."""
    value = ctypes.c_int()
    function(*arguments, ctypes.byref(value))
    return value.value
