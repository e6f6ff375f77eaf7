"""The verdict of `gcrun run` on one file."""

from __future__ import annotations

import dataclasses
import math
import textwrap
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal

from gcrun.testing.checks import CheckReport
from gcrun.testing.validation.report import Report

CheckFactory = Callable[[], AbstractContextManager[CheckReport]]


@dataclasses.dataclass
class FileResult:
    file: str
    verdict: Literal["pass", "fail", "unsupported", "error"] = "pass"
    message: str = ""
    checks: CheckReport = dataclasses.field(default_factory=CheckReport)
    comparisons: list[tuple[str, Report]] = dataclasses.field(default_factory=list)

    def conclude(self) -> FileResult:
        """Print the verdict. A check that could not run does not count as passed."""
        if self.verdict == "pass" and self.checks.not_run:
            self.verdict, self.message = "unsupported", "not every check could run"
        print(f"{self.verdict.upper():<11} {self.file}", flush=True)
        if self.message:
            print(textwrap.indent(self.message, "    "))
        for name, report in self.comparisons:
            if report.passed:
                print(textwrap.indent(f"{name}: {report}", "    "))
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
            "waived": [dataclasses.asdict(finding) for finding in self.checks.waived],
            "simulated_share": self.checks.share if self.checks.workgroups else None,
            "notes": self.checks.notes,
            "comparisons": [_comparison(name, report) for name, report in self.comparisons],
        }


def _comparison(name: str, report: Report) -> dict[str, Any]:
    errors = report.largest_errors._asdict()
    return {
        "name": name,
        "passed": report.passed,
        "compared": report.compared,
        "mismatches": report.count,
        "largest_errors": {kind: x if math.isfinite(x) else None for kind, x in errors.items()},
    }
