"""What the checks report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gcrun.core.errors import GCError, did_you_mean

CHECKS = (
    "bounds",
    "layer",
    "unwritten",
    "uninitialized",
    "undefined",
    "races",
    "repeatable",
    "loops",
    "mediump",
)
OPTIONAL_CHECKS = ("nonfinite",)


def check_names(given: str | Iterable[str]) -> set[str]:
    names, known = {given} if isinstance(given, str) else set(given), CHECKS + OPTIONAL_CHECKS
    for name in names - set(known):
        hint = did_you_mean(str(name), known)
        raise GCError(f"{name!r} is not a check; choose from {', '.join(known)}.{hint}")
    return names


@dataclass(frozen=True)
class Finding:
    """One fault. `buffer` names a buffer or a variable; `line` is FILE:LINE and `code` its text.

    `other_line` is the other access of a race, or the other end of an undefined value's way.
    `invocation` is a gl_GlobalInvocationID, and `subgroup_size` the least at which it was found.
    """

    check: str
    shader: str
    message: str
    buffer: str | None = None
    element: int | None = None
    line: str | None = None
    code: str | None = None
    other_line: str | None = None
    other_code: str | None = None
    invocation: tuple[int, int, int] | None = None
    subgroup_size: int | None = None

    def __str__(self) -> str:
        rows = [f"{self.line or self.shader}: {self.message} [{self.check}]", self.code]
        if self.other_code and self.other_line != self.line:
            rows.append(f"{self.other_line}: {self.other_code}")
        return "\n    ".join(filter(None, rows))


class CheckError(AssertionError):
    """The shader checks found something."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(list(findings))
        self.findings = list(findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


@dataclass
class CheckReport:
    """The outcome so far. `not_run` gives, for each check that could not run in full, why.

    `waived` has the findings that were let pass, and `notes` what is worth knowing but is no
    fault. The launches had so many `workgroups`, and the simulator ran `simulated` of them.
    """

    findings: list[Finding] = field(default_factory=list)
    not_run: dict[str, str] = field(default_factory=dict)
    launches: int = 0
    notes: list[str] = field(default_factory=list)
    waived: list[Finding] = field(default_factory=list)
    workgroups: int = 0
    simulated: int = 0

    @property
    def passed(self) -> bool:
        return not self.findings and not self.not_run

    @property
    def share(self) -> float:
        """Of the workgroups that the simulator ran."""
        return self.simulated / self.workgroups if self.workgroups else 1.0
