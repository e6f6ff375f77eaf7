"""The pass for races on shared memory and on written buffers: which accesses enter the shadow."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.sizes import ceil_div
from gcrun.instrument.accesses import Access, Accesses
from gcrun.instrument.barriers import Barriers
from gcrun.instrument.bounds import as_uint
from gcrun.instrument.passes import Pass
from gcrun.instrument.pointers import Pointers
from gcrun.instrument.records import Description, Hit, Records, invocations
from gcrun.instrument.shadow import ACTOR_BITS, ACTOR_MASK, CELL_WORDS, OTHERS, Shadow
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.opcodes import BuiltIn, Decoration, Op, Scope, StorageClass
from gcrun.spirv.types import Scalar, Type, path_within
from gcrun.spirv.usage import ATOMICS

MAX_SHADOW_CELLS = 1 << 20  # of all regions together; the rest of a large launch goes unwatched
_UNROLLED_CELLS = 2
_NON_PRIVATE = 32  # a bit of MemoryAccess
_HASH = 0x9E3779B1


@dataclass
class Region:
    """Memory with a shadow: a slot's buffer, or a shared variable once for each workgroup."""

    slot: int | None
    settings: int  # the words where the host puts the shadow's start and its number of cells
    size: int = 0  # of a shared variable
    granule: int = 0

    @property
    def cells(self) -> int:
        return ceil_div(self.size, self.granule)


