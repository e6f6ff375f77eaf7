"""Data races, by Vulkan's memory model.

Two accesses to the same bytes race if one of them writes and nothing puts them in order, unless
both are atomics whose scopes hold each other. The verdict does not depend on which came first.
"""

from __future__ import annotations

import enum
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gcrun.backends.sim.lanes import Lanes, Mask, Triple
from gcrun.backends.sim.memory import Memory
from gcrun.backends.sim.observer import Access, Barrier, Observer, Site
from gcrun.backends.sim.observers.handoffs import Handoffs
from gcrun.backends.sim.observers.ordering import (
    COOPERATIVE,
    PRIVATE,
    TICK,
    TIME_BITS,
    TIME_MASK,
    Fence,
    Ordering,
    Reach,
    Storage,
    storages,
)
from gcrun.backends.sim.observers.shadow import Manner, Shadow
from gcrun.core.dtypes import Array
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import MemoryModel, MemorySemantics, Op
from gcrun.spirv.usage import ATOMICS

_BOTH = MemorySemantics.AcquireRelease | MemorySemantics.SequentiallyConsistent
_ACQUIRE, _RELEASE = MemorySemantics.Acquire | _BOTH, MemorySemantics.Release | _BOTH


class Cause(enum.Enum):
    UNORDERED = enum.auto()
    UNFENCED = enum.auto()  # a barrier lies between, but no fence for this memory precedes it
    INCOHERENT = enum.auto()  # in order, but the write need not be visible to the other
    SCOPE = enum.auto()  # of atomics


class Deed(NamedTuple):
    """What all lanes of an access have in common. `reach` is how far it is coherent or atomic."""

    site: Site
    manner: Manner
    reach: Reach
    is_non_private: bool


class Race(NamedTuple):
    """`invocation` made `access` at byte `offset` of the memory."""

    access: Access
    offset: int
    invocation: Triple
    other: Deed
    other_invocation: Triple
    apart: Reach
    cause: Cause


