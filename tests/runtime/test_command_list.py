import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gcrun
from gcrun import GCError, ops
from gcrun.spirv.slots import SlotAccess


@pytest.fixture
def increment(gc_device, increment_source):
    return gcrun.Kernel(increment_source, device=gc_device)[1]


@pytest.fixture
def x(gc_device):
    return gcrun.tensor(np.uint32([0]), device=gc_device)


@pytest.fixture
def three(gc_device, increment, x):
    with gc_device.record() as commands:
        for _ in range(3):
            increment(x=x)
    return commands


@pytest.mark.gc_unchecked  # the checks submit launches one at a time
def test_chained_launches_go_in_one_submit(gc_device, three, x, monkeypatch):
    assert (len(three), x.numpy()) == (3, 0)
    submit, submitted = gc_device.internal.submit, []
    monkeypatch.setattr(gc_device.internal, "submit", lambda work: submitted.append(submit(work)))
    three.run()
    assert (len(submitted), x.numpy()) == (1, 3)


def test_each_run_reads_its_tensors_afresh(gc_device, increment, x):
    with gc_device.record() as commands:
        increment(x=x)
        y = ops.add(ops.add(x, x), np.uint32([100]))
    for start in (1, 20):
        x.write(np.uint32([start]))
        litter = [gcrun.tensor(np.uint32([7])) for _ in range(8)]
        commands.run()
        assert y.numpy() == 2 * (start + 1) + 100
        assert all(each.numpy() == 7 for each in litter)  # the list kept its own temporaries


def test_lists_nest_and_can_be_long_or_empty(gc_device, three, x):
    with gc_device.record() as empty:
        pass
    with gc_device.record() as many:
        for _ in range(50):
            three.run()
            empty.run()
    for _ in range(10):
        many.run()
        empty.run()
    assert (len(many), x.numpy()) == (150, 1500)


def test_recording_leaves_other_threads_alone(gc_device, increment, x):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # a thread that starts later may inherit the context
        with gc_device.record() as commands:
            pool.submit(increment, x=x).result()
    assert (len(commands), x.numpy()) == (0, 1)


def test_a_result_cannot_be_read_before_it_exists(gc_device, x):
    with gc_device.record():
        y = x + x
        assert x.numpy() == 0
        with pytest.raises(GCError, match=r"read it after run\(\)"):
            y.numpy()


def test_a_tensor_cannot_be_written_between_recorded_launches(gc_device, x):
    with gc_device.record() as commands:
        x.write(np.uint32([1]))
        y = x + x
        with pytest.raises(GCError, match="not recorded"):
            x.write(np.uint32([2]))
        with pytest.raises(GCError, match="not recorded"), gcrun.GCAccessor(x):
            pass
    commands.run()
    assert y.numpy() == 2


def test_an_unfinished_list_does_not_run(gc_device, increment, x):
    with pytest.raises(GCError, match="only after"), gc_device.record() as commands:
        increment(x=x)
        commands.run()
    with pytest.raises(GCError, match="without error"):
        commands.run()
    increment(x=x)
    assert x.numpy() == 1


def test_a_freed_tensor_is_noticed(three, x):
    x.free()
    with pytest.raises(GCError, match="was freed"):
        three.run()
    x.allocate()
    with pytest.raises(GCError, match="record it again"):
        three.run()


def test_a_list_is_for_one_device(private_device, increment, x):
    with pytest.raises(GCError, match="cannot record on"), private_device.record():
        increment(x=x)


def test_the_devices_clock_fits_inside_the_hosts(gc_device, three, x):
    if not gc_device.info.has_timer:
        pytest.skip("the device has no timer")
    start = time.perf_counter()
    seconds = three.time(100)
    assert 0 < seconds < time.perf_counter() - start
    assert x.numpy() == 300
    with pytest.raises(GCError, match="repeats must be at least 1"):
        three.time(0)


def test_timing_without_a_timer_is_refused(gc_device, three):
    lesser = dataclasses.replace(gc_device.info, has_timer=False)
    with (
        gc_device.internal.held_to(lesser),
        pytest.raises(gcrun.UnsupportedError, match="no timer"),
    ):
        three.time()


def test_a_launch_lists_the_memory_that_it_reads_and_writes(gc_device):
    source = """#version 310 es
    layout(local_size_x = 1) in;
    layout(binding = 0) buffer X { float x[]; };
    layout(binding = 1) uniform U { float alpha; };
    layout(binding = 2) buffer Y { float y[]; };
    layout(binding = 3) buffer Z { float z[]; };
    void main() { y[0] += alpha * x[0]; z[0] = alpha; }"""
    x, y, z = (gcrun.tensor(np.ones(size, "f4")) for size in (1, 2, 3))
    with gc_device.record() as commands:
        gcrun.Kernel(source, device=gc_device)[1](x=x, y=y, z=z, alpha=2)
    assert [
        (a.position, a.slot.access, a.range) for a in commands.internal.launches[0].accesses
    ] == [
        (0, SlotAccess.READ, x.internal.range()),
        (2, SlotAccess.READ | SlotAccess.WRITE, y.internal.range()),
        (3, SlotAccess.WRITE, z.internal.range()),
    ]
