"""Building a program, and working out where each of its inputs goes."""

from __future__ import annotations

import ctypes
import re
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gcrun.backends.gles import api
from gcrun.backends.gles.gl import GL, query
from gcrun.backends.gles.source import DriverSource
from gcrun.backends.gles.uniforms import LooseUniforms
from gcrun.core.errors import CompileError, UnsupportedError
from gcrun.spirv.slots import Slot, SlotKind

if TYPE_CHECKING:
    from gcrun.shader.compiler import Shader

# A buffer target with a binding number, or loose uniforms.
Point: TypeAlias = tuple[int, int] | LooseUniforms

_TEXT_BYTES = 4096


class _Kind(NamedTuple):
    """GL's names for a kind of slot."""

    target: int
    interface: int
    max_bindings: int
    barrier: int


KINDS = {
    SlotKind.STORAGE: _Kind(
        api.SHADER_STORAGE_BUFFER,
        api.SHADER_STORAGE_BLOCK,
        api.MAX_SHADER_STORAGE_BUFFER_BINDINGS,
        api.SHADER_STORAGE_BARRIER_BIT,
    ),
    SlotKind.UNIFORM: _Kind(
        api.UNIFORM_BUFFER,
        api.UNIFORM_BLOCK,
        api.MAX_UNIFORM_BUFFER_BINDINGS,
        api.UNIFORM_BARRIER_BIT,
    ),
}

# A log line starts with "0:12(5):" from Mesa, "0(12) :" from NVIDIA, "ERROR: 0:12:" from others.
_PLACE = re.compile(r"^(?:\w+: )?\d+(?::(\d+)(?:\(\d+\))?|\((\d+)\)) ?:", re.M)


class GlesProgram:
    """Made on the driver's thread. Once dropped, on any thread, its name goes into `dropped`.

    `points` follow the interface's slots, and end with one for the push constants if `has_push`.
    """

    def __init__(self, gl: GL, shader: Shader, source: DriverSource, dropped: deque[int]) -> None:
        interface = source.interface
        self.points: list[Point] = [
            LooseUniforms(gl, slot.blocks[0].type)
            if slot.loose
            else _buffer_point(gl, slot, shader.name)
            for slot in interface.slots
        ]
        if source.params_binding is not None:
            self.points.append((api.UNIFORM_BUFFER, source.params_binding))
        elif interface.push:  # with #ifdef VULKAN, the same names may be loose uniforms here
            self.points.append(LooseUniforms(gl, interface.push.type))
        self.has_push = len(self.points) > len(interface.slots)
        self.slots = interface.slots
        self.has_uniform_blocks = any(
            s.kind is SlotKind.UNIFORM and not s.loose for s in self.slots
        )

        self.name: int = gl.CreateProgram()
        weakref.finalize(self, dropped.append, self.name)
        _build(gl, self.name, shader, source.text)
        for stray in self._connect(gl):
            raise UnsupportedError(
                f"{shader.name} uses {stray!r} on GLES, but does not declare it in the same way "
                "where VULKAN is defined, so no argument can reach it"
            )

    def _connect(self, gl: GL) -> Iterator[str]:
        """Match what the driver says the program uses with the points; yield what is left over."""
        loose = [point for point in self.points if isinstance(point, LooseUniforms)]
        for name, (location, count) in _resources(
            gl, self.name, api.UNIFORM, api.LOCATION, api.ARRAY_SIZE
        ):
            is_loose = location >= 0 and not name.startswith("gl_")
            if is_loose and not any(each.claim(name, location, count) for each in loose):
                yield name
        for kind in KINDS.values():
            for name, (binding,) in _resources(gl, self.name, kind.interface, api.BUFFER_BINDING):
                if (kind.target, binding) not in self.points:
                    yield name


def _buffer_point(gl: GL, slot: Slot, shader_name: str) -> tuple[int, int]:
    if slot.binding >= (count := gl.integer(KINDS[slot.kind].max_bindings)):
        raise UnsupportedError(
            f"{shader_name}: {slot.name!r} has binding = {slot.binding}, and this GLES driver's "
            f"{slot.kind} bindings end at {count - 1}; renumber it, or use a Vulkan device"
        )
    return KINDS[slot.kind].target, slot.binding


def _build(gl: GL, program: int, shader: Shader, text: str) -> None:
    stage = gl.CreateShader(api.COMPUTE_SHADER)
    try:
        gl.ShaderSource(stage, 1, ctypes.byref(ctypes.c_char_p(text.encode())), None)
        gl.CompileShader(stage)
        if not query(gl.GetShaderiv, stage, api.COMPILE_STATUS):
            raise _rejected(gl, shader, _text(gl.GetShaderInfoLog, stage))
        gl.AttachShader(program, stage)
        gl.LinkProgram(program)
        if not query(gl.GetProgramiv, program, api.LINK_STATUS):
            raise _rejected(gl, shader, _text(gl.GetProgramInfoLog, program))
    finally:
        gl.DeleteShader(stage)


def _rejected(gl: GL, shader: Shader, log: str) -> CompileError:
    gl.check()  # nothing compiles in a lost context

    def place(match: re.Match[str]) -> str:
        return f"{shader.source.line(int(match[1] or match[2]))}:" if shader.source else match[0]

    return CompileError(f"the GLES driver rejected {shader.name}:\n{_PLACE.sub(place, log)}")


def _text(function: Callable[..., None], *arguments: int) -> str:
    text = ctypes.create_string_buffer(_TEXT_BYTES)
    function(*arguments, _TEXT_BYTES, None, text)
    return text.value.decode(errors="replace").strip()


def _resources(gl: GL, program: int, kind: int, *wanted: int) -> Iterator[tuple[str, list[int]]]:
    """The name and the `wanted` properties of each active resource of a kind."""
    count = len(wanted)
    properties, values = (ctypes.c_uint * count)(*wanted), (ctypes.c_int * count)()
    for index in range(query(gl.GetProgramInterfaceiv, program, kind, api.ACTIVE_RESOURCES)):
        gl.GetProgramResourceiv(program, kind, index, count, properties, count, None, values)
        yield _text(gl.GetProgramResourceName, program, kind, index), list(values)
