"""Choosing the glslang executable."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gcrun.core.errors import UnsupportedError
from gcrun.core.files import write_atomically
from gcrun.toolchain import store
from gcrun.toolchain.components import GLSLANG

# The first release with both KHR and NV2 cooperative matrices.
CURRENT = (15, 1)

_VERSION = re.compile(rb"Glslang Version: *(?:\d+:)?(\d+(?:\.\d+)+)")
_SETTINGS = ("GCRUN_GLSLANG", "GCRUN_CACHE_DIR", "GCRUN_OFFLINE", "PATH")


@dataclass(frozen=True)
class Tool:
    path: Path
    version: str

    @property
    def release(self) -> tuple[int, ...]:
        """The version as numbers, for comparing."""
        return tuple(int(part) for part in re.findall(r"\d+", self.version))


def glslang() -> Tool:
    """$GCRUN_GLSLANG, a current one on PATH, the cached or fetched one, or an old one on PATH."""
    settings = tuple(os.environ.get(name) for name in _SETTINGS)
    if not os.access(_choose(settings).path, os.X_OK):  # the cache was emptied meanwhile
        _choose.cache_clear()
    return _choose(settings)


def spirv_val() -> Path | None:
    """The SPIR-V validator beside glslang, else the one on PATH, else the fetched one or None."""
    found = shutil.which("spirv-val", path=glslang().path.parent) or shutil.which("spirv-val")
    if found:
        return Path(found)
    with suppress(UnsupportedError):
        return store.ensure(GLSLANG).folder / "bin/spirv-val"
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
    system = _identify("glslang") or _identify("glslangValidator")
    if system is None:
        return _cached(store.ensure(GLSLANG))
    if system.release >= CURRENT:
        return system
    newer = store.upgrade(GLSLANG, f"glslang {system.version}")
    return _cached(newer) if newer else system


def _cached(installed: store.Installed) -> Tool:
    return Tool(installed.folder / GLSLANG.binaries[0], installed.version)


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
