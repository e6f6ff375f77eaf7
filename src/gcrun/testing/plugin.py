"""The pytest plugin: devices, modes, seeds and shader checks.

pytest loads this module in every run, so it imports the rest of gcrun, and NumPy, only once a
test asks for them, and it leaves alone the tests of projects that do not use it.
"""

from __future__ import annotations

import contextlib
import functools
import os
import random
import zlib
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from gcrun.testing.modes import MODES, is_selected

if TYPE_CHECKING:
    import numpy as np

    from gcrun.runtime.device import Device

DEFAULT_DEVICE = "default"
_FIXTURES = frozenset({"gc_device", "gc_rng", "gc_seed"})
_MARKERS = (
    "precommit: runs with --gc-mode=precommit even if it is also marked nightly",
    "nightly: runs only with --gc-mode=nightly or all",
    "disabled: runs only with --gc-mode=disabled",
    "gc_requires(*features): skipped on a device that lacks one of these features or extensions",
    "gc_check(**options): the arguments that --gc-check gives check(), such as skip= or ignore=",
    "gc_unchecked: exempt from --gc-check and --gc-profile",
)
_LCOV = "gcrun.lcov"
_NOTES = pytest.StashKey[list[str]]()
_SEED = pytest.StashKey[int]()


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("gcrun", "compute shaders (gcrun)").addoption
    option(
        "--gc-device",
        action="append",
        metavar="NAME",
        help="run gc_device tests on this device: vulkan, gles, vulkan:1, gpu, cpu or sim:amd. "
        "Repeat it, or list several with commas.",
    )
    option("--gc-mode", choices=MODES, help="which tests to run (default: precommit).")
    option("--gc-seed", metavar="N", default="0", help="the seed of gc_rng, or 'random'.")
    option("--gc-check", action="store_true", help="run the shader checks on every launch.")
    option("--gc-also", action="append", metavar="NAME", help="add an optional check: nonfinite.")
    option(
        "--gc-ignore",
        action="append",
        metavar="CHECK=PLACE",
        help="waive a check's findings for a buffer or a line. Repeat it.",
    )
    option("--gc-cov", action="store_true", help="report the shader lines and branches reached.")
    option("--gc-cov-file", metavar="FILE", help=f"the LCOV file of --gc-cov (default: {_LCOV}).")
    option("--gc-profile", metavar="NAME", help="hold the device to a profile's minimum limits.")
    option("--gc-scripts", action="store_true", help="collect shader script files as tests.")
    option("--gc-save", metavar="DIR", help="save each failed comparison there, as .npz and .png.")
    parser.addini("gc_devices", "devices for gc_device tests; a missing one skips", type="args")
    parser.addini("gc_mode", "the default of --gc-mode")
    parser.addini("gc_scripts", "collect shader script files as tests", type="bool")


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    if _mode(config) not in MODES:
        raise pytest.UsageError(f"gc_mode is one of {', '.join(MODES)}, not {_mode(config)!r}")
    seed = getattr(config, "workerinput", {}).get("gc_seed", config.getoption("gc_seed"))
    if seed != "random" and not str(seed).isdecimal():
        raise pytest.UsageError(f"--gc-seed takes a whole number or 'random', not {seed!r}")
    config.stash[_SEED] = random.SystemRandom().randrange(2**32) if seed == "random" else int(seed)
    config.pluginmanager.register(_DeviceReporter(config), "gcrun-device-reporter")
    if any(config.getoption(name) for name in ("gc_also", "gc_ignore", "gc_cov", "gc_cov_file")):
        from gcrun.testing.checks_plugin import configure

        configure(config, _LCOV)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Give every xdist worker the same seed."""
    node.workerinput["gc_seed"] = node.config.stash[_SEED]


def _mode(config: pytest.Config) -> str:
    return str(config.getoption("gc_mode") or config.getini("gc_mode") or "precommit")


def _is_configured(config: pytest.Config) -> bool:
    """Whether the command line or the project's settings speak of gcrun."""
    options = config.getoption("gc_device") or config.getoption("gc_mode")
    return bool(options or config.getini("gc_devices") or config.getini("gc_mode"))


def _split(lists: Iterable[str]) -> list[str]:
    names = (name.strip() for text in lists for name in text.split(","))
    return list(dict.fromkeys(filter(None, names)))


def _optional_devices(config: pytest.Config) -> list[str]:
    """The project's own list, which gives way to the command line and to $GCRUN_DEVICE."""
    asked = config.getoption("gc_device") or os.environ.get("GCRUN_DEVICE")
    return [] if asked else _split(config.getini("gc_devices"))


def device_names(config: pytest.Config) -> list[str]:
    asked = _split(config.getoption("gc_device") or ())
    return asked or _optional_devices(config) or [DEFAULT_DEVICE]


def _open(name: str) -> Device:
    from gcrun.runtime.choice import device

    return device(None if name == DEFAULT_DEVICE else name)


def open_device(config: pytest.Config, name: str) -> Device:
    """The device, or the end of the test: a skip if it is optional, else a failure."""
    from gcrun.core.errors import GCError, UnsupportedError

    try:
        return _open(name)
    except GCError as error:
        if isinstance(error, UnsupportedError) and name in _optional_devices(config):
            pytest.skip(f"no {name} device: {error}")
        reason = str(error)
    pytest.fail(reason, pytrace=False)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "gc_device" not in metafunc.fixturenames:
        return
    for mark in metafunc.definition.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        if "gc_device" in _split([names] if isinstance(names, str) else names):
            return
    grouped = metafunc.config.pluginmanager.hasplugin("xdist")
    devices = [
        pytest.param(name, marks=[pytest.mark.xdist_group(name)] if grouped else [])
        for name in device_names(metafunc.config)
    ]
    metafunc.parametrize("gc_device", devices, indirect=True, scope="session")


