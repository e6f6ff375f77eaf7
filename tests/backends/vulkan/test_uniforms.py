import numpy as np
import pytest

import gcrun
from gcrun.backends.vulkan import uniforms

STORE = """#version 450
layout(binding = 0) uniform U { uint index; uint value; };
layout(binding = 1) buffer X { uint x[]; };
void main() { x[index] = value; }"""


@pytest.fixture
def slabs(monkeypatch, open_private):
    """A device whose slabs have four slots, and the sizes of the slabs that it has made."""
    monkeypatch.setattr(uniforms, "_SLAB_BYTES", 1024)
    device, made = open_private(), []
    allocate = device.internal.backend._uniforms._allocate
    device.internal.backend._uniforms._allocate = lambda size: made.append(size) or allocate(size)
    return device, made


def test_slots_are_reused_but_never_while_their_launch_is_in_flight(slabs):
    device, made = slabs
    launch, count = gcrun.Kernel(STORE, device=device)[1], 3000
    x = gcrun.tensor(np.zeros(count, np.uint32), device=device)
    for index in range(count):
        launch(x=x, index=index, value=index + 1)
    np.testing.assert_array_equal(x.numpy(), np.arange(count) + 1)
    assert 4 * len(made) < count / 2


def test_a_recorded_launch_keeps_its_slot(slabs):
    device, _ = slabs
    launch = gcrun.Kernel(STORE, device=device)[1]
    x = gcrun.tensor(np.zeros(2, np.uint32), device=device)
    with device.record() as commands:
        launch(x=x, index=0, value=7)
    for value in range(200):
        launch(x=x, index=1, value=value)
        device.sync()
    commands.run()
    assert x.numpy().tolist() == [7, 199]


def test_a_block_larger_than_a_slab_gets_its_own(slabs):
    device, made = slabs
    written = device.internal.backend._uniforms.write(b"\1" * 1030)
    assert made == [2048]
    slab, _, size = written.range
    assert bytes(slab.mapped()[:size]) == b"\1" * 1030 + bytes(10)


def test_a_launch_that_ran_once_is_let_go_when_it_has_finished(slabs):
    device, made = slabs
    kernel, free = gcrun.Kernel(STORE, device=device), device.internal.backend._uniforms._free[256]
    x = gcrun.tensor(np.zeros(1, np.uint32), device=device)
    for value in range(1000):
        kernel[1](x=x, index=0, value=value)
    kernel.internal._repeats.clear()
    device.sync()
    assert len(free) == 4 * len(made)
