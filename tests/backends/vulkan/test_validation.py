"""The Khronos validation layer is silent on what gcrun does, and not because it is off."""

from pathlib import Path

import numpy as np
import pytest

import gcrun
from gcrun.backends.protocol import Range
from gcrun.backends.vulkan import _native, open_device
from gcrun.shader.compiler import compile_shader

STEP = """#version 450
layout(binding = 0) readonly buffer A { uint a; };
layout(binding = 1) writeonly buffer B { uint b; };
void main() { b = a + 1; }"""

SUITE = """
import numpy as np, pytest, gcrun
from gcrun.backends.protocol import Range
from gcrun.backends.vulkan import _native

def test_chained(increment_source):
    device = gcrun.device("vulkan")
    x = gcrun.tensor(np.uint32([0]), device=device)
    launch = gcrun.Kernel(increment_source, device=device)[1]
    with device.record() as commands:
        for _ in range(3):
            launch(x=x)
    commands.run()
    assert x.numpy() == 3

def test_overlapping():
    backend = gcrun.device("vulkan").internal.backend
    buffer = backend.allocate(256)
    backend.submit(backend.commands([_native.Copy(Range(buffer, 0, 8), Range(buffer, 4, 8))]))

@pytest.mark.gc_unchecked
def test_planted():
    test_overlapping()

def test_after():
    assert gcrun.tensor(np.uint32([1]), device="vulkan").numpy() == 1
"""


@pytest.mark.parametrize("kind", ["cpu", "discrete"])
def test_a_devices_whole_life_is_valid(open_private, increment_source, kind):
    device = open_private(validation="standard", kind=kind)
    backend = device.internal.backend
    launch = gcrun.Kernel(increment_source, device=device)[1]
    x = gcrun.tensor(np.zeros(20_001, np.uint32), device=device)
    with device.record() as commands:
        for _ in range(3):
            launch(x=x)
    for _ in range(30):
        commands.run()
    if device.info.has_timer:
        commands.time(2)
        commands.time()
    assert (x + x).numpy()[0] == 2 * (99 if device.info.has_timer else 90)
    device.trim()
    launch(x=x)
    device.close()
    assert backend.messages() == []


@pytest.mark.gc_unchecked
@pytest.mark.parametrize("admits_writing", [True, False])
def test_barriers_are_what_keeps_the_layer_silent(open_private, admits_writing):
    """Barriers follow from what programs say they write, so one that lies gets none."""
    backend = open_private(validation="standard").internal.backend
    storage_buffer = 7
    slots = [(storage_buffer, 1, False), (storage_buffer, 1, admits_writing)]
    spirv = compile_shader(STEP).spirv
    program = _native.Program(
        backend._context, spirv, "main", slots, 0, {}, 0, False, False, b"", False
    )
    a, b = (Range(backend.allocate(256), 0, 4) for _ in range(2))
    steps = [_native.Dispatch(program, pair, b"", (1, 1, 1)) for pair in ([a, b], [b, a], [a, b])]
    backend.submit(backend.commands(steps))
    backend.sync()
    messages = backend.messages()
    assert bool(messages) != admits_writing
    assert all("SYNC-HAZARD" in message for message in messages)


def test_a_report_fails_the_test_that_caused_it(open_private, python, tmp_path):
    open_private(validation="standard")
    (tmp_path / "conftest.py").symlink_to(Path(__file__).parents[2] / "conftest.py")
    (tmp_path / "test_suite.py").write_text(SUITE)
    done = python("-m", "pytest", tmp_path, GCRUN_VALIDATION="standard", GCRUN_REQUIRE_GLES="0")
    assert "4 passed" in done.stdout
    assert " 1 error " in done.stdout
    assert "ERROR at teardown of test_overlapping" in done.stdout
    assert "VUID-vkCmdCopyBuffer-pRegions-00117" in done.stdout


def test_an_unknown_mode_is_refused(monkeypatch):
    monkeypatch.setenv("GCRUN_VALIDATION", "full")
    with pytest.raises(gcrun.GCError, match="only be standard, not 'full'"):
        open_device(0)
