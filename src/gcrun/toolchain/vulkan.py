"""Choosing the Vulkan loader, the software driver and the validation layer."""

from __future__ import annotations

import ctypes
import json
import os
from pathlib import Path

from gcrun.toolchain import store
from gcrun.toolchain.components import LAVAPIPE, LOADER, MANIFEST, VALIDATION

SYSTEM_LOADER = "libvulkan.so.1"

# Older layers take valid use of a current driver's extensions for errors.
_CURRENT_LAYER = (1, 4)


def vulkan_loader() -> str:
    """What to dlopen: the system's loader, else the cached one, fetched if need be."""
    try:
        ctypes.CDLL(SYSTEM_LOADER)
    except OSError:
        return str(store.ensure(LOADER).folder / LOADER.binaries[0])
    return SYSTEM_LOADER


def lavapipe(*, fetch: bool) -> Path | None:
    """The manifest of the cached lavapipe. With `fetch`, never None."""
    installed = store.ensure(LAVAPIPE) if fetch else store.find(LAVAPIPE)
    return installed.folder / MANIFEST if installed else None


def validation_layer() -> Path:
    """A folder for VK_ADD_LAYER_PATH: the cached layer, a current system one, or a fetched one."""
    installed = store.find(VALIDATION)
    if installed is None:
        system = _system_layer()
        if system is None:
            installed = store.ensure(VALIDATION)
        else:
            folder, version = system
            if version < _CURRENT_LAYER:
                installed = store.upgrade(VALIDATION, f"the validation layer in {folder}")
            if installed is None:
                return folder
    return (installed.folder / MANIFEST).parent


def _system_layer() -> tuple[Path, tuple[int, ...]] | None:
    """The folder and API version of the first validation layer in the loader's usual places."""
    shares = os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share"
    folders = [
        *os.environ.get("VK_LAYER_PATH", "").split(":"),
        *os.environ.get("VK_ADD_LAYER_PATH", "").split(":"),
        *(f"{base}/vulkan/explicit_layer.d" for base in ["/etc", *shares.split(":")] if base),
    ]
    for folder in map(Path, filter(None, folders)):
        try:
            layer = json.loads((folder / Path(VALIDATION.manifest).name).read_bytes())["layer"]
            return folder, tuple(int(part) for part in layer["api_version"].split("."))
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            continue
    return None
