"""Memory stays flat, and running out of it is survivable."""

import tracemalloc

import numpy as np
import pytest

from gcrun.testing import AbsoluteTolerance, RelativeTolerance, compare


def nightly(*values):
    return pytest.param(*values, marks=pytest.mark.nightly)


@pytest.mark.parametrize(
    ("scenario", "rounds"),
    [
        ("launches", 10_000),
        ("allocations", 2_000),
        nightly("launches", 100_000),
        nightly("allocations", 10_000),
    ],
)
@pytest.mark.slow
def test_memory_stays_flat(start, finish, scenario, rounds):
    growth = finish(start(scenario, rounds))
    assert growth["bytes"] < 8 << 20
    assert growth["objects"] < 1500  # caches come and go below this; one a round would not
    assert growth["files"] <= 0


@pytest.mark.slow
def test_the_device_is_usable_after_running_out_of_memory(start, finish):
    assert "bytes" in finish(start("out_of_memory"))["message"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
@pytest.mark.parametrize("is_right", [True, False], ids=["right", "all-wrong"])
def test_validating_takes_at_most_four_times_the_results_size(dtype, is_right):
    reference = np.ones((2048, 4096), dtype)
    target = reference.copy() if is_right else reference * 3
    tolerance = AbsoluteTolerance(1) if dtype == np.uint8 else RelativeTolerance(1e-3)
    tracemalloc.start()
    try:
        report = compare(target, reference, tolerance)
        str(report)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    print(f"{peak / target.nbytes:.2f} times the result's size")
    assert report.passed == is_right
    assert peak <= 4 * target.nbytes
