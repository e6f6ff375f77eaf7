"""Order that comes from atomics: a release fence, an atomic write, a read of it, an acquire fence.

Few launches need this, so events are only logged, and are worked through when a question comes.
Each release gets a bit, and an atomic's location carries the bits of the releases that led to its
value.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gcrun.backends.sim.observer import Access
from gcrun.backends.sim.observers.ordering import Fence, Reach, Storage

MAX_RELEASES = 1 << 15
_TIME = attrgetter("time")


class _Atomic(NamedTuple):
    time: int
    first: int  # the number of the batch's first invocation
    access: Access


class _Link(NamedTuple):
    """An atomic that made the release of `bits`, or that saw the releases of `bits`."""

    time: int
    invocation: int
    bits: int


class Handoffs:
    """`is_overwhelmed` says that there were more than MAX_RELEASES, so all counts as ordered."""

    def __init__(self, group_size: int, subgroup_size: int) -> None:
        self._group_size, self._subgroup_size = group_size, subgroup_size
        self._log: list[Fence | _Atomic] = []
        self._has_release = False
        self._count = 0
        self.is_overwhelmed = False
        self._carried: dict[tuple[object, int], int] = {}
        self._known: dict[int, int] = {}  # the bits that each invocation has seen
        self._last_release: dict[int, _Link] = {}
        # By workgroup:
        self._fences: defaultdict[int, list[Fence]] = defaultdict(list)
        self._released: defaultdict[int, list[_Link]] = defaultdict(list)
        self._seen: defaultdict[int, list[_Link]] = defaultdict(list)
        self._seen_since_barrier: defaultdict[int, int] = defaultdict(int)
        self._known_to_all: defaultdict[int, int] = defaultdict(int)

    def fence(self, fence: Fence) -> None:
        self._log.append(fence)
        self._has_release |= fence.releases

    def atomic(self, time: int, first: int, access: Access) -> None:
        if self._has_release:
            self._log.append(_Atomic(time, first, access))

    def is_ordered(self, one: int, time: int, other: int, storage: Storage, reach: Reach) -> bool:
        """Whether what `one` did at `time` comes before what `other` does now."""
        self._catch_up()
        if self.is_overwhelmed:
            return True
        releases = self._released[one // self._group_size]
        sightings = self._seen[other // self._group_size]
        for release in releases[bisect.bisect(releases, time, key=_TIME) :]:
            readers = (each for each in reversed(sightings) if each.bits & release.bits)
            if self._passes(one, time, release.invocation, release.time, storage, reach) and any(
                self._passes(each.invocation, each.time, other, None, storage, reach)
                for each in readers
            ):
                return True
        return False

    def _passes(
        self, source: int, start: int, target: int, end: int | None, storage: Storage, reach: Reach
    ) -> bool:
        """Whether a fence lies between two events of one workgroup, with a barrier if they differ.

        With an `end`, it leads from an access to an atomic; without, from an atomic to now.
        """
        fences = self._fences[source // self._group_size]
        is_handed, is_fenced, has_met = end is None, False, False
        for index in range(bisect.bisect(fences, start, key=_TIME), len(fences)):
            fence = fences[index]
            if end is not None and fence.time > end:
                break
            has_source, has_target = (fence.active.on[x - fence.first] for x in (source, target))
            orders = (fence.acquires if end is None else fence.releases) and (
                storage in fence.storages
            )
            is_wide = orders and fence.reach >= reach
            is_handed |= orders and has_source
            is_fenced |= is_wide and has_source
            meets = has_source and has_target and fence.meeting >= self._reach(source, target)
            has_met |= meets and is_handed
            if (meets and is_fenced) or (has_met and is_wide and has_target):
                return True
        return False

    def _reach(self, one: int, other: int) -> Reach:
        if one == other:
            return Reach.INVOCATION
        lanes = (each % self._group_size // self._subgroup_size for each in (one, other))
        return Reach.SUBGROUP if len(set(lanes)) == 1 else Reach.WORKGROUP

    def _catch_up(self) -> None:
        for event in self._log:
            if self.is_overwhelmed:
                break
            if isinstance(event, Fence):
                self._enter_fence(event)
            else:
                self._enter_atomic(event)
        self._log.clear()

    def _enter_fence(self, fence: Fence) -> None:
        groups = np.flatnonzero(fence.active.on.reshape(-1, self._group_size).any(axis=1))
        for group in (groups + fence.first // self._group_size).tolist():
            self._fences[group].append(fence)
            if fence.meeting > Reach.INVOCATION and group in self._seen_since_barrier:
                self._known_to_all[group] |= self._seen_since_barrier.pop(group)

    def _enter_atomic(self, atomic: _Atomic) -> None:
        time, first, access = atomic
        lanes, offsets = (access.lanes + first).tolist(), access.offsets[0].tolist()
        for invocation, offset in zip(lanes, offsets, strict=True):
            group, place = invocation // self._group_size, (access.region.memory, offset)
            bits = self._carried.get(place, 0) if access.reads else 0
            known = self._known.get(invocation, 0)
            if bits and bits | known != known:
                self._known[invocation] = known | bits if known else bits
                self._seen[group].append(_Link(time, invocation, bits))
                self._seen_since_barrier[group] |= bits
            if access.writes:
                own = self._release(invocation, group, time)
                self._carried[place] = own and own | known | self._known_to_all[group]
                self._carried[place] |= bits

    def _release(self, invocation: int, group: int, time: int) -> int:
        """The bit for all that an invocation has put in order so far; 0 if that is nothing."""
        fences, last = self._fences[group], self._last_release.get(invocation)
        if not fences or self.is_overwhelmed:
            return 0
        if last is None or last.time < fences[-1].time:
            last = self._last_release[invocation] = _Link(time, invocation, 1 << self._count)
            self._released[group].append(last)
            self._count += 1
            self.is_overwhelmed = self._count > MAX_RELEASES
        return last.bits
