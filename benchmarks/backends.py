"""GLES against Vulkan in one run: launches, transfers and F32 GEMM.

    python benchmarks/backends.py [GEMM_SIZE]

On a GPU, exits with 1 if GLES's GEMM is more than 20% slower than Vulkan's.
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

import gcrun
from gcrun import ops
from gcrun.testing import gemm_tolerance, validate

GEMM_TARGET = 0.8
LAUNCHES = 2000
TRANSFER_BYTES = 128 << 20
COUNT = """#version 310 es
layout(local_size_x = 1) in;
layout(binding = 0) buffer X { uint x[]; };
void main() { x[0] += 1u; }
"""


def median_seconds(work: Callable[[], object], rounds: int = 7) -> float:
    work()
    samples = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def launches(device: gcrun.Device) -> dict[str, float]:
    launch = gcrun.Kernel(COUNT, device=device)[1]
    x = gcrun.tensor(np.zeros(1, np.uint32), device=device)

    def many() -> None:
        for _ in range(LAUNCHES):
            launch(x=x)

    with device.record() as commands:
        many()
    return {
        "launch, us": median_seconds(lambda: (many(), device.sync())) / LAUNCHES * 1e6,
        "replayed, us": median_seconds(lambda: (commands.run(), device.sync())) / LAUNCHES * 1e6,
        "launch and read, us": median_seconds(lambda: (launch(x=x), x.numpy()), 500) * 1e6,
    }


def transfers(device: gcrun.Device) -> dict[str, float]:
    data = np.ones(TRANSFER_BYTES, np.uint8)
    x, gigabytes = gcrun.tensor(data, device=device), TRANSFER_BYTES / 1e9
    return {
        "upload, GB/s": gigabytes / median_seconds(lambda: (x.write(data), device.sync())),
        "download, GB/s": gigabytes / median_seconds(x.numpy),
    }


def gemm(device: gcrun.Device, size: int) -> dict[str, float]:
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, size, size)).astype(np.float32)
    x, y = gcrun.tensor(a, device=device), gcrun.tensor(b, device=device)
    out = ops.gemm(x, y)
    validate(out, a.astype(np.float64) @ b, gemm_tolerance(a, b))
    with device.record() as commands:
        ops.gemm(x, y, out=out)
    repeats = int(0.3 / commands.time()) + 1  # a GPU reaches its clock only when kept busy
    seconds = statistics.median(commands.time(repeats) for _ in range(5)) / repeats
    return {"GEMM, GFLOP/s": 2 * size**3 / seconds / 1e9}


def main() -> int:
    devices = [gcrun.device("vulkan"), gcrun.device("gles")]
    on_gpu = all(device.info.is_gpu for device in devices)
    size = int(sys.argv[1]) if sys.argv[1:] else 4096 if on_gpu else 512
    vulkan, gles = (launches(each) | transfers(each) | gemm(each, size) for each in devices)
    print(*(device.info for device in devices), f"GEMM is F32 {size}^3", sep="\n")
    print(f"{'':22}{'Vulkan':>10}{'GLES':>10}{'ratio':>8}")
    for name, value in vulkan.items():
        print(f"{name:22}{value:10.1f}{gles[name]:10.1f}{gles[name] / value:8.2f}")
    return int(on_gpu and gles["GEMM, GFLOP/s"] < GEMM_TARGET * vulkan["GEMM, GFLOP/s"])


if __name__ == "__main__":
    sys.exit(main())
