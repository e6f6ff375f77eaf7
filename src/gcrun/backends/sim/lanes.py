"""The invocations of a batch of workgroups. Each is a lane: a place on the last axis of a value."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.sizes import ceil_div

Triple = tuple[int, int, int]
_MAX_DEPTH = 32


class Lanes:
    """Workgroup after workgroup, each in the order of gl_LocalInvocationIndex, with no gaps.

    `workgroups` has the flat index of each in the grid, in which x varies fastest. The arrays
    below have one entry for each lane.
    """

    def __init__(
        self, workgroups: Array, grid: Triple, local_size: Triple, subgroup_size: int
    ) -> None:
        self.workgroups = workgroups
        self.grid = grid
        self.local_size = local_size
        self.subgroup_size = subgroup_size
        self.group_size = math.prod(local_size)
        self.subgroups_per_group = ceil_div(self.group_size, subgroup_size)
        self.count = len(workgroups) * self.group_size
        self.index = np.arange(self.count)
        # Which workgroup of the batch, and gl_LocalInvocationIndex.
        self.group, self.local = np.divmod(self.index, self.group_size)
        self._starts: dict[int, Array] = {}

    def starts(self, group_bytes: int) -> Array:
        """Where each lane's workgroup starts, in a memory that has so many bytes for each."""
        if group_bytes not in self._starts:
            self._starts[group_bytes] = self.group * group_bytes
        return self._starts[group_bytes]

    @cached_property
    def subgroup(self) -> Array:
        """Which subgroup of the batch."""
        numbers: Array = self.group * self.subgroups_per_group + self.local // self.subgroup_size
        return numbers

    @cached_property
    def in_subgroup(self) -> Array:
        """gl_SubgroupInvocationID."""
        return self.local % self.subgroup_size

    @cached_property
    def workgroup_id(self) -> Array:
        """Of shape (3, lanes), as are `local_id` and `global_id`."""
        return np.array(np.unravel_index(self.workgroups, self.grid, order="F"))[:, self.group]

    @cached_property
    def local_id(self) -> Array:
        return np.array(np.unravel_index(self.local, self.local_size, order="F"))

    @cached_property
    def global_id(self) -> Array:
        ids: Array = self.workgroup_id * np.array(self.local_size)[:, None] + self.local_id
        return ids

    def invocation(self, lane: int) -> Triple:
        """The gl_GlobalInvocationID of a lane."""
        x, y, z = self.global_id[:, lane].tolist()
        return x, y, z


class Mask:
    """The lanes that run together. `on` has a bool for each lane, and never changes.

    A mask remembers the one that it was split from. Lanes that meet again get that same object
    back, so most questions about two masks need no look at their lanes.
    """

    def __init__(self, on: Array, count: int, parent: Mask | None = None) -> None:
        self.on = on
        self.count = count
        self.is_full = parent is None
        # The outermost ones only, or a loop that lanes leave one by one would keep all its masks.
        self.ancestors: tuple[Mask, ...] = (
            (*parent.ancestors, parent)[:_MAX_DEPTH] if parent else ()
        )

    @cached_property
    def lanes(self) -> Array:
        """The numbers of its lanes, in rising order."""
        return np.flatnonzero(self.on)

    def is_within(self, other: Mask) -> bool:
        """True only if `other` has all of these lanes. False says nothing."""
        return self is other or other in self.ancestors

    def where(self, condition: Array) -> Mask | None:
        """Those of its lanes that meet a condition, if any do."""
        if condition.size == 1:
            return self if condition[0] else None
        on = self.on & condition
        count = int(np.count_nonzero(on))
        return self if count == self.count else Mask(on, count, self) if count else None

    def joined(self, other: Mask) -> Mask:
        """With the lanes of a mask that has none of these."""
        common = next(each for each in reversed(self.ancestors) if other.is_within(each))
        count = self.count + other.count
        return common if count == common.count else Mask(self.on | other.on, count, common)
