"""What drivers have compiled, kept on disk. The cache may fail; nothing else does.

Each entry is a file of its own, so processes share the folder without locks. Drivers trust what
they are given, so an entry carries a checksum.
"""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from gcrun import toolchain
from gcrun.core.sizes import round_up
from gcrun.glsl.cache import digest, read_entry, write_entry

MAX_BYTES = 256 << 20
_FORMAT = "1"
_FOLDERS = 16  # each is held to its share of the bytes, so that a store lists only one
_BLOCK_BYTES = 4096


def _path(key: bytes) -> Path:
    name = digest(key)
    return toolchain.cache_dir() / "pipelines" / _FORMAT / str(int(name, 16) % _FOLDERS) / name


def load(key: bytes) -> bytes:
    """The bytes stored under a key. They are empty if the entry is missing or damaged."""
    path = _path(key)
    with contextlib.suppress(OSError):
        os.utime(path)
    return read_entry(path, path.name) or b""


def store(key: bytes, data: bytes) -> None:
    """Keep an entry, and remove the least recently used ones that no longer fit."""
    path, room = _path(key), MAX_BYTES // _FOLDERS
    if len(data) >= room:
        return
    write_entry(path, path.name, data)
    with contextlib.suppress(OSError):
        entries = [(each.stat(), each) for each in path.parent.iterdir()]
        for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
            room -= round_up(status.st_size, _BLOCK_BYTES)
            if room < 0:
                entry.unlink(missing_ok=True)
