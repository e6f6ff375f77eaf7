"""The checks that run on the simulator, at each subgroup size that the shader may meet."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gcrun.backends.protocol import Buffer
from gcrun.backends.sim.launch import EndlessError
from gcrun.backends.sim.memory import Memory
from gcrun.backends.sim.nonfinite import NonFinite
from gcrun.backends.sim.observers.conflicts import Cause
from gcrun.backends.sim.observers.faults import Faults, UndefinedUses
from gcrun.backends.sim.observers.mediump import MediumpOverflows
from gcrun.backends.sim.observers.races import Races
from gcrun.core.dtypes import Array
from gcrun.core.errors import UnsupportedError
from gcrun.spirv.opcodes import Op
from gcrun.testing.checks.findings import Finding
from gcrun.testing.checks.sandbox import Sandbox
from gcrun.testing.checks.simulation import TRIAL_STEPS, Run, Simulation
from gcrun.testing.checks.wording import Wording

SIMULATED_CHECKS = frozenset(
    {"bounds", "races", "uninitialized", "undefined", "mediump", "nonfinite"}
)
_SUBGROUP_SIZES = (8, 32, 64)


class _Observers(NamedTuple):
    faults: Faults
    undefined: UndefinedUses  # without it, what nothing wrote would hold garbage
    races: Races | None
    mediump: MediumpOverflows | None
    nonfinite: NonFinite | None


class Simulated:
    """What the simulator makes of one launch. If it cannot run it, `refusal` says why.

    It saw the launch in full if `is_whole`; else `workgroups` of them, and none if `refusal`.
    Undefined values may be stored to `scratch` buffers. `steps` and `written`, the bytes that it
    stored in each write-only buffer, are those at the device's own subgroup size.
    """

    def __init__(self, box: Sandbox, chosen: frozenset[str], scratch: Collection[Buffer]) -> None:
        self._box, self._chosen, self._scratch = box, chosen, scratch
        self._found: dict[object, tuple[Finding, list[int]]] = {}
        self._names_sizes = False
        self.notes: list[str] = []
        self.refusal, self.is_whole, self.workgroups, self.steps = "", False, 0, 0
        self.written: dict[Buffer, Array] = {}
        if chosen & SIMULATED_CHECKS:
            try:
                self._simulate()
            except UnsupportedError as error:
                self.refusal = str(error)

    def findings(self, check: str) -> Iterator[Finding]:
        for finding, sizes in self._found.values():
            if finding.check == check and self._names_sizes:
                message = f"{finding.message}, with subgroups of {_listed(sizes)}"
                yield dataclasses.replace(finding, message=message, subgroup_size=min(sizes))
            elif finding.check == check:
                yield finding

    def _simulate(self) -> None:
        box = self._box
        self._wording = Wording(box)
        simulation = Simulation(box, self._observers, self._undefined())
        self._names_sizes = simulation.program.uses_subgroups
        # The shapes of matrices, and gcrun's own choice of a shader, hold for the one device.
        is_fixed = box.dispatch.subgroup_size or box.shader.module.all(Op.TypeCooperativeMatrixKHR)
        is_free = self._names_sizes and box.shader.is_from_user and not is_fixed
        others = [size for size in _SUBGROUP_SIZES * is_free if size != simulation.subgroup_size]
        first = simulation.affordable(1 + len(others))
        count, total = len(first.workgroups), simulation.total
        self._enter(first, count == total)
        endings, differences = [first.ending], {}
        for size in others:
            run = simulation.run(first.workgroups, size, TRIAL_STEPS if first.ending else 0)
            self._enter(run, count == total)
            endings.append(run.ending)
            if not (run.ending or first.ending) and (path := self._difference(first, run)):
                differences[size] = path
        if differences:
            self.notes.append(
                f"the results of {box.shader.name} with subgroups of {_listed(differences)} differ "
                f"from those with {first.subgroup_size}, as at {differences[min(differences)]}"
            )
        self.is_whole = count == total and not any(endings)
        self.workgroups = 0 if first.ending else count
        self.steps = first.steps
        for buffer in box.write_only:
            if (defined := first.memories[buffer].defined) is not None:
                self.written[buffer] = defined
        if any(endings):
            why = (
                "its workgroups wait without end"
                if any(isinstance(each, EndlessError) for each in endings)
                else "its loops are too long"
            )
            self.notes.append(f"the simulator saw only the start of {box.shader.name}: {why}")
        elif count < total:
            self.notes.append(
                f"the simulator ran a sample of {box.shader.name}: {count:,} of {total:,} "
                f"workgroups ({100 * count / total:.2g}%)"
            )

    def _observers(self, memories: dict[Buffer, Memory], workgroups: int) -> _Observers:
        box, chosen = self._box, self._chosen
        written = {memories[buffer] for buffer in box.outputs}
        mediump = MediumpOverflows(box.shader.module, self._wording.pointers)
        return _Observers(
            Faults(),
            UndefinedUses(),
            Races(box.shader.module, workgroups, written) if "races" in chosen else None,
            mediump if "mediump" in chosen and mediump.scalars else None,
            NonFinite(with_undefined="undefined" not in chosen) if "nonfinite" in chosen else None,
        )

    def _undefined(self) -> dict[Buffer, Array]:
        """gcrun's own shaders mask bits out of what they load, which only the reruns can judge."""
        box = self._box
        return {
            buffer: span.undefined
            for buffer, span in box.spans.items()
            if box.shader.is_from_user and buffer not in box.write_only and span.undefined.any()
        }

    def _enter(self, run: Run[_Observers], is_whole: bool) -> None:
        for finding in self._findings(run, is_whole):
            key = (
                finding.check,
                finding.line or finding.message,
                finding.other_line,
                finding.buffer,
            )
            sizes = self._found.setdefault(key, (finding, []))[1]
            sizes += [run.subgroup_size] * (run.subgroup_size not in sizes)

    def _findings(self, run: Run[_Observers], is_whole: bool) -> Iterator[Finding]:
        (faults, undefined, races, mediump, nonfinite), say = run.observers, self._wording
        yield from (say.stray(each, *faults.index_ranges[k]) for k, each in faults.strays.items())
        if isinstance(run.ending, EndlessError) and is_whole:
            yield say.endless(run.ending)
        yield from map(say.divergence, faults.divergences.values())
        if races and not faults.divergences:  # whatever else those invocations did says little
            yield from self._races(races)
        scratch = {run.memories[buffer] for buffer in self._scratch if buffer in run.memories}
        for use in undefined.found.values():
            if not (use.event.region and use.event.region.memory in scratch):
                yield say.undefined(use)
        yield from map(say.misuse, faults.misuses.values())
        yield from map(say.overflow, mediump.found.values() if mediump else ())
        yield from (say.nonfinite(*each) for each in (nonfinite.found if nonfinite else ()))

    def _races(self, races: Races) -> Iterator[Finding]:
        for race in races.found:
            if race.cause is Cause.INCOHERENT_IN_WORKGROUP and not races.has_vulkan_model:
                self.notes.append(self._wording.incoherence(race))
            else:
                ids = map(races.global_id, (race.invocation, race.other_invocation))
                yield self._wording.race(race, *ids)
        if not races.is_exact:
            name = self._box.shader.name
            self.notes.append(f"{name} hands data over by atomics too often for all to be followed")

    def _difference(self, one: Run[_Observers], other: Run[_Observers]) -> str | None:
        for buffer in self._box.outputs:
            differs = one.memories[buffer].data != other.memories[buffer].data
            if differs.any():
                return self._box.path_to(buffer, int(differs.argmax()))
        return None


def _listed(sizes: Collection[int]) -> str:
    *rest, last = map(str, sorted(sizes))
    return f"{', '.join(rest)} or {last}" if rest else last
