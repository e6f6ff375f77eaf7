"""The passes of the shader checks in their order, and reading what they leave in the buffer."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gcrun.core.dtypes import Array
from gcrun.instrument.accesses import Accesses
from gcrun.instrument.bounds import Bounds
from gcrun.instrument.loop_cap import LoopCap, initial_words
from gcrun.instrument.passes import Pass, apply
from gcrun.instrument.pointers import Pointers
from gcrun.instrument.precision import PrecisionPass
from gcrun.instrument.races import Races
from gcrun.instrument.records import Description, Records
from gcrun.instrument.uninitialized import TrackedVariable, Uninitialized
from gcrun.shader.compiled import Shader
from gcrun.spirv.evaluate import Number
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.opcodes import Decoration, LoopControl, Op

PROBED_CHECKS = frozenset({"bounds", "races", "uninitialized", "mediump"})


class Fault(NamedTuple):
    line: int
    description: Description


class _DropHints(Pass):
    """Takes away what would let a driver hide a fault, or take minutes over the probes."""

    name = "hints"

    def __init__(self, records: Records) -> None:
        # A driver that honoured mediump would overflow before a probe saw the value.
        records.editor.undecorate(Decoration.RelaxedPrecision)

    def before(self, position: int, instruction: Instruction) -> Instruction:
        if instruction.op != Op.LoopMerge:
            return instruction
        targets = (instruction.merge_block, instruction.continue_target)
        return Instruction(Op.LoopMerge, (*targets, LoopControl.DontUnroll))


class Probed:
    """A shader with the passes that `checks` name. Bounds always runs, to keep the others safe."""

    def __init__(
        self,
        shader: Shader,
        constants: tuple[tuple[str, Number], ...],
        checks: frozenset[str],
        lanes: int,
    ) -> None:
        self.records = records = Records(shader)
        loop_cap = LoopCap(records)
        pointers = Pointers(shader.module, shader.interface.evaluator(dict(constants)))
        accesses = Accesses(shader.module, pointers)
        local_size = shader.interface.local_size(dict(constants))
        self._uninitialized = Uninitialized(records, pointers, accesses.first_use)
        self._races = Races(records, pointers, accesses, local_size, lanes)
        order = [
            _DropHints(records),
            self._uninitialized,
            Bounds(records, pointers, accesses),
            self._races,
            PrecisionPass(records, pointers),
            loop_cap,
        ]
        self.passes = [each for each in order if each.name in {"hints", "bounds", *checks}]
        self.shader = apply(records, self.passes)
        self.variables = self._uninitialized.variables
        self.not_followed = accesses.not_followed  # why races cannot be seen in full

    def buffer(
        self, groups: tuple[int, int, int], sizes: Mapping[int, int], poison: range
    ) -> Array:
        """The record buffer for a launch with bindings of `sizes` bytes, by slot.

        `poison` are those of `variables` that start with poison and not with zeros.
        """
        words = initial_words(self.records.words)
        words[[self.variables[index].switch for index in poison]] = 1
        has_races = self._races in self.passes
        return self._races.with_shadows(words, groups, sizes) if has_races else words

    def faults(self, words: Array, check: str) -> Iterator[Fault]:
        """At most one for each line and variable."""
        for line, message in self._races.barriers.faults(words) if check == "races" else ():
            yield Fault(line, Description(message))
            return  # whatever else the invocations did then says little
        seen = set()
        for probe, hit in self.records.hits(words):
            if probe.check == check:
                description = probe.describe(hit)
                if (probe.line, description.buffer) not in seen:
                    seen.add((probe.line, description.buffer))
                    yield Fault(probe.line, description)

    def first_read(self, words: Array, variable: TrackedVariable) -> tuple[str, int | None, int]:
        """The path, index and line of a read of a variable that nothing had written."""
        for probe, hit in self.records.hits(words):
            if probe.variable == variable.id:
                path, _, element = probe.describe(hit._replace(value=hit.lowest))
                return path, element, probe.line
        return variable.name, None, variable.line


probed = functools.lru_cache(maxsize=256)(Probed)
