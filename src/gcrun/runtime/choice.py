"""Finding devices by name, and ending them in order at exit and at a fork."""

from __future__ import annotations

import atexit
import ctypes
import importlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from gcrun.backends.info import SIMULATOR, DeviceInfo
from gcrun.core.errors import GCError, UnsupportedError, did_you_mean
from gcrun.runtime.device import Device

DeviceLike: TypeAlias = Device | str | None

BACKENDS = ("vulkan", "gles")
_KINDS = ("gpu", "cpu")
_GPU_NODES = ("dri/renderD*", "nvidia*", "mali*", "kgsl*", "dxg")
_FORKED = (
    "this process was forked from one that had already loaded a GPU driver, and drivers do not "
    "survive a fork; start workers with multiprocessing's 'spawn' or 'forkserver' method"
)

_lock = threading.RLock()
_open: dict[str, Device] = {}  # by id, and by each name that has led to it
_driver_pid: int | None = None
on_open: list[Callable[[Device], None]] = []  # each is told of every device that opens


def device(name: str | None = None) -> Device:
    """The device called `name`: "vulkan", "gles", "vulkan:1", "gpu", "cpu", "sim" or "sim:amd".

    With no name it is $GCRUN_DEVICE, else the best real one. Each is opened once per process.
    """
    if name is None:
        name = os.environ.get("GCRUN_DEVICE", "")
    if not isinstance(name, str):
        raise GCError(f"a device is named by a string such as 'vulkan:0', not {name!r}")
    head, colon, rest = name.strip().partition(":")
    name = head.lower() + colon + rest  # the rest may be the path of a simulator's profile
    with _lock:
        if name not in _open or not _open[name].internal.usable:
            info = _find(name)
            if info.id not in _open or not _open[info.id].internal.usable:
                if info.id in _open:
                    _open[info.id].close()
                _open[info.id] = open_anew(info)
                for listener in on_open:
                    listener(_open[info.id])
            _open[name] = _open[info.id]
        return _open[name]


def devices() -> list[DeviceInfo]:
    """Every real device of every backend. The simulator is not among them."""
    return list(_listed(BACKENDS, []))


def open_devices() -> list[Device]:
    with _lock:
        return [opened for opened in dict.fromkeys(_open.values()) if opened.internal.usable]


def as_device(value: DeviceLike) -> Device:
    return value if isinstance(value, Device) else device(value)


def open_anew(info: DeviceInfo) -> Device:
    """The device with a context of its own, whether or not it is open already."""
    if info.is_simulated:
        from gcrun.backends.sim.backend import SimBackend

        return Device(SimBackend(info))
    return Device(_backend(info.backend).open_device(info.index))


def _backend(name: str) -> ModuleType:
    global _driver_pid
    if _driver_pid not in (None, os.getpid()):
        raise GCError(_FORKED)
    _driver_pid = os.getpid()
    return importlib.import_module(f"gcrun.backends.{name}")


def _listed(backends: Sequence[str], problems: list[str]) -> Iterator[DeviceInfo]:
    """Devices, loading each backend only when it is reached."""
    for name in backends:
        try:
            yield from _backend(name).list_devices()
        except UnsupportedError as error:
            problems.append(f"{name}: {error}")


def _find(name: str) -> DeviceInfo:
    found: DeviceInfo | None = None
    if name.partition(":")[0] == SIMULATOR:
        from gcrun.backends.sim import describe, profiles

        profile = name.partition(":")[2]
        found = profiles.load(profile) if profile not in ("", "0") else describe.GENERIC
    elif name in _KINDS:
        found = next((d for d in _listed(BACKENDS, []) if d.is_gpu == (name == "gpu")), None)
    elif match := re.fullmatch(rf"({'|'.join(BACKENDS)})(?::([0-9]{{1,9}}))?", name):
        if match[1] == "gles":  # its driver is fetched only for those who name it
            _backend("gles").provide_driver()
        found = next((d for d in _listed([match[1]], []) if d.index == int(match[2] or 0)), None)
    elif not name:
        found = next(_listed(BACKENDS, []), None)
        if found and not found.is_gpu and _may_have_gpu():
            found = next((d for d in _listed(BACKENDS, []) if d.is_gpu), found)
    if found is None:
        raise UnsupportedError(_not_found(name))
    return found


def _may_have_gpu() -> bool:
    """Whether it is worth loading EGL to look for a GPU that Vulkan did not find."""
    return any(any(Path("/dev").glob(pattern)) for pattern in _GPU_NODES)


def _not_found(name: str) -> str:
    problems: list[str] = []
    lines = [f"  {info}" for info in _listed(BACKENDS, problems)]
    known = (*BACKENDS, *_KINDS, SIMULATOR)
    hint = "" if name.partition(":")[0] in known else did_you_mean(name, known)
    headline = f"there is no device {name!r}.{hint}" if name else "there is no device."
    return "\n".join([headline, *(["The devices are:", *lines] if lines else []), *problems])


@atexit.register
def _close_all() -> None:
    for opened in list(_open.values()):
        opened.close()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for opened in _open.values():
        opened.internal.disown(_FORKED)
    if _driver_pid is not None:
        _skip_inherited_exit_handlers()


def _skip_inherited_exit_handlers() -> None:
    """Have C's exit() flush its files and end this process at once, when Python has finished.

    A forked child shares the driver's kernel objects with its parent, and the driver's exit
    handlers would tear them down or wait for threads that the child does not have.
    """
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # the handlers run in reverse order; this one gets the status
        libc.on_exit(libc["_exit"], None)
        libc["__cxa_atexit"](libc.fflush, None, None)


os.register_at_fork(after_in_child=_after_fork)
