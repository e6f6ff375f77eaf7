"""What drivers have compiled, kept on disk. The cache may fail; nothing else does.

Each entry is a file of its own, so processes share the folder without locks. Drivers trust what
they are given, so an entry carries a checksum.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

from gcrun import toolchain
from gcrun.core.files import write_atomically
from gcrun.core.sizes import round_up

MAX_BYTES = 256 << 20
_FORMAT = "1"
_FOLDERS = 16  # each is held to its share of the bytes, so that a store lists only one
_SUM_BYTES = 32
_BLOCK_BYTES = 4096


def _path(key: bytes) -> Path:
    name = hashlib.sha256(key).hexdigest()
    return toolchain.cache_dir() / "pipelines" / _FORMAT / str(int(name, 16) % _FOLDERS) / name


def _checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


def load(key: bytes) -> bytes:
    """The bytes stored under a key. They are empty if the entry is missing or damaged."""
    path, data = _path(key), b""
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:_SUM_BYTES] == _checksum(path, entry[_SUM_BYTES:]):
            data = entry[_SUM_BYTES:]
            os.utime(path)
    return data


def store(key: bytes, data: bytes) -> None:
    """Keep an entry, and remove the least recently used ones that no longer fit."""
    path, room = _path(key), MAX_BYTES // _FOLDERS
    if _SUM_BYTES + len(data) > room:
        return
    with contextlib.suppress(OSError):
        write_atomically(path, _checksum(path, data) + data)
        entries = [(each.stat(), each) for each in path.parent.iterdir()]
        for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
            room -= round_up(status.st_size, _BLOCK_BYTES)
            if room < 0:
                entry.unlink(missing_ok=True)
