"""The pytest plugin's shader checks and coverage. It loads this only when they are asked for."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pytest

from gcrun.core.errors import GCError
from gcrun.core.files import write_file
from gcrun.testing.checks import CheckReport, check
from gcrun.testing.checks.coverage import Coverage
from gcrun.testing.checks.waivers import parse_waivers


def configure(config: pytest.Config, usual_lcov: str) -> None:
    try:
        if any(_options(config).values()) and not config.getoption("gc_check"):
            raise GCError("--gc-also and --gc-ignore need --gc-check")
        check(**_options(config))  # refuses a misspelt name
    except GCError as error:
        raise pytest.UsageError(str(error)) from None
    if (file := config.getoption("gc_cov_file")) or config.getoption("gc_cov"):
        plugin = _CoveragePlugin(config, config.invocation_params.dir / (file or usual_lcov))
        config.pluginmanager.register(plugin, "gcrun-coverage")


def _options(config: pytest.Config) -> dict[str, Any]:
    waivers = parse_waivers(config.getoption("gc_ignore") or ())
    return {"also": config.getoption("gc_also") or (), "ignore": waivers}


def check_for(item: pytest.Item) -> AbstractContextManager[CheckReport]:
    """The block that --gc-check and --gc-profile put around a test."""
    profile = item.config.getoption("gc_profile")
    if not item.config.getoption("gc_check"):
        return check(only=(), profile=profile)
    options = {"profile": profile, **_options(item.config)}
    for mark in reversed([*item.iter_markers("gc_check")]):
        options |= mark.kwargs
    return check(**options)


class _CoveragePlugin:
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
