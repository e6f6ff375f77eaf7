"""Moving bytes between NumPy and device buffers."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gcrun.backends.vulkan import _native
from gcrun.backends.waiting import wait_until
from gcrun.core.dtypes import Array

CHUNK_BYTES = 16 << 20
_CHUNKS = 3
_PARALLEL_BYTES = 2 << 20
_THREADS = min(8, os.cpu_count() or 1)


def read_mapped(buffer: _native.Buffer, offset: int, out: Array) -> None:
    """Copy out of host-visible memory that the device is done with."""
    buffer.invalidate(offset, out.size)
    host_copy(out, np.frombuffer(buffer.mapped(), np.uint8, out.size, offset))


def write_mapped(buffer: _native.Buffer, offset: int, data: Array) -> None:
    """Copy into host-visible memory that the device is done with."""
    buffer.invalidate(offset, data.size)  # a flush writes whole cache lines, neighbours included
    host_copy(np.frombuffer(buffer.mapped(), np.uint8, data.size, offset), data)
    buffer.flush(offset, data.size)


@functools.cache
def _copiers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "gcrun-copy")


def host_copy(target: Array, source: Array) -> None:
    """One core copies at a fraction of the bus's speed, so a large copy is shared out."""
    parts = min(_THREADS, source.size // _PARALLEL_BYTES)
    if parts < 2:
        target[...] = source
        return
    jobs = []
    try:
        for pair in zip(np.array_split(target, parts), np.array_split(source, parts), strict=True):
            try:
                jobs.append(_copiers().submit(np.copyto, *pair))
            except RuntimeError:  # the interpreter is exiting and starts no more work
                np.copyto(*pair)
    finally:
        for job in jobs:
            job.result()


class Staging:
    """A ring of host buffers, so that the host copies one chunk while the device copies another."""

    def __init__(self, stream: _native.Stream, allocate: Callable[[int], _native.Buffer]) -> None:
        self._stream = stream
        self._buffers = [allocate(CHUNK_BYTES) for _ in range(_CHUNKS)]
        self._marks = [0] * _CHUNKS  # the submit that last used each buffer
        self._next = 0

    def write(self, buffer: _native.Buffer, offset: int, data: Array) -> None:
        for start in range(0, data.size, CHUNK_BYTES):
            chunk = data[start : start + CHUNK_BYTES]
            slot = self._take()
            self._wait(slot)
            write_mapped(self._buffers[slot], 0, chunk)
            target = (buffer, offset + start, chunk.size)
            self._submit(slot, _native.Copy((self._buffers[slot], 0, chunk.size), target))

    def read(self, buffer: _native.Buffer, offset: int, out: Array) -> None:
        on_the_way: list[tuple[int, Array]] = []
        for start in range(0, out.size, CHUNK_BYTES):
            if len(on_the_way) == _CHUNKS:
                self._receive(*on_the_way.pop(0))
            chunk = out[start : start + CHUNK_BYTES]
            slot = self._take()
            source = (buffer, offset + start, chunk.size)
            self._submit(slot, _native.Copy(source, (self._buffers[slot], 0, chunk.size)))
            on_the_way.append((slot, chunk))
        for slot, chunk in on_the_way:
            self._receive(slot, chunk)

    def _take(self) -> int:
        self._next = (self._next + 1) % _CHUNKS
        return self._next

    def _submit(self, slot: int, copy: _native.Copy) -> None:
        self._stream.enqueue(_native.CommandList([copy]))
        self._marks[slot] = self._stream.flush()

    def _wait(self, slot: int) -> None:
        wait_until(functools.partial(self._stream.wait, self._marks[slot]))

    def _receive(self, slot: int, chunk: Array) -> None:
        self._wait(slot)
        read_mapped(self._buffers[slot], 0, chunk)