@pytest.fixture(scope="session")
def gc_device(request: pytest.FixtureRequest) -> Device:
    """Each device of --gc-device in turn. It is also the default device while the test runs."""
    return open_device(request.config, getattr(request, "param", device_names(request.config)[0]))


@pytest.fixture(scope="session")
def gc_seed(pytestconfig: pytest.Config) -> int:
    """The value of --gc-seed."""
    return pytestconfig.stash[_SEED]


@pytest.fixture
def gc_rng(request: pytest.FixtureRequest, gc_seed: int) -> np.random.Generator:
    """A NumPy generator that depends only on --gc-seed and the test's name."""
    import numpy as np

    return np.random.default_rng([gc_seed, zlib.crc32(request.node.name.encode())])


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not (parent.config.getoption("gc_scripts") or parent.config.getini("gc_scripts")):
        return None
    from gcrun.testing.scripts import SUFFIXES
    from gcrun.testing.scripts.pytest_items import ScriptFile

    if file_path.suffix.lower() not in SUFFIXES:
        return None
    config = parent.config
    devices = {name: functools.partial(open_device, config, name) for name in device_names(config)}
    return ScriptFile.from_parent(parent, path=file_path, devices=devices)


def _uses_gcrun(item: pytest.Item) -> bool:
    return not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Select by mode. Another project's marker of the same name is not ours to act on."""
    mode, configured = _mode(config), _is_configured(config)
    kept: list[pytest.Item] = []
    dropped: list[pytest.Item] = []
    for item in items:
        marks = [mark for mark in item.iter_markers() if mark.name in MODES]
        ours = configured or _uses_gcrun(item) or any("dataset" in mark.kwargs for mark in marks)
        selected = not ours or is_selected({mark.name for mark in marks}, mode)
        (kept if selected else dropped).append(item)
    if dropped:
        config.hook.pytest_deselected(items=dropped)
        items[:] = kept


def _device_of(item: pytest.Item) -> Device | None:
    device: Device | None = (getattr(item, "funcargs", None) or {}).get("gc_device")
    return device if hasattr(device, "info") else None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Skip for a missing feature before any fixture builds a shader that needs it."""
    needed = [name for mark in item.iter_markers("gc_requires") for name in mark.args]
    if not needed:
        return
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    info = open_device(item.config, parameters.get("gc_device", DEFAULT_DEVICE)).info
    if missing := [name for name in needed if name not in info.features]:
        pytest.skip(f"{info.id} {info.name} lacks {', '.join(missing)}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    device = _device_of(item)
    if device is None:
        return (yield)
    if not device.internal.usable:  # an earlier test lost it, which need not fail all the rest
        vars(item)["funcargs"]["gc_device"] = device = open_device(item.config, device.info.id)
    checked, profile = item.config.getoption("gc_check"), item.config.getoption("gc_profile")
    with contextlib.ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("GCRUN_DEVICE", device.info.id)
        if (checked or profile) and not item.get_closest_marker("gc_unchecked"):
            from gcrun.testing.checks_plugin import check_for

            item.stash[_NOTES] = stack.enter_context(check_for(item)).notes
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    lines = []
    if device := _device_of(item):
        vars(report)["gc_device"] = str(device.info)
        vars(report)["gc_notes"] = item.stash.get(_NOTES, [])
        lines.append(f"device: {device.info}")
    if _uses_gcrun(item):
        lines.append(f"seed: --gc-seed={item.config.stash[_SEED]}")
    if report.failed and call.excinfo and (folder := item.config.getoption("gc_save")):
        from gcrun.testing.validation.artifacts import save_failure

        root = item.config.invocation_params.dir / folder
        lines += save_failure(call.excinfo.value, root, item.nodeid)
    if report.failed and lines:
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("gcrun", "\n".join(lines))  # type: ignore[union-attr]
        else:
            report.sections.append(("gcrun", "\n".join(lines)))
    return report


class _DeviceReporter:
    """Names each device and its driver once, and ends the run with the checks' notes."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._named: set[str] = set()
        self._used: set[str] = set()
        self._notes: set[str] = set()

    def _header(self) -> list[str]:
        from gcrun.core.errors import GCError

        lines = [f"gcrun: mode {_mode(self._config)}, seed {self._config.stash[_SEED]}"]
        for name in device_names(self._config):
            try:
                described = str(_open(name).info)
            except GCError as error:
                described = f"{name} is not available: {str(error).splitlines()[0]}"
            self._named.add(described)
            lines.append(f"gcrun: {described}")
        return lines

    def pytest_report_header(self) -> list[str]:
        """An xdist controller collects nothing, so it goes by the settings alone."""
        controller = self._config.pluginmanager.hasplugin("dsession")
        return self._header() if controller and _is_configured(self._config) else []

    def pytest_report_collectionfinish(self, items: list[pytest.Item]) -> list[str]:
        used = any("gc_device" in getattr(item, "fixturenames", ()) for item in items)
        are_functions = items and all(isinstance(item, pytest.Function) for item in items)
        if self._config.getoption("gc_device") and are_functions and not used:
            self._notes.add("--gc-device had no effect, since no test takes the gc_device fixture")
        if self._config.getoption("collectonly") or self._config.get_verbosity() < 0:
            return []
        return self._header() if used else []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "gc_device"):
            self._used.add(report.gc_device)
            self._notes.update(vars(report)["gc_notes"])

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in (*sorted(self._used - self._named), *sorted(self._notes)):
            terminalreporter.write_line(f"gcrun: {line}")
