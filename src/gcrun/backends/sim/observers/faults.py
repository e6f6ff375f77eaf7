"""Collecting the faults that the interpreter tells of, and barriers that only some reach."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gcrun.backends.sim.lanes import Lanes, Triple
from gcrun.backends.sim.observer import Barrier, Observer, OutOfBounds, Site, UndefinedUse
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Scope

_Event = TypeVar("_Event")


@dataclass
class Tally(Generic[_Event]):
    """The first event of its kind, and all the invocations that such events name."""

    event: _Event
    invocation: Triple
    _lanes: dict[Lanes, Array] = field(default_factory=dict)

    def add(self, batch: Lanes, lanes: Array) -> None:
        if batch not in self._lanes:
            self._lanes[batch] = np.zeros(batch.count, bool)
        self._lanes[batch][lanes] = True

    @property
    def count(self) -> int:
        return sum(int(np.count_nonzero(each)) for each in self._lanes.values())


def tally(
    tallies: dict[object, Tally[_Event]], key: object, event: _Event, batch: Lanes, lanes: Array
) -> None:
    if key not in tallies:
        tallies[key] = Tally(event, batch.invocation(int(lanes[0])))
    tallies[key].add(batch, lanes)


class Divergence(NamedTuple):
    """Of one workgroup, `arrived` invocations are at a barrier. `absent` is one that is not."""

    site: Site
    arrived: int
    of: int
    absent: Triple
    has_ended: bool


class Faults(Observer):
    """It keeps one fault of each kind for each line and variable."""

    def __init__(self) -> None:
        self.strays: dict[object, Tally[OutOfBounds]] = {}
        self.index_ranges: dict[object, tuple[int, int]] = {}  # of the strays
        self.misuses: dict[object, Tally[tuple[Site, str]]] = {}
        self.divergences: dict[int, Divergence] = {}

    def out_of_bounds(self, batch: Lanes, fault: OutOfBounds) -> None:
        key = (fault.site.line, fault.name, fault.length)
        tally(self.strays, key, fault, batch, fault.lanes)
        ends = (int(fault.indexes.min()), int(fault.indexes.max()), *self.index_ranges.get(key, ()))
        self.index_ranges[key] = min(ends), max(ends)

    def misuse(self, batch: Lanes, site: Site, lanes: Array, why: str) -> None:
        tally(self.misuses, (site.line, why), (site, why), batch, lanes)

    def barrier(self, batch: Lanes, barrier: Barrier) -> None:
        site, active = barrier.site, barrier.active
        if barrier.execution != Scope.Workgroup or active.is_full or site.line in self.divergences:
            return
        here = active.on.reshape(-1, batch.group_size)
        for group in np.flatnonzero(here.any(axis=1) & ~here.all(axis=1))[:1].tolist():
            absent = group * batch.group_size + int(here[group].argmin())
            self.divergences[site.line] = Divergence(
                site,
                int(here[group].sum()),
                batch.group_size,
                batch.invocation(absent),
                bool(barrier.ended[absent]),
            )


class UndefinedUses(Observer):
    """It keeps one use for each pair of lines and cause."""

    def __init__(self) -> None:
        self.found: dict[object, Tally[UndefinedUse]] = {}

    def undefined(self, batch: Lanes, use: UndefinedUse) -> None:
        origin = use.origin
        memory = use.region and use.region.memory
        key = (use.site.line, memory, origin.site.line, origin.why, origin.name)
        tally(self.found, key, use, batch, use.lanes)
