"""Commands, and their translation into GL calls.

A command is plain data that owns no GL object, so it can be dropped on any thread.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeAlias

from gcrun.backends.gles import api
from gcrun.backends.gles.buffers import Buffer
from gcrun.backends.gles.formats import gl_format
from gcrun.backends.gles.gl import GL, Call
from gcrun.backends.gles.images import TARGETS, Image, Images, needs_own_texture
from gcrun.backends.gles.program import GlesProgram, Unit
from gcrun.backends.gles.samplers import Samplers
from gcrun.backends.protocol import Descriptor, Grid, GridBuffer, ImageView, Range, TexelView
from gcrun.core.sizes import round_up


class GlesDispatch(NamedTuple):
    program: GlesProgram
    bindings: tuple[Descriptor | None, ...]  # follow program.points; None for what is not used
    groups: Grid
    readers: int  # the barrier bits that it needs after an earlier dispatch


class Write(NamedTuple):
    buffer: Buffer
    offset: int
    data: bytes


class Release(NamedTuple):
    buffer: Buffer | Image


Command: TypeAlias = GlesDispatch | Write | Release

_ALL_READERS = (
    api.SHADER_STORAGE_BARRIER_BIT
    | api.UNIFORM_BARRIER_BIT
    | api.BUFFER_UPDATE_BARRIER_BIT
    | api.ATOMIC_COUNTER_BARRIER_BIT
    | api.COMMAND_BARRIER_BIT
    | api.SHADER_IMAGE_ACCESS_BARRIER_BIT
    | api.TEXTURE_FETCH_BARRIER_BIT
    | api.TEXTURE_UPDATE_BARRIER_BIT
)
_VEC4 = 16  # GL counts a uniform block's size in these


class Encoder:
    """Makes the calls of one batch, leaving out those that would change nothing.

    The batch's uniform blocks and push constants share the buffer `stream`, filled by `upload`.
    """

    def __init__(
        self, gl: GL, stream: int, alignment: int, images: Images, samplers: Samplers
    ) -> None:
        self._gl = gl
        self._images = images
        self._samplers = samplers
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
                self._calls.append((command.buffer.delete, (self._gl,)))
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
            if binding is None or state.get(point) == binding:
                continue
            state[point] = binding
            if isinstance(point, tuple):
                calls.append((gl.BindBufferRange, point + self._range(point[0], binding)))
            elif isinstance(point, Unit):
                assert isinstance(binding, ImageView | TexelView)
                bind = self._bind_image if point.is_storage else self._bind_texture
                bind(point.number, binding)
            elif point is not None:
                calls.append((point.set, (binding,)))
        if not program.has_only_plain_blocks:
            self._copy_views(command, back=False)
        self._barrier(command.readers)
        if isinstance(command.groups, GridBuffer):
            buffer, offset, _ = command.groups.range
            self._barrier(api.COMMAND_BARRIER_BIT)
            calls.append((gl.BindBuffer, (api.DISPATCH_INDIRECT_BUFFER, buffer.name)))
            calls.append((gl.DispatchComputeIndirect, (offset,)))
        else:
            calls.append((gl.DispatchCompute, command.groups))
        self._unseen_by = _ALL_READERS
        if not program.has_only_plain_blocks:
            self._copy_views(command, back=True)

    def _bind_image(self, unit: int, view: ImageView | TexelView) -> None:
        if isinstance(view, TexelView):
            name, level, format = self._images.of_texels(view), 0, view.format
        elif needs_own_texture(view, is_storage=True):
            name, level, format = self._images.of_view(view), 0, view.spec.format
        else:
            name, level, format = view.image.name, view.first_level, view.spec.format
        has_layers = isinstance(view, ImageView) and view.dim != "2d"
        arguments = unit, name, level, has_layers, 0, api.READ_WRITE, gl_format(format).internal
        self._calls.append((self._gl.BindImageTexture, arguments))

    def _bind_texture(self, unit: int, view: ImageView | TexelView) -> None:
        if isinstance(view, TexelView):
            target, name, sampler = api.TEXTURE_BUFFER, self._images.of_texels(view), 0
        else:
            assert view.sampling is not None
            is_part = needs_own_texture(view, is_storage=False)
            name = self._images.of_view(view) if is_part else view.image.name
            target, sampler = TARGETS[view.dim], self._samplers.name(view.sampling)
        self._calls += [
            (self._gl.ActiveTexture, (api.TEXTURE0 + unit,)),
            (self._gl.BindTexture, (target, name)),
            (self._gl.BindSampler, (unit, sampler)),
        ]

    def _copy_views(self, command: GlesDispatch, *, back: bool) -> None:
        """Where a texture is a copy of a part of an image, and no view of it."""
        for point, view in zip(command.program.points, command.bindings, strict=True):
            if (
                isinstance(point, Unit)
                and isinstance(view, ImageView)
                and (point.is_writable or not back)
                and needs_own_texture(view, is_storage=point.is_storage)
            ):
                for call in self._images.copies(view, back=back):
                    self._barrier(_ALL_READERS)
                    self._calls.append(call)

    def _range(self, target: int, binding: Descriptor) -> tuple[int, int, int]:
        if isinstance(binding, bytes):
            size = round_up(max(len(binding), 1), _VEC4)
            if binding not in self._offsets:
                self._offsets[binding] = len(self._blocks)
                self._blocks += binding.ljust(round_up(size, self._alignment), b"\0")
            return self._stream, self._offsets[binding], size
        assert isinstance(binding, Range)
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
