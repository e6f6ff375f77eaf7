"""The `check` block: it takes over every launch, examines it, and only then lets it run."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable, Iterator, Sequence

from gcrun.core.errors import GCError, GCWarning, UnsupportedError, did_you_mean
from gcrun.instrument import loop_cap
from gcrun.instrument.records import BUFFER_NAME
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Dispatch, Work, as_work, hook
from gcrun.runtime.loop_check import cap_notice
from gcrun.runtime.requirements import has_free_binding
from gcrun.runtime.tensor import GCTensor
from gcrun.shader.compiler import Shader
from gcrun.spirv.opcodes import Op
from gcrun.testing.checks.findings import CHECKS, CheckError, CheckReport, Finding
from gcrun.testing.checks.indices import stray_take_indices
from gcrun.testing.checks.layer import stray_accesses
from gcrun.testing.checks.places import source_line
from gcrun.testing.checks.probing import Probing
from gcrun.testing.checks.profiles import held_to, profile_name
from gcrun.testing.checks.reruns import Reruns
from gcrun.testing.checks.sandbox import Sandbox
from gcrun.testing.checks.writes import WriteTracker


def check(
    *,
    profile: str | None = None,
    only: str | Iterable[str] | None = None,
    skip: str | Iterable[str] = (),
) -> contextlib.AbstractContextManager[CheckReport]:
    """Check the launches and operators of a `with` block. A finding raises an AssertionError.

    `only` and `skip` name checks: bounds, layer, unwritten, uninitialized, races, repeatable,
    loops and mediump. `profile`, "vulkan1.1" or "gles3.1", holds every device to that API's limits.
    A check that cannot run gives a GCWarning, and is listed in the report's `not_run`.
    """
    chosen = (set(CHECKS) if only is None else _names(only)) - _names(skip)
    return _checking(frozenset(chosen), None if profile is None else profile_name(profile))


def _names(given: str | Iterable[str]) -> set[str]:
    names = {given} if isinstance(given, str) else set(given)
    for name in names - set(CHECKS):
        hint = did_you_mean(str(name), CHECKS)
        raise GCError(f"{name!r} is not a check; choose from {', '.join(CHECKS)}.{hint}")
    return names


@contextlib.contextmanager
def _checking(chosen: frozenset[str], profile: str | None) -> Iterator[CheckReport]:
    __tracebackhide__ = True
    session = _Session(chosen)
    with held_to(profile) if profile else contextlib.nullcontext():
        token = hook.set(session if chosen else None)
        try:
            yield session.report
        except AssertionError as error:
            for finding in session.gaps():  # likely the reason why a comparison failed
                error.add_note(str(finding))
            raise
        finally:
            hook.reset(token)
    session.fail_on(session.gaps())


def checks_in_force() -> frozenset[str]:
    """The checks that a launch from here would get."""
    session = hook.get()
    return session.chosen if isinstance(session, _Session) else frozenset()


class _Session:
    """The hook of one `check` block."""

    def __init__(self, chosen: frozenset[str]) -> None:
        self.report = CheckReport()
        self.chosen = chosen
        self._writes = WriteTracker()

    def gaps(self) -> list[Finding]:
        return list(self._writes.unwritten()) if "unwritten" in self.chosen else []

    def fail_on(self, findings: Iterable[Finding]) -> None:
        __tracebackhide__ = True
        found = [each for each in findings if each.check in self.chosen or each.check not in CHECKS]
        if found:
            self.report.findings += found
            raise CheckError(found)

    def _could_not_run(self, name: str, why: str) -> None:
        if name in self.chosen and name not in self.report.not_run:
            self.report.not_run[name] = why
            warnings.warn(f"the {name} check could not run in full: {why}", GCWarning, stacklevel=2)

    def __call__(self, device: Device, work: Work, tensors: Sequence[GCTensor]) -> None:
        __tracebackhide__ = True
        self._writes.begin(tensors)
        try:
            for launch in work.launches:
                self.report.launches += not launch.dispatch.is_auxiliary
                silent = launch.without_printing(device)
                if "bounds" in self.chosen:
                    self.fail_on(stray_take_indices(device, launch))
                self._examine(Sandbox(device, silent, self._writes.undefined()))
                device.internal.submit(as_work(device, [launch]))
                self.fail_on(_layer_messages(device, launch.dispatch))
        finally:
            gaps = self._writes.end() if device.internal.usable else []
        self.fail_on(gaps)

    def _examine(self, box: Sandbox) -> None:
        """Causes come before their effects, and a stray access before any unguarded run."""
        __tracebackhide__ = True
        chosen, reruns = self.chosen, Reruns(box, self._writes.scratch())
        probing = Probing(box, chosen, self._could_not_run)
        self.fail_on(probing.findings("bounds"))
        if "layer" in chosen:
            self.fail_on(self._layer(box, "bounds" in chosen and probing.has_run))
        if "loops" in chosen:
            self.fail_on(self._loops(box))
        if "bounds" in chosen:
            self.fail_on([*reruns.stray_writes(), *reruns.stray_reads()])
        self.fail_on(probing.findings("races"))
        if "uninitialized" in chosen:
            self.fail_on([*probing.uninitialized(), *reruns.uninitialized()])
            if reruns.is_unreadable and any(span.undefined.any() for span in box.spans.values()):
                self._could_not_run(
                    "uninitialized", f"the results of {box.shader.name} vary by themselves"
                )
        if "repeatable" in chosen:
            self.fail_on(reruns.repeatable())
        self.fail_on(probing.findings("mediump"))
        if chosen & {"unwritten", "uninitialized"}:
            self._writes.note(box, reruns)

    def _layer(self, box: Sandbox, is_probed: bool) -> list[Finding]:
        """Where the probes ran, the layer is a second opinion, and a launch can pass without."""
        notes = self.report.notes
        try:
            return stray_accesses(box)
        except UnsupportedError as error:
            if not is_probed:
                self._could_not_run("layer", str(error))
            elif (note := f"bounds were checked without the layer, as {error}") not in notes:
                notes.append(note)
            return []

    def _loops(self, box: Sandbox) -> Iterator[Finding]:
        shader, device = box.shader, box.device
        if not shader.interface.has_loops or device.internal.loop_cap is None:
            return
        if box.slots and box.slots[-1].name == BUFFER_NAME:
            return  # recorded outside the block, with a loop check of its own
        if not has_free_binding(shader, device.internal.backend.info):
            self._could_not_run("loops", f"{shader.name} leaves no binding free")
            return
        program = box.program(loop_cap.with_loop_check(shader), device)
        run = box.run(program, records=loop_cap.initial_words(), read=loop_cap.WORDS)
        if loop_cap.was_reached(run.records):
            message = f"its loops were cut short: {cap_notice(device)}"
            yield Finding("loops", shader.name, message, **source_line(shader, _first_loop(shader)))


def _first_loop(shader: Shader) -> int:
    return next(line for line, (op, _) in shader.module.code_with_lines() if op == Op.LoopMerge)


def _layer_messages(device: Device, dispatch: Dispatch) -> list[Finding]:
    """What the Khronos validation layer has said, on a device that was opened under it."""
    with device.internal.driver as backend:
        backend.sync()
        messages = backend.messages()
    return [Finding("validation", dispatch.shader.name, message) for message in messages]
