"""Room for the uniform blocks that launches pass by value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from gcrun.backends.protocol import Range
from gcrun.backends.vulkan import _native

_SMALLEST = 256  # also the coarsest alignment that a device may ask for
_SLAB_BYTES = 256 << 10


class UniformRange:
    """A filled range, which is free for another launch once this object is gone."""

    def __init__(self, slot: Range, size: int, free: list[Range]) -> None:
        self.range = Range(slot.buffer, slot.offset, size)
        self._slot = slot
        self._free = free

    def __del__(self) -> None:
        self._free.append(self._slot)


class Uniforms:
    """Slabs of mapped memory cut into slots, so that a launch needs no allocation and no copy."""

    def __init__(self, allocate: Callable[[int], _native.Buffer]) -> None:
        self._allocate = allocate
        self._free: defaultdict[int, list[Range]] = defaultdict(list)

    def write(self, data: bytes) -> UniformRange:
        data += bytes(-len(data) % 16)
        room = max(_SMALLEST, 1 << (len(data) - 1).bit_length())
        free = self._free[room]
        if not free:
            size = max(room, _SLAB_BYTES)
            slab = self._allocate(size)
            free += [Range(slab, offset, room) for offset in range(0, size, room)]
        slot = free.pop()
        slot.buffer.mapped()[slot.offset : slot.offset + len(data)] = data
        return UniformRange(slot, len(data), free)
