"""The verdict of `gcrun run` on one file."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal

from gcrun.testing.checks import CheckReport

Watch = Callable[[], AbstractContextManager[CheckReport]]


@dataclasses.dataclass
class Result:
    file: str
    verdict: Literal["pass", "fail", "unsupported", "error"] = "pass"
    message: str = ""
    checks: CheckReport = dataclasses.field(default_factory=CheckReport)

    def conclude(self) -> Result:
        """Print the verdict. A check that could not run does not count as passed."""
        if self.verdict == "pass" and self.checks.not_run:
            self.verdict, self.message = "unsupported", "not every check could run"
        print(f"{self.verdict.upper():<11} {self.file}", flush=True)
        if self.message:
            print(textwrap.indent(self.message, "    "))
        for note in self.checks.notes:
            print(f"    note: {note}")
        return self

    def as_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "verdict": self.verdict,
            "message": self.message,
            "findings": [dataclasses.asdict(finding) for finding in self.checks.findings],
            "checks_not_run": self.checks.not_run,
            "notes": self.checks.notes,
        }
