"""What an instruction does to memory."""

from __future__ import annotations

from typing import Literal, NamedTuple

from gcrun.shader.opcodes import Op
from gcrun.shader.spirv import Module
from gcrun.shader.usage import ATOMICS
from gcrun.testing.checks.probes.barriers import WORKGROUP_SCOPE
from gcrun.testing.checks.probes.pointers import Pointer, Pointers

Manner = Literal["read", "write", "atomic"]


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
        return self.tile is not None and self.tile.scope == WORKGROUP_SCOPE


def access_of(op: int, args: tuple[int, ...], pointers: Pointers, module: Module) -> Access | None:
    manner: Manner
    if op in (Op.Load, Op.CooperativeMatrixLoadKHR):
        manner, id_ = "read", args[2]
    elif op in (Op.Store, Op.CooperativeMatrixStoreKHR):
        manner, id_ = "write", args[0]
    elif op in ATOMICS or op in (Op.AtomicLoad, Op.AtomicStore):
        manner, id_ = "atomic", args[0 if op == Op.AtomicStore else 2]
    else:
        return None
    if id_ not in pointers.known:
        return None
    access = Access(id_, pointers.known[id_], manner, args[1] if op == Op.Store else 0)
    if op not in (Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR):
        return access
    is_load = manner == "read"
    matrix = module.declared[args[0] if is_load else pointers.types[args[1]]].args
    layout, stride = args[3:5] if is_load else args[2:4]
    rows, columns = (int(pointers.values.value(side)) for side in matrix[3:5])
    runs, length = (columns, rows) if pointers.constant(layout) else (rows, columns)
    size = pointers.values.scalar(matrix[1]).size
    return access._replace(
        tile=Tile(runs, length * size, stride, int(pointers.values.value(matrix[2])))
    )
