"""Commands, and their translation into GL calls.

A command is plain data that owns no GL object, so it can be dropped on any thread.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

from gcrun.backends.gles import api, buffers
from gcrun.backends.gles.buffers import Buffer
from gcrun.backends.gles.gl import GL
from gcrun.backends.gles.program import GlesProgram
from gcrun.backends.protocol import Binding, GridSize
from gcrun.core.sizes import round_up

Call: TypeAlias = tuple[Callable[..., object], tuple[Any, ...]]


class GlesDispatch(NamedTuple):
    program: GlesProgram
    bindings: tuple[Binding, ...]  # follow program.points
    groups: GridSize
    readers: int  # the barrier bits that it needs after an earlier dispatch


class Write(NamedTuple):
    buffer: Buffer
    offset: int
    data: bytes


class Release(NamedTuple):
    buffer: Buffer


Command: TypeAlias = GlesDispatch | Write | Release

_ALL_READERS = (
    api.SHADER_STORAGE_BARRIER_BIT | api.UNIFORM_BARRIER_BIT | api.BUFFER_UPDATE_BARRIER_BIT
)
_VEC4 = 16  # GL counts a uniform block's size in these


class Encoder:
    """Makes the calls of one batch, leaving out those that would change nothing.

    The batch's uniform blocks and push constants share the buffer `stream`, filled by `upload`.
    """

    def __init__(self, gl: GL, stream: int, alignment: int) -> None:
        self._gl = gl
        self._stream = stream
        self._alignment = max(alignment, _VEC4)
        self._blocks = bytearray()
        self._offsets: dict[bytes, int] = {}
        self._state: dict[Hashable, object] = {}
        self._unseen_by = 0  # barrier bits of the readers that may not see shaders' writes yet
        self._calls: list[Call] = []

    def encode(self, commands: Iterable[Command]) -> list[Call]:
        """Calls to make after those returned before."""
        self._calls = []
        for command in commands:
            if isinstance(command, GlesDispatch):
                self._dispatch(command)
            elif isinstance(command, Release):
                self._calls.append((buffers.delete, (self._gl, command.buffer)))
            else:
                self._write(command)
        return self._calls

    def finish(self) -> list[Call]:
        """The calls that end the batch."""
        self._calls = []
        self._barrier(_ALL_READERS)
        return self._calls

    def upload(self) -> None:
        if self._blocks:
            self._gl.BindBuffer(api.UNIFORM_BUFFER, self._stream)
            data = bytes(self._blocks)
            self._gl.BufferData(api.UNIFORM_BUFFER, len(data), data, api.STREAM_DRAW)

    def _dispatch(self, command: GlesDispatch) -> None:
        gl, calls, state, program = self._gl, self._calls, self._state, command.program
        if state.get("program") is not program:
            state["program"] = program
            calls.append((gl.UseProgram, (program.name,)))
        for point, binding in zip(program.points, command.bindings, strict=True):
            if state.get(point) == binding:
                continue
            state[point] = binding
            if isinstance(point, tuple):
                calls.append((gl.BindBufferRange, point + self._range(point[0], binding)))
            else:
                calls.append((point.set, (binding,)))
        self._barrier(command.readers)
        calls.append((gl.DispatchCompute, command.groups))
        self._unseen_by = _ALL_READERS

    def _range(self, target: int, binding: Binding) -> tuple[int, int, int]:
        if isinstance(binding, bytes):
            size = round_up(max(len(binding), 1), _VEC4)
            if binding not in self._offsets:
                self._offsets[binding] = len(self._blocks)
                self._blocks += binding.ljust(round_up(size, self._alignment), b"\0")
            return self._stream, self._offsets[binding], size
        buffer, offset, size = binding
        if target == api.UNIFORM_BUFFER:
            size = min(round_up(size, _VEC4), buffer.size - offset)
        return buffer.name, offset, max(size, 1)  # GL has no empty range

    def _write(self, command: Write) -> None:
        gl, target = self._gl, api.COPY_WRITE_BUFFER
        self._barrier(api.BUFFER_UPDATE_BARRIER_BIT)
        self._calls += [
            (gl.BindBuffer, (target, command.buffer.name)),
            (gl.BufferSubData, (target, command.offset, len(command.data), command.data)),
        ]

    def _barrier(self, readers: int) -> None:
        if bits := readers & self._unseen_by:
            self._calls.append((self._gl.MemoryBarrier, (bits,)))
            self._unseen_by &= ~bits
