"""These tests run the scenarios of scenarios.py, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gcrun import toolchain

SCENARIOS = Path(__file__).with_name("scenarios.py")


@pytest.fixture
def start(gc_device):
    """Starts a scenario on the test's device. Keywords go into its environment."""
    started = []

    def start(*arguments, **environment):
        process = subprocess.Popen(
            [sys.executable, "-X", "faulthandler", SCENARIOS, *map(str, arguments)],
            env={**os.environ, "GCRUN_DEVICE": gc_device.info.id, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)  # its children hold the pipes open too
        process.communicate()


@pytest.fixture
def finish():
    """Waits for a scenario to end well and returns its figures, which `pytest -rP` shows."""

    def finish(process):
        output, errors = process.communicate(timeout=900)
        assert (process.returncode, errors) == (0, "")
        print(output)
        return json.loads(output.splitlines()[-1])

    return finish


@pytest.fixture
def cold_cache(tmp_path, gc_device):
    """A cache folder that has the tools and no shaders."""
    toolchain.glslang()
    folder = tmp_path / "cache"
    folder.mkdir()
    if (tools := toolchain.cache_dir() / "toolchain").exists():
        (folder / "toolchain").symlink_to(tools)
    return folder
