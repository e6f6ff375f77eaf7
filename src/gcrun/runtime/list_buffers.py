"""Buffers that the intermediate results of one command list take in turn."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable

from gcrun.backends.protocol import Buffer
from gcrun.runtime.memory import GRANULE, Memory

_MAX_WASTE = 4  # a result that lives long should not occupy a far larger buffer


class _Turn(Memory):
    """One result's use of a buffer. It keeps the buffer out of the pool, even after the list."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Memory, returned: deque[tuple[Buffer, int]]) -> None:
        super().__init__(owner.buffer, owner.capacity, returned)
        self._owner = owner


class ListBuffers:
    """For memory that every run of the list writes before it reads it.

    Once no tensor has such memory, no later launch can name it, so a later result may overwrite it.
    """

    def __init__(self, allocate: Callable[[int], Memory]) -> None:
        self._allocate = allocate
        self._owners: dict[Buffer, Memory] = {}
        self._turns: weakref.WeakValueDictionary[Buffer, Memory] = weakref.WeakValueDictionary()
        self._returned: deque[tuple[Buffer, int]] = deque()
        self._idle: dict[int, list[Buffer]] = {}  # by capacity

    def __contains__(self, memory: Memory) -> bool:
        return memory.buffer in self._owners

    def take(self, size: int) -> Memory:
        while self._returned:
            buffer, capacity = self._returned.popleft()
            self._idle.setdefault(capacity, []).append(buffer)
        most = _MAX_WASTE * max(size, GRANULE)
        fitting = [capacity for capacity, idle in self._idle.items() if idle and size <= capacity]
        if fitting and min(fitting) <= most:
            owner = self._owners[self._idle[min(fitting)].pop()]
        else:
            owner = self._allocate(size)
            self._owners[owner.buffer] = owner
        turn = self._turns[owner.buffer] = _Turn(owner, self._returned)
        return turn

    def memories(self) -> list[Memory]:
        """For each buffer, the memory by which it is known now."""
        return [self._turns.get(buffer, owner) for buffer, owner in self._owners.items()]
