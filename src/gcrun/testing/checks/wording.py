"""Putting what the simulator's observers saw into findings."""

from __future__ import annotations

import functools
import re

from gcrun.backends.protocol import BufferAccess
from gcrun.backends.sim.lanes import Triple
from gcrun.backends.sim.launch import EndlessError
from gcrun.backends.sim.memory import Region
from gcrun.backends.sim.observer import OutOfBounds, Site, UndefinedUse, Use
from gcrun.backends.sim.observers.conflicts import Cause, Race
from gcrun.backends.sim.observers.faults import Divergence, Tally
from gcrun.backends.sim.observers.mediump import Overflow
from gcrun.backends.sim.observers.ordering import Reach
from gcrun.backends.sim.observers.shadow import Manner
from gcrun.instrument.bounds import describe_stray
from gcrun.instrument.pointers import Pointers
from gcrun.instrument.precision import describe_overflow, loaded_name
from gcrun.instrument.records import Description, invocations
from gcrun.shader.compiled import Shader
from gcrun.spirv.evaluate import Number
from gcrun.spirv.types import path_within
from gcrun.testing.checks.findings import Finding
from gcrun.testing.checks.places import Place, other_line, source_line
from gcrun.testing.checks.sandbox import Sandbox

_VERBS = {
    Manner(writes=False, is_atomic=False): "reads",
    Manner(writes=True, is_atomic=False): "writes",
    Manner(writes=False, is_atomic=True): "atomically reads",
    Manner(writes=True, is_atomic=True): "atomically changes",
}
_USERS = {Use.INDEX: "an index", Use.BRANCH: "a branch", Use.STORE: "a stored value"}


def _called(name: str) -> str:
    """glslang passes each argument through a variable of its own."""
    return "an out parameter" if name == "param" else name


@functools.lru_cache(maxsize=256)
def _pointers(shader: Shader, constants: tuple[tuple[str, Number], ...]) -> Pointers:
    return Pointers(shader.module, shader.interface.evaluator(dict(constants)))


def pointers_of(box: Sandbox) -> Pointers:
    return _pointers(box.shader, tuple(box.dispatch.constants.items()))


