"""Judging pairs of accesses to the same bytes, by Vulkan's memory model.

They race if one of them writes and nothing puts them in order, unless both are atomics whose scopes
hold each other. Stores of the same value are let pass.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

import numpy as np

from gcrun.backends.sim.observer import Access, Site
from gcrun.backends.sim.observers.handoffs import Handoffs
from gcrun.backends.sim.observers.ordering import (
    PRIVATE,
    TICK,
    TIME_BITS,
    TIME_MASK,
    Ordering,
    Reach,
    Storage,
)
from gcrun.backends.sim.observers.shadow import Manner
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import MemorySemantics

_AVAILABLE, _VISIBLE = MemorySemantics.MakeAvailable, MemorySemantics.MakeVisible


class Cause(enum.Enum):
    UNORDERED = enum.auto()
    UNFENCED = enum.auto()  # a barrier lies between, but no fence for this memory precedes it
    INCOHERENT = enum.auto()  # in order, but the write need not be visible to the other
    INCOHERENT_IN_WORKGROUP = enum.auto()
    SCOPE = enum.auto()  # of atomics


class Deed(NamedTuple):
    """What all lanes of an access have in common. `reach` is how far it is coherent or atomic."""

    site: Site
    manner: Manner
    reach: Reach
    is_non_private: bool


class Race(NamedTuple):
    """`invocation` made `access` at byte `offset` of the memory. `Races.global_id` names it."""

    access: Access
    offset: int
    invocation: int
    other: Deed
    other_invocation: int
    apart: Reach
    cause: Cause


class Pairs(NamedTuple):
    """The stamps of accesses that meet, and where each later one is in (parts, lanes)."""

    earlier: Array
    later: Array
    positions: Array

    def where(self, condition: Array | np.bool_) -> Pairs:
        chosen = np.flatnonzero(condition)
        return Pairs(self.earlier[chosen], self.later[chosen], self.positions[chosen])


class Conflicts:
    """`found` has a race for each pair of lines, variable and cause."""

    def __init__(self, invocations: int, group_size: int, subgroup_size: int) -> None:
        self.found: dict[tuple[int, int, str, Cause], Race] = {}
        self.ordering = Ordering(invocations, group_size, subgroup_size)
        self.handoffs = Handoffs(group_size, subgroup_size)
        self.semantics = 0  # of all fences so far
        self._deeds: list[Deed | None] = [None]  # by time

    def tick(self, deed: Deed | None = None) -> int:
        """The time of a new event."""
        self._deeds.append(deed)
        return (len(self._deeds) - 1) * TICK

    def weigh_stores(self, access: Access, stamps: Array, one: Array, other: Array) -> None:
        """For positions in (parts, lanes) at which the lanes of one store meet."""
        values = _stored_bytes(access)
        pairs = Pairs(stamps[other % stamps.size], stamps[one % stamps.size], one)
        differ = (values[one] != values[other]).any(axis=1)
        self._report(access, pairs.where(differ), Cause.UNORDERED)

    def weigh(
        self, access: Access, deed: Deed, other: Manner, storage: Storage, pairs: Pairs
    ) -> None:
        """For an access that meets earlier ones of some manner."""
        ordering = self.ordering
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
        self._report(access, pairs.where(is_hidden & ~is_harmless), Cause.INCOHERENT_IN_WORKGROUP)
        pairs = pairs.where(~is_ordered & ~is_harmless)
        for time in np.unique(pairs.earlier & TIME_MASK).tolist():
            same_time = pairs.where(pairs.earlier & TIME_MASK == time)
            self._weigh_unordered(access, deed, self._deed(time), storage, same_time)

    def _weigh_unordered(
        self, access: Access, deed: Deed, other: Deed, storage: Storage, pairs: Pairs
    ) -> None:
        """No barrier orders these pairs, whose earlier sides are one access. Atomics still may."""
        ordering, cause = self.ordering, Cause.UNORDERED
        apart = ordering.reach_between(pairs.earlier >> TIME_BITS, pairs.later >> TIME_BITS)
        if deed.manner.is_atomic and other.manner.is_atomic:
            is_outside = apart > min(deed.reach, other.reach)
            pairs, apart, cause = pairs.where(is_outside), apart[is_outside], Cause.SCOPE
        is_handed = np.zeros(apart.size, bool)
        if self._key(access, other, cause) not in self.found:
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
            seen = self._shown(deed, _AVAILABLE if access.writes else _VISIBLE)
            reach = min(self._shown(other, _AVAILABLE), seen)
            is_hidden, is_far = is_handed & (apart > reach), apart == Reach.DEVICE
            self._report(access, pairs.where(is_hidden & is_far), Cause.INCOHERENT)
            self._report(access, pairs.where(is_hidden & ~is_far), Cause.INCOHERENT_IN_WORKGROUP)
        pairs = pairs.where(~is_handed)
        if cause is Cause.UNORDERED and ordering.is_ordered(*pairs[:2], Storage.READS).all():
            cause = Cause.UNFENCED
        self._report(access, pairs, cause)

    def _shown(self, deed: Deed, semantics: int) -> Reach:
        """How far an access is available or visible: by itself, or through a fence."""
        return Reach.DEVICE if deed.is_non_private and self.semantics & semantics else deed.reach

    def _deed(self, stamp: int) -> Deed:
        deed = self._deeds[(stamp & TIME_MASK) // TICK]
        assert deed is not None
        return deed

    def _key(self, access: Access, other: Deed, cause: Cause) -> tuple[int, int, str, Cause]:
        first, second = sorted((access.site.line, other.site.line))
        return first, second, access.region.name, cause

    def _report(self, access: Access, pairs: Pairs, cause: Cause) -> None:
        if not pairs.earlier.size:
            return
        other = self._deed(int(pairs.earlier[0]))
        if (key := self._key(access, other, cause)) not in self.found:
            one, two = pairs.later[:1] >> TIME_BITS, pairs.earlier[:1] >> TIME_BITS
            self.found[key] = Race(
                access,
                int(access.offsets.flat[pairs.positions[0]]),
                int(one[0]),
                other,
                int(two[0]),
                Reach(self.ordering.reach_between(one, two)[0]),
                cause,
            )


def _stored_bytes(access: Access) -> Array:
    """A row for each position in (parts, lanes)."""
    assert access.values is not None
    return np.ascontiguousarray(access.values).view(np.uint8).reshape(-1, access.size)
