"""Which accesses of a launch its barriers and fences put in order.

Invocations are numbered through the whole launch, workgroup after workgroup, and each event has a
time. A stamp holds both, so arrays of stamps can be compared at once.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

import numpy as np

from gcrun.backends.sim.lanes import Mask
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import MemorySemantics, Scope

TIME_BITS = 32
TIME_MASK = (1 << TIME_BITS) - 1
# The lowest bits of an access's time are flags.
COOPERATIVE, PRIVATE, TICK = 1, 2, 4


class Reach(enum.IntEnum):
    """A scope, ordered by size."""

    INVOCATION = -1
    SUBGROUP = 0
    WORKGROUP = 1
    DEVICE = 2

    @staticmethod
    def of(scope: int | None) -> Reach:
        return _REACHES.get(scope, Reach.DEVICE)


_REACHES: dict[int | None, Reach] = {
    None: Reach.INVOCATION,
    Scope.Invocation: Reach.INVOCATION,
    Scope.Subgroup: Reach.SUBGROUP,
    Scope.Workgroup: Reach.WORKGROUP,
}


class Storage(enum.IntEnum):
    """What a fence orders. A read is over when its invocation goes on, and needs no fence."""

    SHARED = 0
    BUFFER = 1
    IMAGE = 2
    READS = 3


_STORAGE_BITS = {
    Storage.SHARED: MemorySemantics.WorkgroupMemory,
    Storage.BUFFER: MemorySemantics.UniformMemory,
    Storage.IMAGE: MemorySemantics.ImageMemory,
}


def storages(semantics: int) -> list[Storage]:
    return [storage for storage, bit in _STORAGE_BITS.items() if semantics & bit]


class Fence(NamedTuple):
    """The lanes of `active`, numbered from `first`, order their accesses to some storage.

    It is a barrier too if they wait for each other, within `meeting`.
    """

    time: int
    first: int
    active: Mask
    storages: list[Storage]
    reach: Reach
    releases: bool
    acquires: bool
    meeting: Reach = Reach.INVOCATION


class Ordering:
    """A write is handed to the others at the first barrier that follows a fence of its own."""

    def __init__(self, invocations: int, group_size: int, subgroup_size: int) -> None:
        self.group_size, self.subgroup_size = group_size, subgroup_size
        # By reach, storage and invocation: its last fence, and its last one before a barrier.
        shape = (2, len(Storage), invocations)
        self._fenced = np.zeros(shape, np.int32)
        self._handed = np.zeros(shape, np.int32)
        self._has_subgroup_barriers = False

    def enter(self, fence: Fence) -> None:
        active, first = fence.active, fence.first
        who = slice(first, first + active.count) if active.is_full else active.lanes + first
        for storage in fence.storages if fence.releases else ():
            self._fenced[: fence.reach + 1, storage, who] = fence.time
        if fence.meeting > Reach.INVOCATION:
            self._fenced[:, Storage.READS, who] = fence.time
            reaches = slice(fence.meeting + 1)
            self._handed[reaches, :, who] = self._fenced[reaches, :, who]
            self._has_subgroup_barriers |= fence.meeting is Reach.SUBGROUP

    def reach_between(self, one: Array, other: Array) -> Array:
        """The least scope that holds two different invocations."""
        (group, local), (group2, local2) = (np.divmod(x, self.group_size) for x in (one, other))
        is_near = local // self.subgroup_size == local2 // self.subgroup_size
        return np.where(group == group2, Reach.WORKGROUP - is_near, Reach.DEVICE)

    def has_fenced(self, stamps: Array, storage: Storage) -> Array:
        """Whether each access was followed by a fence of its invocation."""
        fenced = self._fenced[Reach.SUBGROUP, storage, stamps >> TIME_BITS]
        result: Array = stamps & TIME_MASK < fenced
        return result

    def is_ordered(self, earlier: Array, later: Array, storage: Storage) -> Array:
        """Whether accesses come before those being made now, by program order or a barrier."""
        one, other = earlier >> TIME_BITS, later >> TIME_BITS
        ordered: Array = (one == other) & ((earlier ^ later) & COOPERATIVE == 0)
        if ordered.all():
            return ordered
        time = earlier & TIME_MASK
        is_handed = time < self._handed[Reach.WORKGROUP, storage][one]
        ordered |= is_handed & (one // self.group_size == other // self.group_size)
        if self._has_subgroup_barriers:
            handed = self._handed[Reach.SUBGROUP]
            has_met = (time < handed[storage][one]) & (time < handed[Storage.READS][other])
            ordered |= has_met & (self.reach_between(one, other) == Reach.SUBGROUP)
        return ordered
