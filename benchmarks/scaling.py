"""Each job at its usual size and at ten times that: time and memory must grow no faster.

    GCRUN_DEVICE=gles python benchmarks/scaling.py

Memory is the peak that Python and NumPy allocate. Exits with 1 if a ratio is past the limit.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable

import numpy as np

import gcrun
from gcrun import ops
from gcrun.testing import RelativeTolerance, gemm_tolerance, validate

FACTOR = 10
LIMIT = 1.5 * FACTOR  # room for noise, and for data that no longer fits the CPU's caches
Job = Callable[[], object]


def values(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32)


def round_trip(scale: int) -> Job:
    data = values(scale * 10_000_000)
    return lambda: gcrun.tensor(data).numpy()


def add(scale: int) -> Job:
    x = gcrun.tensor(values(scale * 10_000_000))
    return lambda: ops.add(x, x)


def gemm(scale: int) -> Job:
    a, b = gcrun.tensor(values(scale * 1024, 256)), gcrun.tensor(values(256, 256))
    return lambda: ops.gemm(a, b)


def command_list(scale: int) -> Job:
    x = gcrun.tensor(np.zeros(16, np.float32))

    def job() -> None:
        with gcrun.device().record() as commands:
            for _ in range(scale * 1000):
                ops.add(x, x, out=x)
        commands.run()

    return job


def live_tensors(scale: int) -> Job:
    data = values(16)
    return lambda: [gcrun.tensor(data) for _ in range(scale * 2000)]


def validation(scale: int) -> Job:
    data = values(scale * 2_000_000)
    other = data * np.float32(1.0001)
    return lambda: validate(other, data, RelativeTolerance(1e-3))


def gemm_validation(scale: int) -> Job:
    a, b = values(scale * 4096, 256), values(256, 256)
    result, exact = a @ b, a.astype(np.float64) @ b
    return lambda: validate(result, exact, gemm_tolerance(a, b))


def measure(job: Job) -> tuple[float, int]:
    """The best time of a few runs, and the peak memory of one more."""

    def timed() -> float:
        start = time.perf_counter()
        job()
        gcrun.device().sync()
        return time.perf_counter() - start

    seconds = min(timed() for _ in range(5))
    tracemalloc.start()
    timed()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main() -> int:
    print(gcrun.device().info)
    print(f"{'':18}{'ms':>9}{'x10: ms':>10}{'ratio':>7}{'MB':>9}{'x10: MB':>10}{'ratio':>7}")
    worst = 0.0
    for make in (round_trip, add, gemm, command_list, live_tensors, validation, gemm_validation):
        (seconds, peak), (more_seconds, more_peak) = measure(make(1)), measure(make(FACTOR))
        slower, larger = more_seconds / seconds, more_peak / peak
        worst = max(worst, slower, larger)
        print(
            f"{make.__name__:18}{seconds * 1e3:9.1f}{more_seconds * 1e3:10.1f}{slower:7.1f}"
            f"{peak / 1e6:9.2f}{more_peak / 1e6:10.2f}{larger:7.1f}"
        )
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
