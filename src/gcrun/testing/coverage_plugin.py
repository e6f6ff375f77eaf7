"""`pytest --gc-cov`. The main plugin registers this one when it is asked for."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from gcrun.core.errors import GCError
from gcrun.core.files import write_file
from gcrun.testing.checks.coverage import Coverage


class CoveragePlugin:
    def __init__(self, config: pytest.Config, lcov: Path) -> None:
        self._config, self._lcov = config, lcov
        self._coverage = Coverage()
        self._outcome = f"LCOV written to {lcov}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        with self._coverage.measuring():
            return (yield)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """An xdist worker hands its counts to the controller, which writes the file."""
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["gc_coverage"] = self._coverage.exported()
        elif not self._config.getoption("collectonly"):
            try:
                write_file(self._lcov, self._coverage.lcov().encode())
            except GCError as error:
                self._outcome = str(error)
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if exported := getattr(node, "workeroutput", {}).pop("gc_coverage", None):
            self._coverage.merge(exported)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._config.getoption("collectonly"):
            terminalreporter.section("shader coverage")
            rows = self._coverage.table(self._config.invocation_params.dir.resolve())
            for row in (*rows, self._outcome):
                terminalreporter.write_line(row)