class Wording:
    def __init__(self, box: Sandbox) -> None:
        self._box = box
        self._accesses: dict[object, BufferAccess] = {
            (each.position, each.element): each for each in box.accesses
        }
        self.pointers = pointers_of(box)

    def _finding(
        self,
        check: str,
        message: str,
        line: int,
        invocation: Triple | None = None,
        place: tuple[str | None, int | None] = (None, None),
        other: int = 0,
    ) -> Finding:
        shader = self._box.shader
        lines = {**source_line(shader, line), **other_line(shader, other)}
        return Finding(check, shader.name, message, *place, **lines, invocation=invocation)  # type: ignore[arg-type]

    def _place(self, region: Region, offset: int) -> Place:
        """For a byte of the variable."""
        if access := self._accesses.get((region.slot, region.element)):
            offset += region.start + self._box.spans[access.range.buffer].start
            return self._box.target(access).at(offset - access.range.offset, region.variable)
        if region.type is None:
            return Place(region.name, f"byte {offset} of {region.name}", None)
        path, element = path_within(region.type, offset)
        return Place(region.name, (region.name + path).lstrip("."), element)

    def stray(self, tally: Tally[OutOfBounds], low: int, high: int) -> Finding:
        fault, count = tally.event, tally.count
        verb, name = "writes" if fault.writes else "reads", fault.name
        pointer = self.pointers.known.get(fault.site.instruction.result)
        if (
            steps := [s for s in pointer.steps if s.length in (fault.length, None)]
            if pointer
            else []
        ):
            name = max(steps, key=lambda step: step.length is not None).name
        elif fault.region and fault.offsets is not None and fault.unit == "element":
            path = self._place(fault.region, int(fault.offsets.flat[0])).path
            name = path.rpartition(f"[{fault.indexes.flat[0]}]")[0] or name
        if fault.unit != "byte":
            said = describe_stray(verb, name, low, high, fault.length, count)
        elif fault.region:
            name, path, element = self._place(fault.region, low)
            size = f"it has {fault.length} bytes ({invocations(count)})"
            said = Description(f"{verb} {path} out of bounds: {size}", name, element)
        else:
            said = Description(f"{verb} the address {low:#x}, in no tensor ({invocations(count)})")
        return self._finding("bounds", said.message, fault.site.line, tally.invocation, said[1:])

    def endless(self, error: EndlessError) -> Finding:
        return self._finding("loops", re.sub("^.*?: (?=the launch)", "", str(error)), error.line)

    def divergence(self, divergence: Divergence) -> Finding:
        site, arrived, of, absent, has_ended = divergence
        fate = "has ended" if has_ended else "is on another path, or in another round of a loop"
        message = (
            f"not all invocations of a workgroup reach each barrier() together: {arrived} of {of} "
            f"are at this one, and invocation {absent} {fate}"
        )
        return self._finding("races", message, site.line, absent)

    def race(self, race: Race, invocation: Triple, rival: Triple) -> Finding:
        access, other = race.access, race.other
        region, is_shared = access.region, access.region.memory.is_shared
        name, path, element = self._place(region, region.within(race.offset))
        memory = "shared memory" if is_shared else "an image" if access.is_image else "a buffer"
        fence = "Shared" if is_shared else "Image" if access.is_image else "Buffer"
        why = {
            Cause.SCOPE: "and the scope of the atomics does not hold both",
            Cause.INCOHERENT: f"in order, but {name} is not coherent between workgroups",
            Cause.INCOHERENT_IN_WORKGROUP: f"in order, but {name} is not coherent between them",
            Cause.UNFENCED: f"with no memoryBarrier{fence}() before the barrier between",
            Cause.UNORDERED: {
                Reach.DEVICE: "in another workgroup, with nothing to put them in order",
                Reach.WORKGROUP: "with no barrier() between",
            }.get(race.apart, "in the same subgroup, with no barrier() between"),
        }[race.cause]
        verb = _VERBS[Manner(access.writes, access.is_atomic)]
        message = (
            f"a race on {memory}: invocation {invocation} {verb} {path} and invocation "
            f"{rival} {_VERBS[other.manner]} it, {why}"
        )
        line, place = access.site.line, (name, element)
        return self._finding("races", message, line, invocation, place, other.site.line)

    def incoherence(self, race: Race) -> str:
        region, shader = race.access.region, self._box.shader
        name = self._place(region, region.within(race.offset)).name
        return (
            f"{shader.name} passes data through {name} within a workgroup, which GLSL promises "
            "only for what is declared coherent"
        )

    def undefined(self, tally: Tally[UndefinedUse]) -> Finding:
        site, _, use, origin, region, offsets = tally.event
        user, place = _USERS[use], Place("", "", None)
        if region and offsets is not None:
            place = self._place(region, region.within(int(offsets.flat[0])))
        who = f"invocation {tally.invocation}" + f", and {tally.count - 1} more" * (tally.count > 1)
        start = f"{place.path or user} depends on"
        if origin.name is None:
            check, message = "undefined", f"{start} an undefined result: {origin.why} ({who})"
        else:
            check, place = "uninitialized", Place(origin.name, _called(origin.name), None)
            if origin.region and origin.offset is not None:
                place = self._place(origin.region, origin.offset)
            message = (
                f"{start} memory that nobody initialized, from {place.path} on ({who})"
                if origin.region and not origin.region.memory.is_shared
                else f"{start} {place.path}, which is read before anything is written to it ({who})"
            )
        named = (place.name or None, place.element)
        return self._finding(check, message, origin.site.line, tally.invocation, named, site.line)

    def misuse(self, tally: Tally[tuple[Site, str]]) -> Finding:
        site, why = tally.event
        message = f"{why} ({invocations(tally.count)})"
        return self._finding("undefined", message, site.line, tally.invocation)

    def overflow(self, tally: Tally[Overflow]) -> Finding:
        site, scalar, bits = tally.event
        name = loaded_name(site.instruction, self.pointers)
        message, *_ = describe_overflow(scalar, name, bits, tally.count)
        return self._finding("mediump", message, site.line, tally.invocation, (name, None))

    def nonfinite(self, site: Site, invocation: Triple, what: str) -> Finding:
        return self._finding(
            "nonfinite",
            f"{what} is made from finite numbers (invocation {invocation})",
            site.line,
            invocation,
        )
