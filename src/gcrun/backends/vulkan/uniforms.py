"""Room for the uniform blocks that launches pass by value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from gcrun.backends.vulkan import _native

_SMALLEST = 256  # also the coarsest alignment that a device may ask for
_SLAB_BYTES = 256 << 10


_Room = tuple[_native.Buffer, int, memoryview]  # a slab, an offset in it, and the bytes from there


class UniformRange:
    """A filled range, which is free for another launch once this object is gone."""

    __slots__ = ("_free", "_room", "range")

    def __init__(self, data: bytes, free: list[_Room]) -> None:
        self._free, self._room = free, free.pop()
        slab, offset, memory = self._room
        memory[: len(data)] = data
        self.range = slab, offset, len(data)

    def __del__(self) -> None:
        self._free.append(self._room)


class Uniforms:
    """Slabs of mapped memory cut into slots, so that a launch needs no allocation and no copy."""

    def __init__(self, allocate: Callable[[int], _native.Buffer]) -> None:
        self._allocate = allocate
        self._free: defaultdict[int, list[_Room]] = defaultdict(list)

    def write(self, data: bytes) -> UniformRange:
        data += bytes(-len(data) % 16)
        room = 1 << (len(data) - 1).bit_length() if len(data) > _SMALLEST else _SMALLEST
        free = self._free[room]
        if not free:
            slab = self._allocate(max(room, _SLAB_BYTES))
            memory = slab.mapped()
            free += [(slab, at, memory[at : at + room]) for at in range(0, len(memory), room)]
        return UniformRange(data, free)
