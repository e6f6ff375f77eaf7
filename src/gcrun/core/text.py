"""Turning the bytes of a user's file into text."""

from __future__ import annotations

import codecs

from gcrun.core.errors import GCError

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)


def decode_text(data: bytes | str, name: str, refusal: str, *, any_code_page: bool = False) -> str:
    """Text with plain newlines, from UTF-8, UTF-16, UTF-32 or Windows-1252.

    `refusal` follows the name in the message for data that are not text.
    With `any_code_page`, for text in which only ASCII matters, a byte that Windows-1252 lacks
    becomes U+FFFD.
    """
    if isinstance(data, bytes):
        encoding, content = "ascii", data.rstrip(b"\x1a")  # DOS's end of file
        if not content.isascii() or b"\0" in content:  # spares most runs a slow import
            import chardet

            found = chardet.detect(content, max_bytes=len(content), include_encodings=_ENCODINGS)
            if found["encoding"] is None:
                raise GCError(f"{name} {refusal}")
            encoding = codecs.lookup(found["encoding"]).name
        try:
            lenient = any_code_page and encoding == "cp1252"
            data = data.decode(encoding, "replace" if lenient else "strict")
        except UnicodeDecodeError as error:
            raise GCError(
                f"{name} is damaged {encoding.upper()} text, or in another encoding, at byte "
                f"{error.start}; save it as UTF-8"
            ) from None
    text = data.rstrip("\x1a").removeprefix("\xef\xbb\xbf")  # UTF-8's mark on 8-bit text
    if "\0" in text:
        raise GCError(f"{name} {refusal}")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
