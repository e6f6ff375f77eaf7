"""OpenGL ES 3.1 and later, headless, on the system's EGL driver or else a fetched llvmpipe."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import typing

from gcrun import toolchain
from gcrun.backends.gles import egl
from gcrun.backends.gles.backend import GlesBackend
from gcrun.backends.gles.describe import describe
from gcrun.backends.gles.thread import DriverThread
from gcrun.backends.info import DeviceInfo, DeviceKind
from gcrun.backends.protocol import Backend
from gcrun.core.errors import UnsupportedError

_NO_DRIVER = "the system has no OpenGL ES 3.1 driver"


def list_devices() -> list[DeviceInfo]:
    """The devices that can run compute shaders, best first. Nothing is fetched."""
    return [info for info, _ in _devices()]


def provide_driver() -> None:
    """Fetch llvmpipe, unless there is a driver already."""
    found, problem = _survey(None)
    if not found:
        try:
            toolchain.llvmpipe(fetch=True)
        except UnsupportedError as error:
            raise UnsupportedError(f"{_NO_DRIVER} ({problem}); {error}") from error


def open_device(index: int) -> Backend:
    devices = _devices()
    if not 0 <= index < len(devices):
        raise UnsupportedError(f"there is no device gles:{index}")
    return GlesBackend(*devices[index])


def _devices() -> list[tuple[DeviceInfo, egl.Display]]:
    found, problem = _survey(None)
    if found:
        return found
    fetched = toolchain.llvmpipe(fetch=False)
    if fetched is None:
        raise UnsupportedError(
            f"{_NO_DRIVER} ({problem}). {egl.INSTALL}. Or let gcrun fetch a software driver, "
            "with `gcrun setup` or by asking for the device 'gles'"
        )
    found, also = _survey(fetched)
    if not found:
        raise UnsupportedError(
            f"{_NO_DRIVER} ({problem}), and the fetched llvmpipe fails ({also}). {egl.INSTALL}"
        )
    return found


@functools.cache
def _survey(
    fetched: toolchain.EglDriver | None,
) -> tuple[list[tuple[DeviceInfo, egl.Display]], str]:
    """The devices of the `fetched` driver, else of the system's, and why there may be none."""
    try:
        settings = toolchain.environment(fetched.variables if fetched else {})
        with settings, contextlib.closing(DriverThread()) as thread:
            found = thread.call(lambda: _try_displays(egl.library(fetched)), timed=False)
    except UnsupportedError as error:
        return [], str(error)
    found.sort(key=lambda device: typing.get_args(DeviceKind).index(device[0].kind))
    return [
        (dataclasses.replace(info, index=index), display)
        for index, (info, display) in enumerate(found)
    ], ""


def _try_displays(library: egl.EGL) -> list[tuple[DeviceInfo, egl.Display]]:
    """EGL also lists devices that have no driver or are not ours to use."""
    found: list[tuple[DeviceInfo, egl.Display]] = []
    problems: dict[str, None] = {}
    for handles in egl.displays(library):
        for display in (egl.Display(library, handle) for handle in handles):
            try:
                with contextlib.closing(egl.Context(display)) as context:
                    info = describe(context.gl)
            except UnsupportedError as error:
                problems[str(error)] = None
                continue
            # Mesa answers for each GPU that it has no driver for with one more llvmpipe.
            if info.is_gpu or all(info.name != other.name for other, _ in found):
                found.append((info, display))
        if found:
            return found
    raise UnsupportedError("; ".join(problems) or "EGL lists no device")
