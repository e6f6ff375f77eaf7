"""The observer that finds data races. Its verdicts do not depend on which access came first."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from gcrun.backends.sim.lanes import Lanes, Mask, Triple
from gcrun.backends.sim.memory import Memory
from gcrun.backends.sim.observer import Access, Barrier, Observer
from gcrun.backends.sim.observers.conflicts import Conflicts, Deed, Pairs, Race
from gcrun.backends.sim.observers.ordering import (
    COOPERATIVE,
    PRIVATE,
    TIME_BITS,
    Fence,
    Reach,
    Storage,
    storages,
)
from gcrun.backends.sim.observers.shadow import Manner, Shadow
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import MemoryModel, MemorySemantics, Op
from gcrun.spirv.usage import ATOMICS

_BOTH = MemorySemantics.AcquireRelease | MemorySemantics.SequentiallyConsistent
_ACQUIRE, _RELEASE = MemorySemantics.Acquire | _BOTH, MemorySemantics.Release | _BOTH


@functools.lru_cache(maxsize=256)
def _guesses(module: Module) -> set[int]:
    """Loads of the value that a compare-and-exchange on the same variable expects.

    Code adds floats this way. A stale value only costs it another round, so these are not judged.
    """
    made = {each.result: each for each in (*module.variables.values(), *module.code)}
    stored = defaultdict(list)
    for store in module.all(Op.Store):
        stored[store.pointer].append(store.object)

    def root(pointer: int) -> int:
        chain = made.get(pointer)
        return root(chain.base) if chain and chain.op == Op.AccessChain else pointer

    guesses = set()
    for exchange in module.all(Op.AtomicCompareExchange):
        waiting, seen = [exchange.comparator], set()
        while waiting:
            if (each := made.get(waiting.pop())) is None or each.result in seen:
                continue
            seen.add(each.result)
            if each.op in (Op.Bitcast, Op.CopyObject, Op.Phi):
                waiting += each.inputs
            elif each.op == Op.Load and root(each.pointer) == root(exchange.pointer):
                guesses.add(each.result)
            elif each.op == Op.Load:
                waiting += stored[each.pointer]
    return guesses


class Races(Observer):
    """For a launch of so many workgroups. Of buffers and images, only the `written` are watched."""

    def __init__(self, module: Module, workgroups: int, written: Collection[Memory]) -> None:
        self.has_vulkan_model = module.all(Op.MemoryModel)[0].memory_model == MemoryModel.Vulkan
        self._has_atomics = bool(module.all(*ATOMICS, Op.AtomicLoad))
        self._guesses = _guesses(module) if module.all(Op.AtomicCompareExchange) else ()
        self._workgroups, self._written = workgroups, written
        self._conflicts = Conflicts(0, 1, 1)
        self._first: dict[Lanes, int] = {}  # the number of each batch's first invocation
        self._begun: list[int] = []  # the workgroups, in order
        self._shadows: dict[Lanes | None, dict[Memory, Shadow]] = {None: {}}
        self._atomic_reach = dict.fromkeys(Storage, Reach.DEVICE)  # the least so far

    @property
    def found(self) -> list[Race]:
        return [*self._conflicts.found.values()]

    @property
    def is_exact(self) -> bool:
        return not self._conflicts.handoffs.is_overwhelmed

    def global_id(self, invocation: int) -> Triple:
        like = self._latest
        group, lane = divmod(invocation, like.group_size)
        alone = np.array([self._begun[group]])
        return Lanes(alone, like.grid, like.local_size, like.subgroup_size).invocation(lane)

    def begin(self, batch: Lanes) -> None:
        size = batch.group_size
        if not self._begun:
            self._conflicts = Conflicts(self._workgroups * size, size, batch.subgroup_size)
        self._first[batch], self._shadows[batch] = len(self._begun) * size, {}
        self._begun += batch.workgroups.tolist()
        self._latest = batch

    def end(self, batch: Lanes) -> None:
        del self._first[batch], self._shadows[batch]

    def _fence(
        self, batch: Lanes, active: Mask, semantics: int, reach: Reach, meeting: Reach
    ) -> None:
        self._conflicts.semantics |= semantics
        sides = bool(semantics & _RELEASE), bool(semantics & _ACQUIRE)
        first = self._first[batch]
        fence = Fence(
            self._conflicts.tick(), first, active, storages(semantics), reach, *sides, meeting
        )
        self._conflicts.ordering.enter(fence)
        if self._has_atomics:
            self._conflicts.handoffs.fence(fence)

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
        if not access.writes and access.site.instruction.result in self._guesses:
            return
        storage = Storage.IMAGE if access.is_image else Storage.BUFFER
        storage = Storage.SHARED if memory.is_shared else storage
        shadows = self._shadows[batch if memory.is_shared else None]
        if memory not in shadows:
            shadows[memory] = Shadow(memory.data.size, storage, self._conflicts.ordering)
        if not access.is_atomic:
            self._judge(batch, access, shadows[memory], storage)
            return
        reach = Reach.of(access.scope)
        self._atomic_reach[storage] = min(self._atomic_reach[storage], reach)
        if access.semantics & _RELEASE and access.writes:
            self._atomic_fence(batch, access, MemorySemantics.Release)
        self._judge(batch, access, shadows[memory], storage)
        self._conflicts.handoffs.atomic(self._conflicts.tick(), self._first[batch], access)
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
        time, lanes = self._conflicts.tick(deed) | (0 if is_non_private else PRIVATE), access.lanes
        if access.is_cooperative:  # the subgroup acts as one, under the number of its first lane
            time, lanes = time | COOPERATIVE, lanes - batch.in_subgroup[lanes]
        stamps = (lanes.astype(np.int64) << TIME_BITS) + ((self._first[batch] << TIME_BITS) + time)
        widest = Reach.WORKGROUP if storage is Storage.SHARED else Reach.DEVICE
        is_narrow = access.is_atomic and self._atomic_reach[storage] < widest
        if is_narrow:  # so that its own lanes are among the rivals
            shadow.add(access, stamps)
        if access.writes or shadow.is_written:
            for other, earlier, positions in shadow.rivals(access, is_narrow):
                pairs = Pairs(earlier, stamps[positions % stamps.size], positions)
                self._conflicts.weigh(access, deed, other, storage, pairs)
        if not is_narrow:
            shadow.add(access, stamps)
        if access.values is not None and (meetings := shadow.clashes(access, stamps))[0].size:
            self._conflicts.weigh_stores(access, stamps, *meetings)
