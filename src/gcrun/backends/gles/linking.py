"""Compiling and linking a program, and asking the driver about it."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from gcrun.backends.gles import api
from gcrun.backends.gles.gl import GL, query
from gcrun.core.errors import CompileError

if TYPE_CHECKING:
    from gcrun.glsl.source import Source

_TEXT_BYTES = 4096
# A log line starts with "0:12(5):" from Mesa, "0(12) :" from NVIDIA, "ERROR: 0:12:" from others.
_PLACE = re.compile(r"^(?:\w+: )?\d+(?::(\d+)(?:\(\d+\))?|\((\d+)\)) ?:", re.M)


def link(gl: GL, text: str, name: str, source: Source | None) -> int:
    """A new program. An error names the lines of `source`."""
    program: int = gl.CreateProgram()
    log = _build(gl, program, text)
    if log is None:
        return program
    gl.DeleteProgram(program)
    gl.check()  # nothing compiles in a lost context

    def place(match: re.Match[str]) -> str:
        return f"{source.line(int(match[1] or match[2]))}:" if source else match[0]

    raise CompileError(f"the GLES driver rejected {name}:\n{_PLACE.sub(place, log)}")


def _build(gl: GL, program: int, text: str) -> str | None:
    """The driver's log, if it fails."""
    stage = gl.CreateShader(api.COMPUTE_SHADER)
    try:
        gl.ShaderSource(stage, 1, ctypes.byref(ctypes.c_char_p(text.encode())), None)
        gl.CompileShader(stage)
        if not query(gl.GetShaderiv, stage, api.COMPILE_STATUS):
            return _text(gl.GetShaderInfoLog, stage)
        gl.AttachShader(program, stage)
        gl.LinkProgram(program)
        if not query(gl.GetProgramiv, program, api.LINK_STATUS):
            return _text(gl.GetProgramInfoLog, program)
        return None
    finally:
        gl.DeleteShader(stage)


def _text(function: Callable[..., None], *arguments: int) -> str:
    text = ctypes.create_string_buffer(_TEXT_BYTES)
    function(*arguments, _TEXT_BYTES, None, text)
    return text.value.decode(errors="replace").strip()


def resources(gl: GL, program: int, kind: int, *wanted: int) -> Iterator[tuple[str, list[int]]]:
    """The name and the `wanted` properties of each active resource of a kind."""
    count = len(wanted)
    properties, values = (ctypes.c_uint * count)(*wanted), (ctypes.c_int * count)()
    for index in range(query(gl.GetProgramInterfaceiv, program, kind, api.ACTIVE_RESOURCES)):
        gl.GetProgramResourceiv(program, kind, index, count, properties, count, None, values)
        yield _text(gl.GetProgramResourceName, program, kind, index), list(values)
