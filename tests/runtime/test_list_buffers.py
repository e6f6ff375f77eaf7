"""A command list reuses the memory of dead results, and of nothing else."""

import numpy as np
import pytest

import gcrun
from gcrun import ops
from gcrun.testing import check

pytestmark = pytest.mark.nightly_on_gles
START = np.arange(1024, dtype=np.float32).reshape(32, 32)


def buffers(commands):
    return {each.range.buffer for launch in commands.internal.launches for each in launch.accesses}


@pytest.mark.parametrize("fused", [False, True])
def test_a_long_chain_takes_two_buffers(gc_device, fused):
    step = gcrun.fuse(lambda x: x + 1) if fused else lambda x: x + 1
    x = y = gcrun.tensor(START)
    with gc_device.record() as commands:
        for _ in range(50):
            y = step(y)
    assert len(buffers(commands)) == 3
    for start in (START, -START):
        x.write(start)
        commands.run()
        assert np.array_equal(y, start + 50)


def test_zeros_are_shared_too_and_start_afresh(gc_device):
    y = gcrun.tensor(START)
    with gc_device.record() as commands:
        for _ in range(20):
            total = gcrun.zeros(y.shape)
            y = ops.add(total, y, out=total)
    commands.run()
    commands.run()
    assert len(buffers(commands)) == 3 and np.array_equal(y, START)


def test_held_results_views_uploads_and_inputs_keep_their_values(gc_device):
    x = gcrun.tensor(START)
    with gc_device.record() as commands:
        held, row = (x + 1) + 1, ((x + 2) + 2)[3]
        later = gcrun.empty(START.shape)
        y = (x + 1) + START + START + later + x * 0
    later.write(START)
    others = [x * 9 for _ in range(8)]  # these would get any buffer that the list let go of
    for _ in range(2):
        commands.run()
        assert np.array_equal(y, 4 * START + 1)
    assert np.array_equal(held, START + 2) and np.array_equal(row, START[3] + 4)
    assert all(np.array_equal(each, 9 * START) for each in others)


def test_a_result_outlives_its_list_and_may_feed_another(gc_device):
    x = gcrun.tensor(START)
    with gc_device.record() as first:
        y = (x + 1) + 1 + 1
    with gc_device.record() as second:
        z = y + 1
        del y
        z = z + 1 + 1 + 1
    with check():
        first.run()
        del first
        second.run()
    second.run()
    del second
    others = [x * 9 for _ in range(8)]
    assert np.array_equal(z, START + 7) and len(others) == 8


def test_prepared_weights_are_not_overwritten_by_earlier_work(gc_device):
    a, b = gcrun.tensor(START % 3), gcrun.tensor(START % 5)
    gemm, out = gcrun.GCGEMM(), gcrun.empty(START.shape)
    gemm.configure(a, b, None, out, constant_b=True)
    with gc_device.record() as commands:
        ops.add(a + 1, a + 2, out=gcrun.empty(START.shape))
        gemm.run()
    commands.run()
    commands.run()
    assert np.array_equal(out, (START % 3) @ (START % 5))
