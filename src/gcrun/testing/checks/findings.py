"""What the checks report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

CHECKS = (
    "bounds",
    "layer",
    "unwritten",
    "uninitialized",
    "races",
    "repeatable",
    "loops",
    "mediump",
)


@dataclass(frozen=True)
class Finding:
    """One fault. `buffer` names a buffer or a variable; `line` is FILE:LINE and `code` its text."""

    check: str
    shader: str
    message: str
    buffer: str | None = None
    element: int | None = None
    line: str | None = None
    code: str | None = None

    def __str__(self) -> str:
        text = f"{self.line or self.shader}: {self.message} [{self.check}]"
        return f"{text}\n    {self.code}" if self.code else text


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

    `notes` says where the bounds check saw everything, but had no second opinion from the layer.
    """

    findings: list[Finding] = field(default_factory=list)
    not_run: dict[str, str] = field(default_factory=dict)
    launches: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.findings and not self.not_run
