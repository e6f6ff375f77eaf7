"""The pass for indices out of range. A stray index is replaced by 0, so it does no harm."""

from __future__ import annotations

import functools

from gcrun.instrument.accesses import Access, Accesses
from gcrun.instrument.passes import Pass
from gcrun.instrument.pointers import ChainIndex, Pointers
from gcrun.instrument.records import Description, Hit, Records, invocations, signed
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.opcodes import Op
from gcrun.spirv.types import Scalar, Struct
from gcrun.spirv.usage import INDEXING


def as_uint(records: Records, pointers: Pointers, index: int) -> int:
    """An integer of any type as a uint."""
    if (known := pointers.constant(index)) is not None:
        return records.editor.constant(known & 0xFFFFFFFF)
    kind = pointers.layout(pointers.types[index])
    assert isinstance(kind, Scalar)
    if kind.size != 4:
        return records.math(Op.SConvert if kind.dtype.kind == "i" else Op.UConvert, index)
    return records.math(Op.Bitcast, index) if kind.dtype.kind == "i" else index


def describe_stray(
    verb: str, name: str, low: int, high: int, length: int, count: int
) -> Description:
    others = f" and on to [{high}]" if high != low else ""
    return Description(
        f"{verb} {name}[{low}]{others} out of bounds: {name} has {length} elements "
        f"({invocations(count)})",
        name.partition("[")[0],
        low,
    )


def _describe(verb: str, name: str, hit: Hit) -> Description:
    ends = signed(hit.lowest), signed(hit.highest)
    return describe_stray(verb, name, *ends, hit.detail, hit.invocations)


class Bounds(Pass):
    name = "bounds"

    def __init__(self, records: Records, pointers: Pointers, accesses: Accesses) -> None:
        self._records = records
        self._pointers = pointers
        self._at = accesses.at
        reads_first = sorted(accesses.at.values(), key=lambda each: each.manner != "read")
        self._by_pointer = {each.pointer_id: each for each in reads_first}
        self._lengths: dict[int, tuple[int, int, ChainIndex]] = {}

    def before(self, position: int, instruction: Instruction) -> Instruction:
        if instruction.op in INDEXING and instruction.result in self._pointers.known:
            safe = self._chain(instruction.result, instruction.indexes)
            return instruction.with_operand("indexes", *safe)
        if position in self._at:
            self._tile(self._at[position])
        return instruction

    def _chain(self, chain: int, indexes: tuple[int, ...]) -> list[int]:
        """Probe an access chain, and return safe indices for it."""
        records, editor = self._records, self._records.editor
        pointer, access = self._pointers.known[chain], self._by_pointer.get(chain)
        verb = "reads" if access and access.manner == "read" else "writes" if access else "uses"
        safe = list(indexes)
        for step in pointer.steps:
            known = self._pointers.constant(indexes[step.position])
            is_tile = access is not None and access.tile is not None
            if known is not None and 0 <= known < (step.length or 0) and not is_tile:
                continue
            index = as_uint(records, self._pointers, indexes[step.position])
            if step.length is None:
                block = self._pointers.known[pointer.root].kind
                member = len(block.members) - 1 if isinstance(block, Struct) else 0
                length = records.math(Op.ArrayLength, pointer.root, member)
            else:
                length = editor.constant(step.length)
            stray = records.test(Op.UGreaterThanEqual, index, length)
            probe = records.probe("bounds", functools.partial(_describe, verb, step.name))
            records.report(verb, stray, probe, index, length)
            safe[step.position] = records.math(Op.Select, stray, editor.constant(0), index)
            self._lengths[chain] = (index, length, step)
        return safe

    def _tile(self, access: Access) -> None:
        """Probe the far corner of a cooperative matrix."""
        if access.tile is None or access.pointer_id not in self._lengths:
            return
        records, editor = self._records, self._records.editor
        index, length, step = self._lengths[access.pointer_id]
        runs, run_bytes, stride, _ = access.tile
        down = records.math(
            Op.IMul, as_uint(records, self._pointers, stride), editor.constant(runs - 1)
        )
        across = editor.constant((run_bytes - 1) // step.stride)
        last = records.math(Op.IAdd, records.math(Op.IAdd, index, down), across)
        verb = "reads" if access.manner == "read" else "writes"
        probe = records.probe("bounds", functools.partial(_describe, verb, step.name))
        records.report(verb, records.test(Op.UGreaterThanEqual, last, length), probe, last, length)
