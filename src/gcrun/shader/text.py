"""Reading text files as editors save them, within a size limit."""

from __future__ import annotations

import codecs
from pathlib import Path

from gcrun.core.errors import GCError

MAX_SOURCE_BYTES = 16 * 2**20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Spaces that word processors and web pages leave in code, and marks left by joining files.
_INVISIBLE = str.maketrans(
    {"\xa0": " ", "\u202f": " ", "\f": " ", "\v": " ", "\u200b": None, "\ufeff": None}
)


def too_large(name: str) -> GCError:
    return GCError(f"{name} is larger than the limit of {MAX_SOURCE_BYTES // 2**20} MiB")


def read_limited(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SOURCE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise GCError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
    if len(data) > MAX_SOURCE_BYTES:
        raise too_large(str(path))
    return data


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:256]
    for start, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if head[start::2].count(0) > len(head) // 4 and not head[1 - start :: 2].count(0):
            return encoding
    return "utf-8"


def decode(data: bytes | str, name: str) -> str:
    """Text with plain newlines and spaces, from UTF-8, UTF-16, UTF-32 or an 8-bit code page."""
    if len(data) > MAX_SOURCE_BYTES:
        raise too_large(name)
    if isinstance(data, bytes):
        encoding = _encoding(data)
        try:
            data = data.decode(encoding)
        except UnicodeDecodeError as error:
            if encoding != "utf-8":
                raise GCError(f"{name} is damaged {encoding.upper()} text") from error
            data = error.object.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    text = data.rstrip("\0\x1a")
    if "\0" in text:
        raise GCError(f"{name} is neither text nor SPIR-V")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else text.translate(_INVISIBLE)
