"""Probes for indices out of range. A stray index is replaced by 0, so it does no harm."""

from __future__ import annotations

import functools

from gcrun.shader.opcodes import Op
from gcrun.shader.types import Scalar
from gcrun.testing.checks.probes.accesses import Access
from gcrun.testing.checks.probes.pointers import Pointers, Step
from gcrun.testing.checks.probes.recorder import Alarm, Description, Recorder, invocations, signed


def as_uint(recorder: Recorder, pointers: Pointers, index: int) -> int:
    """An integer of any type as a uint."""
    if (known := pointers.constant(index)) is not None:
        return recorder.editor.constant(known & 0xFFFFFFFF)
    kind = pointers.layout(pointers.types[index])
    assert isinstance(kind, Scalar)
    if kind.size != 4:
        return recorder.math(Op.SConvert if kind.dtype.kind == "i" else Op.UConvert, index)
    return recorder.math(Op.Bitcast, index) if kind.dtype.kind == "i" else index


def _describe(verb: str, name: str, alarm: Alarm) -> Description:
    low, high = signed(alarm.lowest), signed(alarm.highest)
    others = f" and on to [{high}]" if high != low else ""
    return Description(
        f"{verb} {name}[{low}]{others} out of bounds: {name} has {alarm.detail} elements "
        f"({invocations(alarm)})",
        name.partition("[")[0],
        low,
    )


class Bounds:
    def __init__(self, recorder: Recorder, pointers: Pointers, accesses: dict[int, Access]) -> None:
        self._recorder = recorder
        self._pointers = pointers
        self._accesses = accesses
        self._lengths: dict[int, tuple[int, int, Step]] = {}

    def chain(self, args: tuple[int, ...]) -> tuple[int, ...]:
        """Probe an access chain, and return its operands with safe indices."""
        recorder, editor = self._recorder, self._recorder.editor
        pointer, access = self._pointers.known[args[1]], self._accesses.get(args[1])
        verb = "reads" if access and access.manner == "read" else "writes" if access else "uses"
        safe = list(args)
        for step in pointer.steps:
            known = self._pointers.constant(args[step.position])
            is_tile = access is not None and access.tile is not None
            if known is not None and 0 <= known < (step.length or 0) and not is_tile:
                continue
            index = as_uint(recorder, self._pointers, args[step.position])
            if step.length is None:
                member = self._pointers.constant(args[step.position - 1]) or 0
                length = recorder.math(Op.ArrayLength, pointer.root, member)
            else:
                length = editor.constant(step.length)
            stray = recorder.test(Op.UGreaterThanEqual, index, length)
            site = recorder.site("bounds", functools.partial(_describe, verb, step.name))
            recorder.alarm(verb, stray, site, index, length)
            safe[step.position] = recorder.math(Op.Select, stray, editor.constant(0), index)
            self._lengths[args[1]] = (index, length, step)
        return tuple(safe)

    def tile(self, access: Access) -> None:
        """Probe the far corner of a cooperative matrix."""
        if access.tile is None or access.pointer_id not in self._lengths:
            return
        recorder, editor = self._recorder, self._recorder.editor
        index, length, step = self._lengths[access.pointer_id]
        runs, run_bytes, stride, _ = access.tile
        down = recorder.math(
            Op.IMul, as_uint(recorder, self._pointers, stride), editor.constant(runs - 1)
        )
        across = editor.constant((run_bytes - 1) // step.stride)
        last = recorder.math(Op.IAdd, recorder.math(Op.IAdd, index, down), across)
        verb = "reads" if access.manner == "read" else "writes"
        site = recorder.site("bounds", functools.partial(_describe, verb, step.name))
        recorder.alarm(verb, recorder.test(Op.UGreaterThanEqual, last, length), site, last, length)
