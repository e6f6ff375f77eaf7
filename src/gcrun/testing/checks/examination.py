"""Which means each check takes to one launch, and in which order they are heard."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from gcrun.core.errors import UnsupportedError
from gcrun.instrument import loop_cap
from gcrun.instrument.probes import PROBED_CHECKS
from gcrun.instrument.records import BUFFER_NAME
from gcrun.runtime.loop_check import cap_notice
from gcrun.runtime.requirements import has_free_binding
from gcrun.spirv.opcodes import Op
from gcrun.spirv.usage import ATOMICS
from gcrun.testing.checks.copies import run_on_copies
from gcrun.testing.checks.findings import Finding
from gcrun.testing.checks.layer import stray_accesses
from gcrun.testing.checks.places import source_line
from gcrun.testing.checks.probing import Probing
from gcrun.testing.checks.reruns import Reruns
from gcrun.testing.checks.sandbox import Sandbox
from gcrun.testing.checks.simulated import SIMULATED_CHECKS, Simulated

if TYPE_CHECKING:
    from gcrun.testing.checks.session import Session

# With none of these faults, only atomics and clocks can make results vary.
_CAUSES_OF_VARIATION = {"bounds", "races", "uninitialized", "undefined"}


def examine(box: Sandbox, session: Session) -> None:
    """The simulator comes first, causes before effects, and strays before any unguarded run.

    Runs on the device are for what the simulator has not seen. They say less of where a fault is,
    so they are not asked about a check whose finding was just waived.
    """
    __tracebackhide__ = True
    chosen, scratch, backend = session.chosen, session.writes.scratch(), box.device.info.backend
    waived: set[str] = set()

    def hear(check: str, findings: Iterable[Finding]) -> None:
        __tracebackhide__ = True
        if check in chosen - waived and session.judge((box.shader, each) for each in findings):
            waived.add(check)

    simulated = _simulated(box, session)
    for check in ("bounds", "loops", "races", "uninitialized", "undefined", "nonfinite", "mediump"):
        hear(check, simulated.findings(check))

    def give_up(check: str, why: str) -> None:
        if simulated.workgroups:
            session.note(f"the rest of the launch went unseen: {why}")
        else:
            session.could_not_run(check, why)

    probing = Probing(box, frozenset() if simulated.is_whole else chosen, give_up)
    is_seen = simulated.is_whole and backend != "gles"  # GLES compiles the text, with other macros
    reruns = Reruns(box, scratch, simulated.written if is_seen else {})
    hear("bounds", probing.findings("bounds"))
    if "bounds" not in waived and not ("bounds" in chosen and simulated.is_whole):
        is_second = "bounds" in chosen and (probing.has_run or simulated.workgroups > 0)
        hear("layer", _layer(box, session, is_second))
    if not (is_seen and simulated.steps < (box.device.internal.loop_cap or 0)):
        hear("loops", _cut_loops(box, session))
    if not is_seen:
        hear("bounds", reruns.strays())
    hear("races", probing.findings("races"))
    hear("uninitialized", probing.uninitialized())
    hear("uninitialized", reruns.uninitialized(session.could_not_run))
    is_settled = is_seen and chosen - waived >= _CAUSES_OF_VARIATION
    is_settled &= not box.shader.module.all(*ATOMICS, Op.AtomicLoad, Op.ReadClockKHR)
    if not (box.device.info.is_simulated or is_settled or "races" in waived):
        hear("repeatable", reruns.repeatable())
    hear("mediump", probing.findings("mediump"))
    if chosen & {"unwritten", "uninitialized"}:
        session.writes.note(box, reruns)


def _simulated(box: Sandbox, session: Session) -> Simulated:
    simulated = Simulated(box, session.chosen, session.writes.scratch())
    if session.chosen & SIMULATED_CHECKS:
        session.report.workgroups += math.prod(box.grid)
        session.report.simulated += simulated.workgroups
    for note in simulated.notes:
        session.note(note)
    for check in sorted(session.chosen & SIMULATED_CHECKS - PROBED_CHECKS):
        if simulated.refusal and check in session.choice.demanded:
            session.could_not_run(check, simulated.refusal)
        elif simulated.refusal:
            session.note(f"the {check} check was left out: {simulated.refusal}")
    return simulated


def _layer(box: Sandbox, session: Session, is_second_opinion: bool) -> Iterator[Finding]:
    try:
        yield from stray_accesses(box)
    except UnsupportedError as error:
        if is_second_opinion:
            session.note(f"bounds were checked without the layer, as {error}")
        else:
            session.could_not_run("layer", str(error))


def _cut_loops(box: Sandbox, session: Session) -> Iterator[Finding]:
    shader, device = box.shader, box.device
    if not shader.interface.has_loops or device.internal.loop_cap is None:
        return
    if box.slots and box.slots[-1].name == BUFFER_NAME:
        return  # recorded outside the block, with a loop check of its own
    if not has_free_binding(shader, device.internal.backend.info):
        session.could_not_run("loops", f"{shader.name} leaves no binding free")
        return
    program = box.program(loop_cap.with_loop_check(shader), device)
    run = run_on_copies(box, program, records=loop_cap.initial_words(), read=loop_cap.WORDS)
    if loop_cap.was_reached(run.records):
        line = next(line for line, (op, _) in shader.module.code_with_lines() if op == Op.LoopMerge)
        message = f"its loops were cut short: {cap_notice(device)}"
        yield Finding("loops", shader.name, message, **source_line(shader, line))