class Races(Observer):
    """`found` has a race for each pair of lines, variable and cause. Only `written` is watched."""

    def __init__(self, module: Module, workgroups: int, written: Collection[Memory]) -> None:
        self.found: dict[tuple[int, int, str, Cause], Race] = {}
        self.has_vulkan_model = module.all(Op.MemoryModel)[0].memory_model == MemoryModel.Vulkan
        self._has_atomics = bool(module.all(*ATOMICS, Op.AtomicLoad))
        self._workgroups, self._written = workgroups, written
        self._batches: list[Lanes] = []
        self._first: dict[Lanes, int] = {}  # the number of each batch's first invocation
        self._shadows: dict[Lanes | None, dict[Memory, Shadow]] = {None: {}}
        self._deeds: list[Deed | None] = [None]  # by time
        self._atomic_reach = dict.fromkeys(Storage, Reach.DEVICE)  # the least so far
        self._semantics = 0  # of all fences so far

    def begin(self, batch: Lanes) -> None:
        if not self._batches:
            sizes = batch.group_size, batch.subgroup_size
            self._ordering = Ordering(self._workgroups * batch.group_size, *sizes)
            self.handoffs = Handoffs(*sizes)
        last = self._batches[-1] if self._batches else None
        self._first[batch] = self._first[last] + last.count if last else 0
        self._batches.append(batch)
        self._shadows[batch] = {}

    def end(self, batch: Lanes) -> None:
        del self._shadows[batch]

    def _tick(self, deed: Deed | None = None) -> int:
        self._deeds.append(deed)
        return (len(self._deeds) - 1) * TICK

    def _fence(
        self, batch: Lanes, active: Mask, semantics: int, reach: Reach, meeting: Reach
    ) -> None:
        self._semantics |= semantics
        sides = bool(semantics & _RELEASE), bool(semantics & _ACQUIRE)
        first = self._first[batch]
        fence = Fence(self._tick(), first, active, storages(semantics), reach, *sides, meeting)
        self._ordering.enter(fence)
        if self._has_atomics:
            self.handoffs.fence(fence)

    def barrier(self, batch: Lanes, barrier: Barrier) -> None:
        semantics, reach = barrier.semantics, Reach.of(barrier.memory)
        meeting = min(Reach.of(barrier.execution), Reach.WORKGROUP)
        if not self.has_vulkan_model:  # compilers for the older model leave out what it implies
            semantics |= 0 if semantics & (_ACQUIRE | _RELEASE) else _BOTH
            if meeting is Reach.WORKGROUP:
                semantics, reach = semantics | MemorySemantics.WorkgroupMemory, max(reach, meeting)
        self._fence(batch, barrier.active, semantics, reach, meeting)
        orders_shared = semantics & _RELEASE and semantics & MemorySemantics.WorkgroupMemory
        if orders_shared and min(reach, meeting) is Reach.WORKGROUP and barrier.active.is_full:
            self._shadows[batch].clear()

    def access(self, batch: Lanes, access: Access) -> None:
        memory = access.region.memory
        if not (memory.is_shared or memory in self._written):
            return
        storage = Storage.IMAGE if access.is_image else Storage.BUFFER
        storage = Storage.SHARED if memory.is_shared else storage
        shadows = self._shadows[batch if memory.is_shared else None]
        if memory not in shadows:
            shadows[memory] = Shadow(memory.data.size, storage, self._ordering)
        if not access.is_atomic:
            self._judge(batch, access, shadows[memory], storage)
            return
        reach = Reach.of(access.scope)
        self._atomic_reach[storage] = min(self._atomic_reach[storage], reach)
        if access.semantics & _RELEASE and access.writes:
            self._atomic_fence(batch, access, MemorySemantics.Release)
        self._judge(batch, access, shadows[memory], storage)
        self.handoffs.atomic(self._tick(), self._first[batch], access)
        if access.semantics & _ACQUIRE and access.reads:
            self._atomic_fence(batch, access, MemorySemantics.Acquire)

    def _atomic_fence(self, batch: Lanes, access: Access, side: int) -> None:
        on = np.zeros(batch.count, bool)
        on[access.lanes] = True
        active = Mask(on, access.lanes.size, Mask(on, batch.count))
        semantics = access.semantics & ~(_ACQUIRE | _RELEASE) | side
        self._fence(batch, active, semantics, Reach.of(access.scope), Reach.INVOCATION)

    def _judge(self, batch: Lanes, access: Access, shadow: Shadow, storage: Storage) -> None:
        is_non_private = access.is_non_private or access.is_atomic or storage is Storage.SHARED
        manner = Manner(access.writes, access.is_atomic)
        deed = Deed(access.site, manner, Reach.of(access.scope), is_non_private)
        time, lanes = self._tick(deed) | (0 if is_non_private else PRIVATE), access.lanes
        if access.is_cooperative:  # the subgroup acts as one, under the number of its first lane
            time, lanes = time | COOPERATIVE, lanes - batch.in_subgroup[lanes]
        stamps = (lanes.astype(np.int64) << TIME_BITS) + ((self._first[batch] << TIME_BITS) + time)
        widest = Reach.WORKGROUP if storage is Storage.SHARED else Reach.DEVICE
        is_narrow = access.is_atomic and self._atomic_reach[storage] < widest
        if is_narrow:  # so that its own lanes are among the rivals
            shadow.add(access, stamps)
        if access.writes or shadow.is_written:
            for other, earlier, positions in shadow.rivals(access, is_narrow):
                pairs = _Pairs(earlier, stamps[positions % stamps.size], positions)
                self._weigh(access, deed, other, storage, pairs)
        if not is_narrow:
            shadow.add(access, stamps)
        if access.values is not None:
            one, two = shadow.clashes(access, stamps)
            if one.size:
                values = _stored_bytes(access)
                pairs = _Pairs(stamps[two % stamps.size], stamps[one % stamps.size], one)
                differ = (values[one] != values[two]).any(axis=1)
                self._report(access, pairs.where(differ), Cause.UNORDERED)

    def _weigh(
        self, access: Access, deed: Deed, other: Manner, storage: Storage, pairs: _Pairs
    ) -> None:
        ordering = self._ordering
        is_ordered = ordering.is_ordered(*pairs[:2], storage if other.writes else Storage.READS)
        is_hidden = np.False_
        if other.writes and storage is not Storage.SHARED:
            is_private = (pairs.earlier | pairs.later) & PRIVATE != 0
            is_hidden = is_ordered & is_private & ((pairs.earlier ^ pairs.later) >> TIME_BITS != 0)
        if is_ordered.all() and not is_hidden.any():
            return
        is_harmless = np.False_
        if other.writes and access.values is not None:  # it stores what is there already
            at = access.offsets.ravel()[pairs.positions, None] + np.arange(access.size)
            values = _stored_bytes(access)[pairs.positions]
            is_harmless = (values == access.region.memory.data[at]).all(axis=1)
            is_harmless &= not other.is_atomic
        self._report(access, pairs.where(is_hidden & ~is_harmless), Cause.INCOHERENT)
        pairs = pairs.where(~is_ordered & ~is_harmless)
        for time in np.unique(pairs.earlier & TIME_MASK).tolist():
            same_time = pairs.where(pairs.earlier & TIME_MASK == time)
            self._weigh_unordered(access, deed, self._deed(time), storage, same_time)

    def _weigh_unordered(
        self, access: Access, deed: Deed, other: Deed, storage: Storage, pairs: _Pairs
    ) -> None:
        """No barrier orders these pairs, whose earlier sides are one access. Atomics still may."""
        ordering, cause = self._ordering, Cause.UNORDERED
        apart = ordering.reach_between(pairs.earlier >> TIME_BITS, pairs.later >> TIME_BITS)
        if deed.manner.is_atomic and other.manner.is_atomic:
            is_outside = apart > min(deed.reach, other.reach)
            pairs, apart, cause = pairs.where(is_outside), apart[is_outside], Cause.SCOPE
        is_handed = np.zeros(apart.size, bool)
        if self._has_atomics and self._key(access, other, cause) not in self.found:
            is_handed = ordering.has_fenced(pairs.earlier, storage)
            verdicts: dict[tuple[int, int], bool] = {}
            for at in np.flatnonzero(is_handed).tolist():
                key = earlier, later = int(pairs.earlier[at]), int(pairs.later[at])
                if key not in verdicts:
                    one, time = divmod(earlier, 1 << TIME_BITS)
                    question = (one, time, later >> TIME_BITS, storage, Reach(apart[at]))
                    verdicts[key] = self.handoffs.is_ordered(*question)
                is_handed[at] = verdicts[key]
        if other.manner.writes and storage is not Storage.SHARED:
            seen_by = (
                MemorySemantics.MakeAvailable if access.writes else MemorySemantics.MakeVisible
            )
            reach = min(
                self._shown(other, MemorySemantics.MakeAvailable), self._shown(deed, seen_by)
            )
            self._report(access, pairs.where(is_handed & (apart > reach)), Cause.INCOHERENT)
        pairs = pairs.where(~is_handed)
        if cause is Cause.UNORDERED and ordering.is_ordered(*pairs[:2], Storage.READS).all():
            cause = Cause.UNFENCED
        self._report(access, pairs, cause)

    def _shown(self, deed: Deed, semantics: int) -> Reach:
        """How far an access is available or visible: by itself, or through a fence."""
        return Reach.DEVICE if deed.is_non_private and self._semantics & semantics else deed.reach

    def _deed(self, stamp: int) -> Deed:
        deed = self._deeds[(stamp & TIME_MASK) // TICK]
        assert deed is not None
        return deed

    def _key(self, access: Access, other: Deed, cause: Cause) -> tuple[int, int, str, Cause]:
        first, second = sorted((access.site.line, other.site.line))
        return first, second, access.region.name, cause

    def _report(self, access: Access, pairs: _Pairs, cause: Cause) -> None:
        if not pairs.earlier.size:
            return
        other = self._deed(int(pairs.earlier[0]))
        if (key := self._key(access, other, cause)) not in self.found:
            one, two = pairs.later[:1] >> TIME_BITS, pairs.earlier[:1] >> TIME_BITS
            self.found[key] = Race(
                access,
                int(access.offsets.flat[pairs.positions[0]]),
                self._invocation(int(one[0])),
                other,
                self._invocation(int(two[0])),
                Reach(self._ordering.reach_between(one, two)[0]),
                cause,
            )

    def _invocation(self, number: int) -> Triple:
        batch = next(each for each in reversed(self._batches) if self._first[each] <= number)
        return batch.invocation(number - self._first[batch])


def _stored_bytes(access: Access) -> Array:
    """A row for each position in (parts, lanes)."""
    assert access.values is not None
    return np.ascontiguousarray(access.values).view(np.uint8).reshape(-1, access.size)


class _Pairs(NamedTuple):
    """The stamps of accesses that meet, and where each later one is in (parts, lanes)."""

    earlier: Array
    later: Array
    positions: Array

    def where(self, condition: Array | np.bool_) -> _Pairs:
        chosen = np.flatnonzero(condition)
        return _Pairs(self.earlier[chosen], self.later[chosen], self.positions[chosen])
