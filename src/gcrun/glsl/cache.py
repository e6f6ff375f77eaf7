"""Results of the shader tools, kept on disk by content. The cache may fail; nothing else does."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from gcrun import toolchain
from gcrun.core.files import write_atomically

_FORMAT = "1"
_SUM_BYTES = 32


def digest(*parts: str | bytes) -> str:
    total = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="replace") if isinstance(part, str) else part
        total.update(len(data).to_bytes(8, "little") + data)
    return total.hexdigest()


def _folder() -> Path:
    return toolchain.cache_dir() / "shaders" / _FORMAT


def read_entry(path: Path, key: str) -> bytes | None:
    """What `write_entry` stored, unless it is missing or damaged."""
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:_SUM_BYTES].hex() == digest(key, entry[_SUM_BYTES:]):
            return entry[_SUM_BYTES:]
    return None


def write_entry(path: Path, key: str, data: bytes) -> None:
    with contextlib.suppress(OSError):
        write_atomically(path, bytes.fromhex(digest(key, data)) + data)


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """The bytes stored under a digest. An entry that is missing or damaged is built and stored."""
    path = _folder() / key[:2] / key[2:]
    if (data := read_entry(path, key)) is None:
        write_entry(path, key, data := build())
    return data
