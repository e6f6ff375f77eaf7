"""Who last touched each part of a memory."""

from __future__ import annotations

import contextlib
import math
import mmap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gcrun.backends.sim.observer import Access
from gcrun.backends.sim.observers.ordering import TIME_BITS, Ordering, Storage
from gcrun.core.dtypes import Array
from gcrun.core.sizes import ceil_div

_MAX_WAITING = 1 << 21
_SPARSE_CELLS = 1 << 22
_TOP = np.iinfo(np.int64).max


class Manner(NamedTuple):
    writes: bool
    is_atomic: bool


class Shadow:
    """For each cell and manner of access, the stamps of two accesses that are not yet in order.

    They are those of the lowest and the highest invocation. Any scope that holds these two holds
    the others as well. The lowest is kept as its distance from _TOP, so that 0 stands for none.
    Pages that no access touches take no memory.
    """

    def __init__(self, size: int, storage: Storage, ordering: Ordering) -> None:
        self._size, self._storage, self._ordering = size, storage, ordering
        self._cell_bytes = 0
        self._tables: dict[Manner, tuple[Array, Array]] = {}
        self._waiting: list[tuple[Access, Array]] = []  # reads, which matter only to a write
        self._waiting_parts = 0

    @property
    def is_written(self) -> bool:
        return any(manner.writes for manner in self._tables)

    def add(self, access: Access, stamps: Array) -> None:
        """`stamps` has one for each lane."""
        if access.writes:
            self._enter(access, stamps)
            return
        self._waiting.append((access, stamps))
        self._waiting_parts += access.offsets.size
        if self._waiting_parts > _MAX_WAITING:
            self._enter_waiting()

    def rivals(self, access: Access, atomics_too: bool) -> Iterator[tuple[Manner, Array, Array]]:
        """Earlier accesses to the same bytes, of which one side writes, or the access itself.

        Each comes as stamps, with their flat positions in (parts, lanes).
        """
        if access.writes:
            self._enter_waiting()
        cells = self._cells(access)
        for manner, (lowest, highest) in self._tables.items():
            are_atomic = manner.is_atomic and access.is_atomic
            if (manner.writes or access.writes) and (atomics_too or not are_atomic):
                high = highest[cells]
                if (touched := np.flatnonzero(high)).size:
                    high, low = high[touched], _TOP - lowest[cells[touched]]
                    positions = touched % access.offsets.size
                    yield manner, high, positions
                    if (differs := low != high).any():
                        yield manner, low[differs], positions[differs]

    def _cells(self, access: Access) -> Array:
        """Flat, from the shape (cells of a part, parts, lanes)."""
        region = access.region
        self._refine(math.gcd(access.size, region.start, region.memory.group_bytes))
        cells: Array = access.offsets.ravel() // self._cell_bytes
        count = access.size // self._cell_bytes
        return cells if count == 1 else (cells + np.arange(count)[:, None]).ravel()

    def _refine(self, size: int) -> None:
        before, self._cell_bytes = self._cell_bytes, math.gcd(self._cell_bytes, size)
        if (count := before // self._cell_bytes) <= 1:
            return
        for manner, tables in self._tables.items():
            self._tables[manner] = self._blank()
            for old, new in zip(tables, self._tables[manner], strict=True):
                used = np.flatnonzero(old)
                new[used * count + np.arange(count)[:, None]] = old[used]

    def _blank(self) -> tuple[Array, Array]:
        count = ceil_div(self._size, self._cell_bytes)
        return _zeros(count), _zeros(count)

    def _enter_waiting(self) -> None:
        for access, stamps in self._waiting:
            self._enter(access, stamps)
        self._waiting, self._waiting_parts = [], 0

    def _enter(self, access: Access, stamps: Array) -> None:
        cells, manner = self._cells(access), Manner(access.writes, access.is_atomic)
        if manner not in self._tables:
            self._tables[manner] = self._blank()
        lowest, highest = self._tables[manner]
        if cells.size != stamps.size:
            stamps = np.tile(stamps, cells.size // stamps.size)
        if (touched := np.flatnonzero(highest[cells])).size:
            # An earlier access that is in order with this one needs no place of its own.
            at, storage = cells[touched], self._storage if access.writes else Storage.READS
            old = np.array([_TOP - lowest[at], highest[at]])
            is_done = self._ordering.is_ordered(old, stamps[touched], storage)
            lowest[at] = np.where(is_done, 0, _TOP - old).max(axis=0)
            highest[at] = np.where(is_done, 0, old).max(axis=0)
        np.maximum.at(lowest, cells, _TOP - stamps)
        np.maximum.at(highest, cells, stamps)

    def clashes(self, access: Access, stamps: Array) -> tuple[Array, Array]:
        """For a write that has just been added: where another of its lanes stores to the same part.

        Gives flat positions in (parts, lanes): of the one, and of the other.
        """
        offsets = access.offsets.ravel()
        lowest, highest = self._tables[Manner(True, False)]
        cells = offsets // self._cell_bytes
        if (highest[cells] >> TIME_BITS == (_TOP - lowest[cells]) >> TIME_BITS).all():
            return cells[:0], cells[:0]
        order = np.argsort(offsets, kind="stable")
        same = np.flatnonzero(np.diff(offsets[order]) == 0)
        one, other = order[same + 1], order[same]
        differ = stamps[one % stamps.size] != stamps[other % stamps.size]
        return one[differ], other[differ]


def _zeros(count: int) -> Array:
    """NumPy would ask for huge pages, and a sample's scattered accesses would fill them all."""
    if count < _SPARSE_CELLS:
        return np.zeros(count, np.int64)
    pages = mmap.mmap(-1, 8 * count, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # a kernel without huge pages
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, np.int64)
