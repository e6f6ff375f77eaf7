"""Choosing glslang and the SPIR-V tools."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from gcrun.core.errors import UnsupportedError
from gcrun.core.files import write_atomically
from gcrun.toolchain import store
from gcrun.toolchain.components import GLSLANG
from gcrun.toolchain.store import Tool

_VERSION = re.compile(rb"Glslang Version: *(?:\d+:)?(\d+(?:\.\d+)+)")
_SETTINGS = ("GCRUN_GLSLANG", "GCRUN_CACHE_DIR", "GCRUN_OFFLINE", "PATH")


def glslang() -> Tool:
    """$GCRUN_GLSLANG, a current one on PATH, the cached or fetched one, or an old one on PATH."""
    settings = tuple(os.environ.get(name) for name in _SETTINGS)
    if not os.access(_choose(settings).path, os.X_OK):  # the cache was emptied meanwhile
        _choose.cache_clear()
    return _choose(settings)


def spirv_tool(name: str, *, required: bool = True) -> Path | None:
    """spirv-val, -as or -opt: the one beside glslang, else on PATH, else the fetched one.

    Unless it is `required`, nothing is fetched, and PATH's is left alone: it may be too old for
    what glslang writes.
    """
    found = shutil.which(name, path=glslang().path.parent) or (required and shutil.which(name))
    if found:
        return Path(found)
    with suppress(UnsupportedError):
        cached = (store.ensure if required else store.find)(GLSLANG, f"bin/{name}")
        return cached.path.with_name(name) if cached else None
    return None


@functools.lru_cache(maxsize=8)
def _choose(settings: tuple[str | None, ...]) -> Tool:
    override = settings[0]
    if override:
        tool = _identify(override)
        if tool is None:
            raise UnsupportedError(
                f"GCRUN_GLSLANG is {override!r}, which is not a working glslang executable. "
                "Correct it or unset it"
            )
        return tool
    return store.choose(GLSLANG, _identify("glslang") or _identify("glslangValidator"))


def _identify(command: str) -> Tool | None:
    """The version is kept on disk, so that a run on cached shaders starts no process."""
    found = shutil.which(command)
    if found is None:
        return None
    path = Path(found).absolute()
    status = path.stat()
    identity = repr((path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    note = store.root() / "versions" / hashlib.sha256(identity.encode()).hexdigest()[:32]
    with suppress(OSError):
        if match := _VERSION.search(note.read_bytes()):
            return Tool(path, match[1].decode())
    try:
        result = subprocess.run(
            [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = _VERSION.search(result.stdout)
    if match is None:
        return None
    with suppress(OSError):
        write_atomically(note, result.stdout)
    return Tool(path, match[1].decode())
