"""Reading text files as editors save them, within a size limit."""

from __future__ import annotations

from pathlib import Path

from gcrun.core.documents import read_bytes
from gcrun.core.errors import GCError
from gcrun.core.text import decode_text

MAX_SOURCE_BYTES = 16 * 2**20

# Spaces that word processors and web pages leave in code, and marks left by joining files.
_INVISIBLE = str.maketrans(
    {"\xa0": " ", "\u202f": " ", "\f": " ", "\v": " ", "\u200b": None, "\ufeff": None}
)


def too_large(name: str) -> GCError:
    return GCError(f"{name} is larger than the limit of {MAX_SOURCE_BYTES // 2**20} MiB")


def read_limited(path: Path) -> bytes:
    return read_bytes(path, MAX_SOURCE_BYTES)


def decode(data: bytes | str, name: str) -> str:
    """Text with plain newlines and spaces, from UTF-8, UTF-16, UTF-32 or an 8-bit code page."""
    if len(data) > MAX_SOURCE_BYTES:
        raise too_large(name)
    if isinstance(data, str):
        data = data.rstrip("\0")
    elif b"\0" not in (unpadded := data.rstrip(b"\0\x1a")):
        data = unpadded
    text = decode_text(data, name, "is neither text nor SPIR-V", any_code_page=True)
    return text if text.isascii() else text.translate(_INVISIBLE)
