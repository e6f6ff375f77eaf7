"""What an instruction sees while it runs: its lanes, the launch's memory and the observers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from gcrun.backends.sim.lanes import Lanes, Mask
from gcrun.backends.sim.memory import AddressSpace, Region
from gcrun.backends.sim.observer import Observer, Origin, Site, UndefinedUse, Use
from gcrun.backends.sim.values import MARK, ORIGIN_MASK, UNWRITTEN, Value, computed, widened
from gcrun.core.dtypes import Array

GARBAGE = 0xCD  # fills what nothing wrote: a large negative number in every signed type


class Listeners:
    """For each event, the methods of the observers that take it."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        def of(name: str) -> list[Callable[..., None]]:
            base = getattr(Observer, name)
            return [getattr(o, name) for o in observers if getattr(type(o), name) is not base]

        self.begin, self.end = of("begin"), of("end")
        self.block, self.branch, self.executed = of("block"), of("branch"), of("executed")
        self.access, self.barrier = of("access"), of("barrier")
        self.undefined, self.misuse = of("undefined"), of("misuse")
        self.out_of_bounds, self.encoded = of("out_of_bounds"), of("encoded")


class LaunchState:
    """What the batches of one launch share."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self.listeners = Listeners(observers)
        self.addresses = AddressSpace()
        self.handles: list[Any] = []  # the images and samplers
        self.steps = 0
        self.next_check = 0  # the steps after which the limits are looked at again
        self.changes = 0  # rises whenever a store may have changed memory
        self.origins: list[Origin] = []
        self._marks: dict[Hashable, int] = {}

    def mark_of(self, origin: Origin) -> int:
        key = (origin.site.position, origin.why, origin.name)
        if key not in self._marks:
            self._marks[key] = UNWRITTEN + 1 + len(self.origins)
            self.origins.append(origin)
        return self._marks[key]


class Batch:
    """Workgroups that run together. `mask` has the lanes at the present instruction."""

    def __init__(self, launch: LaunchState, lanes: Lanes) -> None:
        self.launch = launch
        self.lanes = lanes
        self.listeners = launch.listeners
        self.tracks = bool(launch.listeners.undefined)
        # Where an undefined value is reported, zeros keep other faults from following from it.
        self.filling = 0 if self.tracks else GARBAGE
        self.mask = Mask(np.ones(lanes.count, bool), lanes.count)
        self.ended = np.zeros(lanes.count, bool)
        self.addresses = AddressSpace(launch.addresses)
        self.polls = 0  # reads of what another workgroup may be about to write
        self.compares_stores = False  # only a store of something new counts as a change

    def tell(self, listeners: list[Callable[..., None]], *event: object) -> None:
        for listener in listeners:
            listener(self.lanes, *event)

    def active(self, array: Array) -> Array:
        """The entries of the active lanes, or the one that all share."""
        mask = self.mask
        return array if mask.is_full or array.shape[-1] == 1 else array.take(mask.lanes, -1)

    def first_active(self) -> Array:
        """For each lane, the first active one of its subgroup."""
        lanes = self.lanes
        numbers = np.where(self.mask.on, lanes.index, lanes.count - 1)
        firsts = np.minimum.reduceat(numbers, np.flatnonzero(lanes.in_subgroup == 0))
        return firsts[lanes.subgroup]

    def differs_in_subgroup(self, array: Array) -> Array:
        """For each lane, whether its subgroup's active lanes do not all hold the same."""
        if array.shape[-1] == 1:
            return np.zeros(1, bool)
        differs = (array != array[..., self.first_active()]).reshape(-1, self.lanes.count).any(0)
        return np.isin(self.lanes.subgroup, self.lanes.subgroup[differs & self.mask.on])

    def marked(self, value: Value, condition: Array, site: Site, why: str) -> Value:
        """The value, undefined also where a condition holds."""
        if not self.tracks or not self.active(condition).any():
            return value
        new = (condition & self.mask.on) * MARK.type(self.launch.mark_of(Origin(site, why)))
        if value.undefined is not None:  # the earlier cause is the one to tell of
            new = np.where(value.undefined != 0, value.undefined, new)
        return computed(value.data, new)

    def use(self, marks: Array | None, site: Site, use: Use) -> None:
        """Report the active lanes in which something with these marks is undefined."""
        if marks is not None and self.active(marks).any():
            self.report(self.active(marks), self.mask.lanes, site, use)

    def report(
        self,
        marks: Array,
        lanes: Array,
        site: Site,
        use: Use,
        region: Region | None = None,
        offsets: Array | None = None,
    ) -> None:
        """`marks` and `offsets` have a last axis for `lanes`."""
        marks = widened(marks & ORIGIN_MASK, len(lanes)).reshape(-1, len(lanes))
        for mark in np.unique(marks[marks != 0]).tolist():
            is_it = marks == mark
            found = np.flatnonzero(is_it.any(0))
            where = None
            if offsets is not None:
                where = np.broadcast_to(offsets, marks.shape)[is_it.argmax(0)[found], found]
            origin = self.launch.origins[mark - UNWRITTEN - 1]
            event = UndefinedUse(site, lanes[found], use, origin, region, where)
            self.tell(self.listeners.undefined, event)

    def misuse(self, condition: Array, site: Site, why: str) -> None:
        if self.listeners.misuse and (found := self.mask.where(condition)):
            self.tell(self.listeners.misuse, site, found.lanes, why)
