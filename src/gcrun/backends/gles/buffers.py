"""Buffers, and the two ways in which bytes get in and out. Runs on the driver's thread."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from gcrun.backends.gles import api
from gcrun.backends.gles.fences import Fences
from gcrun.backends.gles.gl import GL, delete_name, lost, new_name
from gcrun.core.dtypes import Array
from gcrun.core.errors import OutOfMemoryError

CHUNK = 4 << 20


@dataclass(frozen=True, eq=False, slots=True)
class Buffer:
    name: int
    size: int
    textures: dict[Hashable, int] = field(default_factory=dict)  # that read it as texels

    def delete(self, gl: GL) -> None:
        for name in self.textures.values():
            delete_name(gl.DeleteTextures, name)
        delete_name(gl.DeleteBuffers, self.name)


def _create(gl: GL, size: int, storage_flags: int | None) -> Buffer:
    buffer = Buffer(new_name(gl.GenBuffers), size)
    gl.BindBuffer(api.COPY_WRITE_BUFFER, buffer.name)
    if storage_flags is None:
        gl.BufferData(api.COPY_WRITE_BUFFER, size, None, api.STATIC_COPY)
    else:
        gl.BufferStorageEXT(api.COPY_WRITE_BUFFER, size, None, storage_flags)
    check_allocation(gl, size, lambda: buffer.delete(gl))
    return buffer


def check_allocation(gl: GL, size: int, undo: Callable[[], None]) -> None:
    code = gl.GetError()
    if code == api.CONTEXT_LOST:
        raise lost()
    if code:
        undo()
        raise OutOfMemoryError(
            f"the device is out of memory: it cannot hold another {size:,} bytes. "
            "Free some tensors or use smaller ones"
        )


class Mapped:
    """Reads by mapping the buffer itself. Best where the device's memory is the host's."""

    def __init__(self, gl: GL, fences: Fences) -> None:
        self._gl = gl
        self._fences = fences

    def allocate(self, size: int) -> Buffer:
        return _create(self._gl, size, None)

    def write(self, buffer: Buffer, offset: int, data: Array) -> None:
        self._gl.BindBuffer(api.COPY_WRITE_BUFFER, buffer.name)
        self._gl.BufferSubData(api.COPY_WRITE_BUFFER, offset, data.size, data.ctypes.data)

    def read(self, buffer: Buffer, offset: int, out: Array) -> None:
        gl = self._gl
        self._fences.finish()
        gl.BindBuffer(api.COPY_READ_BUFFER, buffer.name)
        address = gl.MapBufferRange(api.COPY_READ_BUFFER, offset, out.size, api.MAP_READ_BIT)
        if not address:
            gl.check()
            raise lost()
        ctypes.memmove(out.ctypes.data, address, out.size)
        if not gl.UnmapBuffer(api.COPY_READ_BUFFER):
            raise lost()


class Staged:
    """Goes through two mapped chunks of host memory: the device copies one, the host the other.

    Tensors are never mapped, because a driver moves a buffer that is read back out of the GPU's
    own memory. Needs EXT_buffer_storage.
    """

    def __init__(self, gl: GL, fences: Fences) -> None:
        self._gl = gl
        self._fences = fences
        access = (
            api.MAP_READ_BIT | api.MAP_WRITE_BIT | api.MAP_PERSISTENT_BIT | api.MAP_COHERENT_BIT
        )
        self._staging = _create(gl, 2 * CHUNK, access | api.CLIENT_STORAGE_BIT)
        self._address = gl.MapBufferRange(api.COPY_WRITE_BUFFER, 0, 2 * CHUNK, access)
        if not self._address:
            raise OutOfMemoryError("the GLES driver cannot map memory for transfers")
        self._busy: list[int | None] = [None, None]  # the fence behind each chunk's last copy

    def allocate(self, size: int) -> Buffer:
        return _create(self._gl, size, api.DYNAMIC_STORAGE_BIT)

    def write(self, buffer: Buffer, offset: int, data: Array) -> None:
        self._bind(self._staging, buffer)
        for start in range(0, data.size, CHUNK):
            chunk, size = start // CHUNK % 2, min(CHUNK, data.size - start)
            ctypes.memmove(self._when_idle(chunk), data.ctypes.data + start, size)
            self._copy(chunk, chunk * CHUNK, offset + start, size)

    def read(self, buffer: Buffer, offset: int, out: Array) -> None:
        self._bind(buffer, self._staging)
        self._copy(0, offset, 0, min(CHUNK, out.size))
        for start in range(0, out.size, CHUNK):
            chunk, ahead = start // CHUNK % 2, start + CHUNK
            if ahead < out.size:
                other = 1 - chunk
                self._copy(other, offset + ahead, other * CHUNK, min(CHUNK, out.size - ahead))
            size = min(CHUNK, out.size - start)
            ctypes.memmove(out.ctypes.data + start, self._when_idle(chunk), size)

    def _bind(self, source: Buffer, target: Buffer) -> None:
        self._gl.BindBuffer(api.COPY_READ_BUFFER, source.name)
        self._gl.BindBuffer(api.COPY_WRITE_BUFFER, target.name)

    def _copy(self, chunk: int, source: int, target: int, size: int) -> None:
        self._gl.CopyBufferSubData(
            api.COPY_READ_BUFFER, api.COPY_WRITE_BUFFER, source, target, size
        )
        self._replace_fence(chunk, self._fences.place())

    def _when_idle(self, chunk: int) -> int:
        """A chunk's address, once the device is done with it."""
        if (fence := self._busy[chunk]) is not None:
            self._fences.wait(fence)
            self._replace_fence(chunk, None)
        return int(self._address) + chunk * CHUNK

    def _replace_fence(self, chunk: int, fence: int | None) -> None:
        if self._busy[chunk] is not None:
            self._gl.DeleteSync(self._busy[chunk])
        self._busy[chunk] = fence
