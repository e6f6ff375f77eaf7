"""What holds for the whole suite. The `gc_` fixtures come from gcrun's own pytest plugin."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

import gcrun
from gcrun.core.arguments import env_flag
from gcrun.runtime import choice

INCREMENT = """#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer X { uint x[]; };
void main() { x[gl_WorkGroupID.x] += 1u; }"""


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The whole suite uses up to four cores. Named files, and -n 0, run in this process.

    The slow tests are left out unless files, -k, -m or --gc-mode say which tests are wanted.
    """
    whole = config.args_source != pytest.Config.ArgsSource.ARGS and not config.option.usepdb
    if whole and getattr(config.option, "numprocesses", 0) is None and not _is_worker(config):
        config.option.numprocesses = min(4, len(os.sched_getaffinity(0)))
        config.option.dist = "worksteal"
    if whole and not (config.option.keyword or config.option.markexpr or config.option.gc_mode):
        config.option.markexpr = "not slow"
    return (yield)


def _is_worker(config):
    return hasattr(config, "workerinput")


def pytest_itemcollected(item):
    device = getattr(getattr(item, "callspec", None), "params", {}).get("gc_device", "")
    if item.get_closest_marker("nightly_on_gles") and str(device).startswith("gles"):
        item.add_marker(pytest.mark.nightly)


def pytest_sessionstart():
    """With GCRUN_REQUIRE_GLES=1, a system without GLES fails the run instead of skipping tests."""
    # A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if env_flag("GCRUN_REQUIRE_GLES"):
        _require("gles", "GCRUN_REQUIRE_GLES")
    if os.environ.get("GCRUN_VALIDATION"):
        _require("vulkan", "GCRUN_VALIDATION")


def _require(name, variable):
    try:
        gcrun.device(name)
    except gcrun.GCError as error:
        pytest.exit(f"{variable} is set, but {error}", pytest.ExitCode.TESTS_FAILED)


@pytest.fixture(autouse=True)
def silent_validation_layer(request):
    """With GCRUN_VALIDATION set, a test fails if the layer reports, unless it is gc_unchecked."""
    yield
    if not os.environ.get("GCRUN_VALIDATION"):
        return
    messages = []
    for device in choice.open_devices():
        if device.info.backend == "vulkan":
            with device.internal.driver as backend:
                backend.sync()
                messages += backend.messages()
    if messages and not request.node.get_closest_marker("gc_unchecked"):
        pytest.fail("\n".join(["the validation layer reported:", *messages]), pytrace=False)


@pytest.fixture
def private_device(gc_device):
    """The test's device opened a second time, to close or break, with an empty pool."""
    with contextlib.closing(choice.open_anew(gc_device.info)) as device:
        yield device


@pytest.fixture
def increment_source():
    """A shader for both backends: workgroup i adds 1 to x[i]."""
    return INCREMENT


@pytest.fixture
def python():
    """Runs Python with these arguments in a new process. Keywords go into its environment."""

    def python(*arguments, **environment):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )

    return python


@pytest.fixture
def without_simulator(monkeypatch):
    """As for a shader that the simulator cannot run, or for workgroups outside its sample."""

    def refuse(*_):
        raise gcrun.UnsupportedError("the simulator cannot run OpNop")

    monkeypatch.setattr("gcrun.testing.checks.simulation._program", refuse)
