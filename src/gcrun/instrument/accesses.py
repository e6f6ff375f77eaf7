"""What each instruction does to memory."""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import Literal, NamedTuple

from gcrun.instrument.pointers import Pointer, Pointers
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Decoration, Op, Scope, StorageClass
from gcrun.spirv.types import Vector
from gcrun.spirv.usage import ATOMICS, LOADS, STORES

Manner = Literal["read", "write", "atomic"]
_PASSING_POINTERS = (Op.FunctionCall, Op.CopyMemory)
_MANNERS: dict[int, Manner] = {
    **dict.fromkeys((Op.Load, Op.CooperativeMatrixLoadKHR), "read"),
    **dict.fromkeys((Op.Store, Op.CooperativeMatrixStoreKHR), "write"),
    **dict.fromkeys((*ATOMICS, Op.AtomicLoad, Op.AtomicStore), "atomic"),
}


class Tile(NamedTuple):
    """A cooperative matrix in memory: `runs` of `run_bytes`, a `stride` of elements apart."""

    runs: int
    run_bytes: int
    stride: int  # an id
    scope: int


class Access(NamedTuple):
    pointer_id: int
    pointer: Pointer
    manner: Manner
    stored: int = 0  # the id of the value, for a plain store
    tile: Tile | None = None

    @property
    def is_by_workgroup(self) -> bool:
        """Whether all invocations make it together, and the driver shares it out."""
        return self.tile is not None and self.tile.scope == Scope.Workgroup


class Accesses:
    """`at` has them by position in the code, and `first_use` the line that first reads a variable.

    `not_followed` says why shared memory cannot be watched in full, if it cannot.
    """

    def __init__(self, module: Module, pointers: Pointers) -> None:
        self._module, self._pointers = module, pointers
        self.at: dict[int, Access] = {}
        self.first_use: dict[int, int] = {}
        self.not_followed = ""
        for position, (line, each) in enumerate(module.code_with_lines()):
            if access := self._access(each):
                self.at[position] = access
                if access.is_by_workgroup:
                    self._cannot_follow(access.pointer)
                if access.manner != "write":
                    self.first_use.setdefault(access.pointer.root, line)
            elif each.op in LOADS or each.op in STORES or each.op in _PASSING_POINTERS:
                for pointer in filter(None, map(pointers.known.get, each.inputs)):
                    self.first_use.setdefault(pointer.root, line)
                    self._cannot_follow(pointer)
        shared = [v for v in module.variables.values() if v.storage_class == StorageClass.Workgroup]
        if sum(Decoration.Block in module.decorations[module.pointee(v)] for v in shared) > 1:
            self.not_followed = "has shared blocks that overlap"

    def parts(self, position: int) -> list[Access]:
        """An access, or the components of it that the code looks at. A swizzle loads them all."""
        access, load = self.at[position], self._module.code[position]
        pointer, kind = access.pointer, access.pointer.kind
        if load.op != Op.Load or not isinstance(kind, Vector):
            return [access]
        used: set[int] = set()
        for user in self._users[load.result]:
            if user.op != Op.VectorShuffle or user.vector_1 != user.vector_2:
                return [access]
            used.update(index % kind.count for index in user.components)
        offsets = (pointer.offset + index * kind.scalar.size for index in sorted(used))
        parts = (pointer._replace(kind=kind.scalar, offset=offset) for offset in offsets)
        return [access._replace(pointer=part) for part in parts] or [access]

    @functools.cached_property
    def _users(self) -> dict[int, list[Instruction]]:
        users = defaultdict(list)
        for each in self._module.code:
            for id_ in each.inputs:
                users[id_].append(each)
        return users

    def _cannot_follow(self, pointer: Pointer) -> None:
        if pointer.storage == StorageClass.Workgroup:
            self.not_followed = f"reaches {pointer.name} in a way that is not followed"

    def _access(self, each: Instruction) -> Access | None:
        pointers, manner = self._pointers, _MANNERS.get(each.op)
        if manner is None or each.pointer not in pointers.known:
            return None
        stored = each.object if each.op == Op.Store else 0
        access = Access(each.pointer, pointers.known[each.pointer], manner, stored)
        if each.op not in (Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR):
            return access
        matrix = self._module.declared[each.result_type or pointers.types[each.object]]
        rows, columns, scope = map(
            pointers.values.value, (matrix.rows, matrix.columns, matrix.scope)
        )
        runs, length = (columns, rows) if pointers.constant(each.memory_layout) else (rows, columns)
        size = pointers.values.scalar(matrix.component_type).size
        return access._replace(tile=Tile(runs, length * size, each.stride, scope))
