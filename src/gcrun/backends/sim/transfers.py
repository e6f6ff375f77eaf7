"""Reading and writing memory, with the bounds, the marks and the events that go with it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.memory import STRAY, Pointer, Region
from gcrun.backends.sim.observer import Access, Origin, OutOfBounds, Site, Use
from gcrun.backends.sim.values import MARK, Value, as_unsigned, at_lanes, rearranged, widened
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Scope

NEVER_WRITTEN = "memory that nothing wrote"


class Target(NamedTuple):
    """Lanes, and the offsets (parts, lanes or 1) in one region that they read or write."""

    region: Region
    lanes: Array
    offsets: Array


@dataclass(frozen=True)
class Transfer:
    """How one instruction accesses memory."""

    site: Site
    scope: int | None = None
    is_non_private: bool = False
    is_image: bool = False
    is_cooperative: bool = False
    alignment: int = 1  # that the code promises of an address

    def targets(self, batch: Batch, pointer: Value, parts: Array, *, writes: bool) -> list[Target]:
        """Where the active lanes' pointers lead. `parts` is added to them."""
        lanes, parts = batch.mask.lanes, batch.active(parts)
        if type(pointer) is Pointer:
            return [Target(pointer.region, lanes, batch.active(pointer.offsets) + parts)]
        batch.use(pointer.undefined, self.site, Use.INDEX)
        if self.alignment > 1:
            why = f"an address is not the multiple of {self.alignment} that the code declares"
            batch.misuse(pointer.data % self.alignment != 0, self.site, why)
        found = []
        addresses = widened(batch.active(pointer.data), len(lanes))
        for region, chosen, offsets in batch.addresses.resolve(addresses):
            if region is None:
                name = "a buffer reference"
                fault = OutOfBounds(
                    self.site, lanes[chosen], name, None, writes, offsets, 0, "byte"
                )
                batch.tell(batch.listeners.out_of_bounds, fault)
            else:
                found.append(Target(region, lanes[chosen], offsets + at_lanes(parts, chosen)))
        return found

    def inside(
        self, batch: Batch, target: Target, size: int, *, writes: bool, used: Array | None = None
    ) -> Array | None:
        """Which offsets are in bounds, or None if all are. Reports the others."""
        region, lanes, offsets = target
        if int(as_unsigned(offsets).max()) <= region.size - size:
            return None
        valid: Array = (offsets >= 0) & (offsets <= region.size - size)
        is_new = ~valid & (abs(offsets - STRAY) > STRAY // 2) if region.variable else ~valid
        is_new = widened(is_new if used is None else is_new & used[:, None], len(lanes))
        if len(found := np.flatnonzero(is_new.any(0))):
            aims = widened(offsets, len(lanes))[is_new.argmax(0)[found], found]
            fault = OutOfBounds(
                self.site,
                lanes[found],
                region.name,
                region,
                writes,
                aims,
                region.size,
                "byte",
                aims,
            )
            batch.tell(batch.listeners.out_of_bounds, fault)
        return valid

    def announce(self, batch: Batch, placed: Target, size: int, **what: Any) -> None:
        """Tell the observers of an access, if it has any lanes."""
        region, lanes, offsets = placed
        if not len(lanes):
            return
        scope = self.scope
        if scope is None and region.is_coherent:
            scope = Scope.QueueFamily
        access = Access(
            self.site,
            region,
            lanes,
            widened(offsets + region.start if region.start else offsets, len(lanes)),
            size,
            scope=scope,
            is_non_private=self.is_non_private or scope is not None,
            is_image=self.is_image,
            is_cooperative=self.is_cooperative,
            **what,
        )
        batch.tell(batch.listeners.access, access)

    def read(
        self, batch: Batch, target: Target, dtype: np.dtype[Any], used: Array | None = None
    ) -> Value:
        """A number for each offset. `used` says which parts the code looks at, if not all."""
        region, lanes, offsets = target
        size = dtype.itemsize
        valid = self.inside(batch, target, size, writes=False, used=used)
        if valid is not None and not valid.any():
            return Value(np.zeros((len(offsets), 1), dtype))
        offsets = placed(batch, target, valid).offsets
        if self.scope is not None or region.is_coherent:
            batch.polls += 1
        if batch.listeners.access and not region.is_constant:
            rows: Any = slice(None) if used is None else used
            seen = Target(region, lanes, offsets[rows])
            seen = seen if valid is None else only(seen, valid[rows].all(0))
            self.announce(batch, seen, size, reads=True, writes=False)
        value = Value(
            region.numbers(dtype).take(offsets >> _SHIFTS[size]),
            marks_at(batch, self.site, region, offsets, size),
        )
        return value if valid is None else value.merged(valid, Value(np.zeros((1, 1), dtype)))

    def write(self, batch: Batch, target: Target, value: Value) -> None:
        """`value` has a number for each offset."""
        size = value.data.itemsize
        valid = self.inside(batch, target, size, writes=True)
        region, lanes, offsets = placed(batch, target, valid)
        offsets, data = widened(offsets, len(lanes)), widened(value.data, len(lanes))
        if batch.listeners.access:
            seen, values = Target(region, lanes, offsets), data
            if valid is not None:
                whole: Any = widened(valid, len(lanes)).all(0)
                seen, values = only(seen, whole), data[:, whole]
            self.announce(batch, seen, size, reads=False, writes=True, values=values)
        marks = value.undefined
        if marks is not None and not region.memory.is_shared:
            batch.report(marks, lanes, self.site, Use.STORE, region, offsets + region.start)
        if valid is not None:
            valid = widened(valid, len(lanes))
            offsets, data = offsets[valid], data[valid]
            marks = None if marks is None else widened(marks, len(lanes))[valid]
        numbers, indexes = region.numbers(data.dtype), offsets >> _SHIFTS[size]
        if not batch.compares_stores or numbers[indexes].tobytes() != data.tobytes():
            batch.launch.changes += 1
        numbers[indexes] = data
        set_marks(region, offsets, size, marks)

    def load(
        self,
        batch: Batch,
        pointer: Value,
        parts: Array,
        dtype: np.dtype[Any],
        used: Array | None = None,
    ) -> Value:
        """The numbers (parts, lanes) at a pointer."""
        targets = self.targets(batch, pointer, parts, writes=False)
        found = [(each.lanes, self.read(batch, each, dtype, used)) for each in targets]
        return gathered(batch, found, (len(parts),), dtype)

    def store(self, batch: Batch, pointer: Value, parts: Array, value: Value) -> None:
        for target in self.targets(batch, pointer, parts, writes=True):
            self.write(batch, target, of_lanes(batch, value, target.lanes))


_SHIFTS = {1: 0, 2: 1, 4: 2, 8: 3}
_WORDS = {size: np.dtype(f"u{size}") for size in _SHIFTS}


def of_lanes(batch: Batch, value: Value, lanes: Array) -> Value:
    if len(lanes) == batch.lanes.count:
        return value
    return rearranged(lambda array: at_lanes(array, lanes), value)


def gathered(
    batch: Batch, found: Iterable[tuple[Array, Value]], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Value:
    """One value from those of several sets of lanes. Other lanes get 0."""
    count, whole = batch.lanes.count, None
    for lanes, value in found:
        if len(lanes) == count or (len(lanes) == batch.mask.count and value.data.shape[-1] == 1):
            return value
        whole = whole or Value(np.zeros((*shape, count), dtype))
        whole.data[..., lanes] = value.data
        if value.undefined is not None:
            if whole.undefined is None:
                whole.undefined = np.zeros(whole.data.shape, MARK)
            whole.undefined[..., lanes] = value.undefined
    return whole or Value(np.zeros((*shape, 1), dtype))


def only(target: Target, chosen: Array) -> Target:
    """With the lanes for which `chosen` is true."""
    region, lanes, offsets = target
    chosen = widened(chosen, len(lanes))
    return Target(region, lanes[chosen], widened(offsets, len(lanes))[:, chosen])


def placed(batch: Batch, target: Target, valid: Array | None) -> Target:
    """With 0 for offsets that are not valid, and each workgroup at its own shared memory."""
    region, lanes, offsets = target
    if valid is not None:
        offsets = np.where(valid, offsets, 0)
    if region.memory.is_shared and len(batch.lanes.workgroups) > 1:
        starts = batch.lanes.starts(region.memory.group_bytes)
        offsets = offsets + (starts if len(lanes) == len(starts) else starts[lanes])
    return Target(region, lanes, offsets)


def marks_at(batch: Batch, site: Site, region: Region, offsets: Array, size: int) -> Array | None:
    """A number counts as written if any of its bytes is, since code packs small ones in words."""
    memory = region.memory
    if memory.defined is None or not batch.tracks:
        return None
    written = region.part(memory.defined, _WORDS[size]).take(offsets >> _SHIFTS[size])
    if written.all():
        return None
    first = int(offsets[written == 0][0]) + region.start
    origin = Origin(site, NEVER_WRITTEN, region.name, region, region.within(first))
    marks: Any = MARK.type(batch.launch.mark_of(origin))
    if memory.origins is not None:
        stored = memory.origins[offsets]
        marks = np.where(stored != 0, stored, marks)
    return np.where(written == 0, marks, 0)


def set_marks(region: Region, offsets: Array, size: int, marks: Array | None) -> None:
    """Note a store. Only shared memory keeps undefined values: in a buffer they were reported."""
    memory = region.memory
    if memory.defined is None:
        return
    written: Any = _WORDS[size].type(int.from_bytes(b"\1" * size))
    if marks is not None and memory.is_shared and marks.any():
        if memory.origins is None:
            memory.origins = np.zeros(len(memory.data), MARK)
        memory.origins[offsets] = marks
        written = (marks == 0) * written
    region.part(memory.defined, _WORDS[size])[offsets >> _SHIFTS[size]] = written
