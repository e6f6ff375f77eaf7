"""debugPrintfEXT in the text for a GLES driver, which knows neither it nor strings."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable

from gcrun.glsl import tools
from gcrun.glsl.cache import digest
from gcrun.glsl.joining import STRING
from gcrun.glsl.source import Source

_EXTENSION = re.compile(r"^[ \t]*#[ \t]*extension[ \t]+GL_EXT_debug_printf\b.*", re.M)
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]+)|([0-7]{1,3})|(.))")
_LETTERS = str.maketrans("abfnrtv", "\a\b\f\n\r\t\v")
_CALL = re.compile(r"\bdebugPrintfEXT(\s*)\((\s*)(gc_format_\w+)")
_SILENT_CALL = re.compile(r"/\*(gc_format_\w+)\*/")


def format_name(text: str) -> str:
    return f"gc_format_{digest(text)[:16]}"


def _unescaped(escape: re.Match[str]) -> str:
    if escape[3]:
        return escape[3].translate(_LETTERS)
    return chr((int(escape[1], 16) if escape[1] else int(escape[2], 8)) % 256)


def preprocess_silently(source: Source) -> str:
    """The preprocessed text, where each call is a marked expression that prints nothing."""
    if "GL_EXT_debug_printf" not in source.text:
        return tools.preprocess(source)
    text = STRING.sub(lambda each: format_name(_ESCAPE.sub(_unescaped, each[0][1:-1])), source.text)
    text = tools.preprocess(dataclasses.replace(source, text=_EXTENSION.sub("", text)))
    return _CALL.sub(r"/*\3*/\1(\g<2>0", text)


def with_calls(text: str, function: Callable[[str, int], str]) -> str:
    """Each marked expression as a call of `function(format's name, line)`, on 0 and the values."""
    rows = enumerate(text.split("\n"), 1)
    return "\n".join(_with_calls(row, line, function) for line, row in rows)


def _with_calls(row: str, line: int, function: Callable[[str, int], str]) -> str:
    return _SILENT_CALL.sub(lambda mark: function(mark[1], line), row)
