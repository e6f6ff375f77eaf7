"""OpenGL ES 3.1 and later, headless, on the system's EGL driver."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import typing

from gcrun.backends.gles import egl
from gcrun.backends.gles.backend import GlesBackend
from gcrun.backends.gles.describe import describe
from gcrun.backends.gles.thread import DriverThread
from gcrun.backends.info import DeviceInfo, DeviceKind
from gcrun.backends.protocol import Backend
from gcrun.core.errors import UnsupportedError


def list_devices() -> list[DeviceInfo]:
    """The devices that can run compute shaders, best first."""
    return [info for info, _ in _devices()]


def open_device(index: int) -> Backend:
    devices = _devices()
    if not 0 <= index < len(devices):
        raise UnsupportedError(f"there is no device gles:{index}")
    return GlesBackend(*devices[index])


@functools.cache
def _devices() -> list[tuple[DeviceInfo, int]]:
    with contextlib.closing(DriverThread()) as thread:
        found = thread.call(_survey, timed=False)
    found.sort(key=lambda device: typing.get_args(DeviceKind).index(device[0].kind))
    return [
        (dataclasses.replace(info, index=index), display)
        for index, (info, display) in enumerate(found)
    ]


def _survey() -> list[tuple[DeviceInfo, int]]:
    """Try every display. EGL also lists devices that have no driver or are not ours to use."""
    found: list[tuple[DeviceInfo, int]] = []
    problems: dict[str, None] = {}
    for displays in egl.displays():
        for display in displays:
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
    reasons = "; ".join(problems) or "EGL lists no device"
    raise UnsupportedError(f"no OpenGL ES 3.1 driver was found ({reasons}). {egl.INSTALL}")
