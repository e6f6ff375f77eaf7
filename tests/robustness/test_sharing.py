"""One device among threads, one cache among processes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gcrun
from gcrun import ops

COUNT = """#version 310 es
layout(local_size_x = 1) in;
layout(binding = 0) buffer Own { uint own; };
layout(binding = 1) buffer Total { uint total; };
uniform uint amount;
void main() { own += amount; total += 1u; }
"""


@pytest.mark.parametrize("rounds", [25, pytest.param(1000, marks=pytest.mark.nightly)])
def test_eight_threads_share_a_device_a_kernel_and_a_tensor(gc_device, rounds):
    kernel = gcrun.Kernel(COUNT, device=gc_device)
    total = gcrun.tensor(np.zeros(1, np.uint32), device=gc_device)
    together = threading.Barrier(8)

    def work(number):
        own = gcrun.tensor(np.zeros(1, np.uint32), device=gc_device)
        rng = np.random.default_rng(number)
        together.wait()
        for done in range(1, rounds + 1):
            a, b = rng.integers(-9, 9, (2, 8, 8)).astype(np.float32)
            x, y = (gcrun.tensor(each, device=gc_device) for each in (a, b))
            kernel[1](own=own, total=total, amount=number)
            np.testing.assert_array_equal(ops.add(ops.gemm(x, y), x).numpy(), a @ b + a)
            assert own.numpy() == number * done

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(1, 9)))
    assert total.numpy() == 8 * rounds


@pytest.mark.nightly_on_gles
@pytest.mark.slow
def test_eight_processes_share_a_cold_cache(start, finish, cold_cache):
    processes = [start("add_and_count", GCRUN_CACHE_DIR=str(cold_cache)) for _ in range(8)]
    assert [finish(process) for process in processes] == [{"right": True}] * 8
    entries = {path: path.stat().st_mtime_ns for path in cold_cache.glob("shaders/**/*")}
    assert entries
    assert not any(path.suffix == ".tmp" for path in entries)
    finish(start("add_and_count", GCRUN_CACHE_DIR=str(cold_cache)))
    assert {path: path.stat().st_mtime_ns for path in cold_cache.glob("shaders/**/*")} == entries


@pytest.mark.parametrize("error", ["ENOSPC", "EROFS"])
@pytest.mark.nightly_on_gles
@pytest.mark.slow
def test_a_full_or_read_only_cache_only_costs_time(start, finish, cold_cache, error):
    figures = finish(start("unwritable_cache", error, GCRUN_CACHE_DIR=str(cold_cache)))
    assert figures["right"]
    assert figures["refused"]
