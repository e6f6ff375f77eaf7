import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun import OutOfMemoryError, ops
from gcrun.runtime import memory
from gcrun.runtime.memory import Pool

MB = 1 << 20


class Heap:
    """A backend with 16 MB that only allocates."""

    def __init__(self, kind):
        info = gcrun.device().info
        self.info = dataclasses.replace(info, kind=kind, memory_bytes=16 * MB)
        self.live = {}

    def allocate(self, size):
        if sum(self.live.values()) + size > self.info.memory_bytes:
            raise OutOfMemoryError("full")
        self.live[buffer := object()] = size
        return buffer

    def release(self, buffer):
        del self.live[buffer]


@pytest.fixture
def heap():
    return Heap("discrete")


@pytest.fixture
def pool(heap):
    return Pool(heap.info)


@pytest.mark.parametrize("size", [0, 1, 256, 257, 4097, MB - 1, MB + 1, 9_999_999])
def test_rounding_wastes_at_most_an_eighth(pool, heap, size):
    capacity = pool.take(heap, size).capacity
    assert capacity % memory.GRANULE == 0
    assert max(size, 1) <= capacity <= max(size * 9 / 8, size + memory.GRANULE)


def test_only_a_buffer_that_came_back_is_reused(pool, heap):
    first, second = pool.take(heap, 1000), pool.take(heap, 1000)
    buffer = first.buffer
    assert second.buffer is not buffer
    del first
    assert pool.take(heap, 5000).buffer is not buffer
    assert pool.take(heap, 900).buffer is buffer


def test_idle_memory_is_bounded_and_the_oldest_goes_first(pool, heap):
    for size in (2 * MB, 3 * MB, MB, 256):
        pool.take(heap, size)
    assert sorted(heap.live.values()) == [256, MB, 3 * MB]


def test_the_number_of_idle_buffers_is_bounded(pool, heap):
    taken = [pool.take(heap, 1) for _ in range(memory._MAX_IDLE_BUFFERS + 100)]
    taken.clear()
    pool.take(heap, 1000)
    assert len(heap.live) == memory._MAX_IDLE_BUFFERS + 1


def test_idle_memory_gives_way_before_an_allocation_fails(pool, heap):
    pool.take(heap, 3 * MB)
    large = pool.take(heap, 15 * MB)
    assert list(heap.live) == [large.buffer]
    with pytest.raises(OutOfMemoryError):
        pool.take(heap, 2 * MB)
    assert pool.take(heap, MB).capacity == MB


def test_a_software_driver_is_held_to_the_hosts_free_memory(monkeypatch):
    heap = Heap("cpu")
    monkeypatch.setattr(memory, "_host_bytes", lambda: 1000)
    with pytest.raises(OutOfMemoryError, match="the host has 1,000 left"):
        Pool(heap.info).take(heap, 64 * MB)


def test_a_reshape_keeps_the_memory_of_a_freed_tensor(private_device):
    tensor = gcrun.tensor(np.uint32([1, 2, 3, 4]), device=private_device)
    view = ops.reshape(tensor, (2, 2))
    tensor.free()
    gcrun.tensor(np.zeros(4, np.uint32), device=private_device)
    private_device.trim()
    assert view.numpy().tolist() == [[1, 2], [3, 4]]


def test_trimming_waits_for_queued_work_and_spoils_nothing_that_is_cached(private_device):
    for value in range(3):
        source = gcrun.tensor(np.uint32([value]), device=private_device)
        doubled = source + source
        source.free()
        private_device.trim()
        assert private_device.internal.pool.idle_bytes == 0
        assert doubled.numpy() == 2 * value


def test_a_binding_is_the_tensors_size_whatever_the_pool_holds(private_device):
    source = """#version 310 es
        layout(local_size_x = 1) in;
        layout(std430, binding = 0) buffer X { int x[]; };
        void main() { x[gl_WorkGroupID.x] = x.length(); }"""
    kernel = gcrun.Kernel(source, device=private_device)
    for length in (60, 3, 17):
        x = gcrun.tensor(np.zeros(length, np.int32), device=private_device)
        kernel[length](x=x)
        assert x.numpy().tolist() == [length] * length
        x.free()
