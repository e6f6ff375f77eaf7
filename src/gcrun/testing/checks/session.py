"""The `check` block: it takes over every launch, examines it, and only then lets it run."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from gcrun.core.errors import GCWarning, UnsupportedError
from gcrun.runtime import requirements
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Launch, Work, as_work, hook
from gcrun.runtime.tensor import GCTensor
from gcrun.shader.compiled import Shader
from gcrun.testing.checks.examination import examine
from gcrun.testing.checks.findings import (
    CHECKS,
    OPTIONAL_CHECKS,
    CheckError,
    CheckReport,
    Finding,
    check_names,
)
from gcrun.testing.checks.indices import stray_take_indices
from gcrun.testing.checks.profiles import held_to, profile_name
from gcrun.testing.checks.sandbox import Sandbox, grid_of
from gcrun.testing.checks.waivers import Ignore, is_waived, waivers_of
from gcrun.testing.checks.writes import WriteTracker

_watchers: ContextVar[tuple[Callable[[Sandbox], None], ...]] = ContextVar("watchers", default=())


class Choice(NamedTuple):
    """The checks of a block, and for each the places where its findings are waived.

    `demanded` are those that the user asked for by name.
    """

    names: frozenset[str]
    waivers: dict[str, tuple[str, ...]]
    demanded: frozenset[str] = frozenset()


def check(
    *,
    profile: str | None = None,
    only: str | Iterable[str] | None = None,
    skip: str | Iterable[str] = (),
    also: str | Iterable[str] = (),
    ignore: Ignore | None = None,
) -> contextlib.AbstractContextManager[CheckReport]:
    """Check the launches and operators of a `with` block. A finding raises an AssertionError.

    `only` and `skip` name checks: bounds, layer, unwritten, uninitialized, undefined, races,
    repeatable, loops and mediump. `also="nonfinite"` adds that one. `ignore` waives the findings of
    a check for some buffers or lines: {"races": "bins"}. `profile`, "vulkan1.1" or "gles3.1", holds
    every device to that API's limits. A check that cannot run gives a GCWarning, and is listed in
    the report's `not_run`; `undefined` gives only a note, unless it was asked for by name.
    """
    demanded = frozenset(check_names(() if only is None else only) | check_names(also))
    names = demanded.union(CHECKS) if only is None else demanded
    choice = Choice(names - check_names(skip), waivers_of(ignore), demanded)
    return _checking(choice, None if profile is None else profile_name(profile))


@contextlib.contextmanager
def _checking(choice: Choice, profile: str | None) -> Iterator[CheckReport]:
    __tracebackhide__ = True
    session = Session(choice)
    with held_to(profile) if profile else contextlib.nullcontext():
        token = hook.set(session if choice.names or _watchers.get() else None)
        try:
            yield session.report
        except AssertionError as error:
            for _, finding in session.gaps():  # likely the reason why a comparison failed
                error.add_note(str(finding))
            raise
        finally:
            hook.reset(token)
    session.judge(session.gaps())


@contextlib.contextmanager
def watching(watcher: Callable[[Sandbox], None]) -> Iterator[None]:
    """Show `watcher` each launch of a block before it runs, within `check` blocks too."""
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        with contextlib.nullcontext() if hook.get() else check(only=()):
            yield
    finally:
        _watchers.reset(token)


def checks_in_force() -> Choice:
    """What a launch from here would get."""
    session = hook.get()
    return session.choice if isinstance(session, Session) else Choice(frozenset(), {})


class Session:
    """The hook of one `check` block."""

    def __init__(self, choice: Choice) -> None:
        self.report = CheckReport()
        self.choice = choice
        self.chosen = choice.names
        self.writes = WriteTracker()

    def gaps(self) -> list[tuple[Shader, Finding]]:
        return list(self.writes.unwritten()) if "unwritten" in self.chosen else []

    def judge(self, findings: Iterable[tuple[Shader, Finding]]) -> bool:
        """Raise for the findings that count. Returns whether there were waived ones."""
        __tracebackhide__ = True
        found, waived = list[Finding](), list[Finding]()
        for shader, each in findings:
            if each.check in self.chosen or each.check not in CHECKS + OPTIONAL_CHECKS:
                (waived if is_waived(each, self.choice.waivers, shader) else found).append(each)
        if waived:
            notes, before = self.report.notes, len(self.report.waived)
            self.report.waived += waived
            notes[:] = [note for note in notes if note != _waived_note(before)]
            self.note(_waived_note(len(self.report.waived)))
        if found:
            self.report.findings += found
            raise CheckError(found)
        return bool(waived)

    def note(self, text: str) -> None:
        if text not in self.report.notes:
            self.report.notes.append(text)

    def could_not_run(self, name: str, why: str) -> None:
        if name in self.chosen and name not in self.report.not_run:
            self.report.not_run[name] = why
            warnings.warn(f"the {name} check could not run in full: {why}", GCWarning, stacklevel=2)

    def __call__(self, device: Device, work: Work, tensors: Sequence[GCTensor]) -> None:
        __tracebackhide__ = True
        self.writes.begin(tensors if self.chosen else ())
        try:
            for launch in work.launches:
                shader = launch.dispatch.shader
                self.report.launches += not launch.dispatch.is_auxiliary
                self._prepare(device, launch.without_printing(device))
                device.internal.submit(as_work(device, [launch]))
                if self.chosen:
                    self.judge((shader, each) for each in _layer_messages(device, shader))
        finally:
            gaps = self.writes.end() if device.internal.usable else []
        self.judge(gaps)

    def _prepare(self, device: Device, launch: Launch) -> None:
        """All that happens before a launch runs."""
        __tracebackhide__ = True
        shader, grid = launch.dispatch.shader, grid_of(device, launch)
        try:
            requirements.check_grid(shader, grid, device.info)
        except UnsupportedError as error:
            message = f"by the buffer that holds its grid, {error}"
            self.judge([(shader, Finding("bounds", shader.name, message))])
            return
        if 0 in grid or not (self.chosen or shader.is_from_user):
            return
        box = Sandbox(device, launch, self.writes.undefined())
        for watcher in _watchers.get():
            watcher(box)
        if "bounds" in self.chosen:
            self.judge((shader, each) for each in stray_take_indices(device, launch))
        if self.chosen:
            examine(box, self)


def _waived_note(count: int) -> str:
    return "1 finding was waived" if count == 1 else f"{count} findings were waived"


def _layer_messages(device: Device, shader: Shader) -> list[Finding]:
    """What the Khronos validation layer has said, on a device that was opened under it."""
    with device.internal.driver as backend:
        backend.sync()
        messages = backend.messages()
    return [Finding("validation", shader.name, message) for message in messages]
