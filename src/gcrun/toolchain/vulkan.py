"""Choosing the Vulkan loader, the software driver and the validation layer."""

from __future__ import annotations

import ctypes
import json
import os
from pathlib import Path

from gcrun.toolchain import store
from gcrun.toolchain.components import LAVAPIPE, LOADER, VALIDATION

SYSTEM_LOADER = "libvulkan.so.1"


def vulkan_loader() -> str:
    """What to dlopen: the system's loader, else the cached one, fetched if need be."""
    try:
        ctypes.CDLL(SYSTEM_LOADER)
    except OSError:
        return str(store.ensure(LOADER).path)
    return SYSTEM_LOADER


def lavapipe(*, fetch: bool) -> Path | None:
    """The manifest of the cached lavapipe. With `fetch`, never None."""
    cached = store.ensure(LAVAPIPE) if fetch else store.find(LAVAPIPE)
    return cached.path if cached else None


def validation_layer() -> Path:
    """A folder for VK_ADD_LAYER_PATH: the cached layer, a current system one, or a fetched one."""
    return (store.find(VALIDATION) or store.choose(VALIDATION, _system_layer())).path.parent


def _system_layer() -> store.Tool | None:
    """The first validation layer in the loader's usual places."""
    shares = os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share"
    folders = [
        *os.environ.get("VK_LAYER_PATH", "").split(":"),
        *os.environ.get("VK_ADD_LAYER_PATH", "").split(":"),
        *(f"{base}/vulkan/explicit_layer.d" for base in ["/etc", *shares.split(":")] if base),
    ]
    for folder in map(Path, filter(None, folders)):
        path = folder / Path(VALIDATION.manifest).name
        try:
            return store.Tool(path, str(json.loads(path.read_bytes())["layer"]["api_version"]))
        except (OSError, ValueError, LookupError, TypeError):
            continue
    return None