class Races(Pass):
    name = "races"

    def __init__(
        self,
        records: Records,
        pointers: Pointers,
        found: Accesses,
        local_size: tuple[int, int, int],
        lanes: int,
    ) -> None:
        self._records, self._pointers = records, pointers
        self._at = {position: found.parts(position) for position in found.at}
        self._local_size, interface = math.prod(local_size), records.editor.shader.interface
        accesses = [access for parts in self._at.values() for access in parts]
        barriers = interface.module.all(Op.ControlBarrier)
        scopes = {pointers.constant(each.execution) for each in barriers}
        self._has_barriers = Scope.Workgroup in scopes
        # Within a subgroup, its own barriers and matrices order accesses in ways not followed here.
        by_subgroup = Scope.Subgroup in scopes or any(access.tile for access in accesses)
        self._lanes = lanes if by_subgroup else 1
        self._by_root: dict[int, Region] = {}
        self.regions: list[Region] = []
        for index, slot in enumerate(interface.slots):
            if slot.writable and not any(
                self._is_coherent(block.variable) for block in slot.blocks
            ):
                self._add([block.variable for block in slot.blocks], index, accesses)
        shared = [access for access in accesses if access.pointer.storage == StorageClass.Workgroup]
        for root in dict.fromkeys(access.pointer.root for access in shared):
            self._add([root], None, accesses)
        self.barriers = Barriers(records)
        self._shadow = Shadow(records, with_atomics=any(a.manner == "atomic" for a in shared))
        self._actor, self._everywhere = records.private(), records.private()

    def _is_coherent(self, variable: int) -> bool:
        """Such a buffer may be ordered by atomics between workgroups."""
        module = self._records.editor.module
        roots = self._records.editor.shader.interface.usage.roots
        for store in module.all(Op.Store) if module.all(*ATOMICS, Op.AtomicStore) else ():
            is_shown = (store.memory_access or 0) & _NON_PRIVATE
            if is_shown and roots.get(store.pointer, (0,))[0] == variable:
                return True  # as the Vulkan memory model says it
        block = module.pointee(module.variables[variable])
        marks = [module.decorations[variable]]
        marks += [each for (id_, _), each in module.member_decorations.items() if id_ == block]
        return any(Decoration.Coherent in each or Decoration.Volatile in each for each in marks)

    def _add(self, roots: list[int], slot: int | None, accesses: Sequence[Access]) -> None:
        mine = [each for each in accesses if each.pointer.root in roots and _is_followed(each)]
        if not any(slot is None or access.manner == "write" for access in mine):
            return
        kind = self._pointers.known[roots[0]].kind
        region = Region(slot, self._records.reserve(2), kind.size if kind else 0)
        for access in mine:
            pointer = access.pointer
            assert pointer.kind is not None
            size = access.tile.run_bytes if access.tile else pointer.kind.size
            strides = (stride for _, stride in pointer.terms)
            region.granule = math.gcd(region.granule, size, pointer.offset, *strides)
        self.regions.append(region)
        self._by_root.update(dict.fromkeys(roots, region))

    def enter(self) -> None:
        """Work out who the invocation is."""
        records, editor = self._records, self._records.editor
        calc, constant = records.math, editor.constant
        self.barriers.begin()
        group = calc(Op.Load, self.barriers.group)
        local = editor.built_in(BuiltIn.LocalInvocationIndex, editor.uint)
        actor = calc(Op.IAdd, calc(Op.UDiv, local, constant(self._lanes)), constant(1))
        # Barriers may order a workgroup's own accesses to a buffer, so then it is one actor.
        within = constant(1) if self._has_barriers else actor
        everywhere = calc(Op.IAdd, calc(Op.IMul, group, constant(self._local_size)), within)
        editor.do(Op.Store, self._actor, actor)
        editor.do(Op.Store, self._everywhere, everywhere)

    def before(self, position: int, instruction: Instruction) -> Instruction:
        for access in self._at.get(position, ()):
            self._access(access)
        is_barrier = instruction.op == Op.ControlBarrier
        if is_barrier and self._pointers.constant(instruction.execution) == Scope.Workgroup:
            self.barriers.arrive()
        return instruction

    def leave(self) -> None:
        self.barriers.end()

    def with_shadows(
        self, words: Array, groups: tuple[int, int, int], sizes: Mapping[int, int]
    ) -> Array:
        """The record buffer with each region's shadow behind it. `sizes` are bytes by slot."""
        end, share = words.size, MAX_SHADOW_CELLS // max(len(self.regions), 1)
        for region in self.regions:
            cells = (
                math.prod(groups) * region.cells
                if region.slot is None
                else ceil_div(sizes[region.slot], region.granule)
            )
            words[region.settings : region.settings + 2] = end, min(cells, share)
            end += CELL_WORDS * min(cells, share)
        whole = np.zeros(end, np.uint32)
        whole[: words.size] = words
        return whole

    def _access(self, access: Access) -> None:
        pointer, region = access.pointer, self._by_root.get(access.pointer.root)
        if region is None or pointer.kind is None or not _is_followed(access):
            return
        records, calc = self._records, self._records.math
        constant, granule = records.editor.constant, region.granule
        cell = constant(pointer.offset // granule)
        for index, stride in pointer.terms:
            scaled = calc(
                Op.IMul, as_uint(records, self._pointers, index), constant(stride // granule)
            )
            cell = calc(Op.IAdd, cell, scaled)
        root = self._pointers.known[pointer.root]
        place = functools.partial(_place, root.name, root.kind, granule)
        probe = records.probe("races", functools.partial(self._describe, access, region, place))
        if region.slot is None:
            blank = records.probe("blank", place, pointer.root)
            first = calc(Op.IMul, calc(Op.Load, self.barriers.group), constant(region.cells))
            interval = calc(
                Op.ShiftLeftLogical, calc(Op.Load, self.barriers.passed), constant(ACTOR_BITS)
            )
            stamp, mask = calc(Op.BitwiseOr, interval, calc(Op.Load, self._actor)), ACTOR_MASK
        else:
            blank = first = interval = constant(0)
            stamp, mask = calc(Op.Load, self._everywhere), 0xFFFFFFFF
        before = (
            probe,
            blank,
            records.setting(region.settings),
            records.setting(region.settings + 1),
            first,
        )
        after = (stamp, constant(mask), self._value_stamp(access, interval))
        cells = ceil_div(pointer.kind.size, granule)
        if access.tile:
            runs, run_bytes, stride, _ = access.tile
            _, element_bytes = pointer.terms[-1] if pointer.terms else (0, granule)
            step = constant(element_bytes // granule)
            apart = calc(Op.IMul, as_uint(records, self._pointers, stride), step)
            grid = (constant(runs), constant(run_bytes // granule), apart)
            self._shadow.touch_grid(access.manner, *grid, *before, cell, *after)
        elif cells > _UNROLLED_CELLS:
            self._shadow.touch_grid(
                access.manner, constant(1), constant(cells), constant(0), *before, cell, *after
            )
        else:
            for offset in range(cells):
                self._shadow.touch(
                    access.manner, *before, calc(Op.IAdd, cell, constant(offset)), *after
                )

    def _value_stamp(self, access: Access, interval: int) -> int:
        """A hash of a stored word, so that invocations which all store the same are let pass."""
        calc, constant = self._records.math, self._records.editor.constant
        kind = access.pointer.kind
        if not access.stored or not isinstance(kind, Scalar) or kind.size != 4:
            return constant(0)
        bits = access.stored
        if kind.dtype.kind == "b":
            bits = calc(Op.Select, bits, constant(1), constant(0))
        elif kind.dtype.kind != "u":
            bits = calc(Op.Bitcast, bits)
        folded = calc(Op.BitwiseXor, bits, calc(Op.ShiftRightLogical, bits, constant(16)))
        mixed = calc(
            Op.ShiftRightLogical, calc(Op.IMul, folded, constant(_HASH)), constant(33 - ACTOR_BITS)
        )
        return calc(Op.BitwiseOr, interval, calc(Op.IAdd, mixed, constant(1)))

    def _describe(
        self, access: Access, region: Region, place: functools.partial[Description], hit: Hit
    ) -> Description:
        path, name, element = place(hit)
        deed = {"read": "reads", "write": "writes", "atomic": "atomically changes"}[access.manner]
        other, actor = OTHERS[hit.detail >> ACTOR_BITS], (hit.detail & ACTOR_MASK) - 1
        if region.slot is not None:
            message = f"a race on a buffer: one invocation {deed} {path} and another {other} it"
        else:
            rival = f"invocation {actor}" if self._lanes == 1 else f"subgroup {actor}"
            message = (
                f"a race on shared memory: invocation {hit.local_index} {deed} {path} and "
                f"{rival} {other} it, with no barrier() between"
            )
        return Description(f"{message} ({invocations(hit.invocations)})", name, element)

    def define_functions(self) -> None:
        self._shadow.define_functions()
        self.barriers.define_functions()


def _is_followed(access: Access) -> bool:
    """Atomics on a buffer are left out: narrow values are stored with them, beside other ones."""
    is_on_buffer = access.pointer.storage != StorageClass.Workgroup
    is_left_out = access.is_by_workgroup or (is_on_buffer and access.manner == "atomic")
    return access.pointer.kind is not None and not is_left_out


def _place(name: str, kind: Type | None, granule: int, hit: Hit) -> Description:
    """The path to a hit's cell, as the message."""
    path, element = path_within(kind, hit.value * granule) if kind else ("", None)
    full = (name + path).lstrip(".")
    return Description(full, full.partition("[")[0], element)
