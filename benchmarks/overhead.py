"""What a call and a transfer cost on the host, beside PyTorch where it has the same GPU.

python benchmarks/overhead.py

A call's time is that of a loop which only queues its work. The two libraries take turns, and each
figure is the median of the rounds. The target is at most 1.5 times PyTorch's time.
"""

from __future__ import annotations

import importlib.util
import itertools
import operator
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import gcrun
from gcrun import ops

BYTES = 256 << 20
ROUNDS, CALLS = 15, 200
SAXPY = """#version 310 es
#include "prelude.glsl"
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
PARAMS { float alpha; };
void main() { y[gl_GlobalInvocationID.x] += alpha * x[gl_GlobalInvocationID.x]; }"""
Job = Callable[[], object]


def chain(a: Any, b: Any, s: float) -> Any:
    return (a + b) * s


def jobs(
    upload: Callable[[np.ndarray], Any],
    download: Callable[[Any], object],
    sync: Job,
    fused: Callable[[Any, Any, float], object],
    saxpy: Callable[[Any, Any, float], object],
    gemm: Callable[[Any, float], object],
    configured: Callable[[Any, Any, Any], Job],
) -> dict[str, Job]:
    """The same work for either library."""
    data = np.random.default_rng(0).random(BYTES // 4, np.float32)
    a, b, d = (upload(data[:256]) for _ in range(3))
    m, large, add = upload(data[:4096].reshape(64, 64)), upload(data), configured(a, b, d)
    numbers = itertools.count(0.5)
    shapes = [(2 + i // 64, 2 + i % 64) for i in range((ROUNDS + 1) * CALLS)]
    matrices = [upload(np.ones(shape, np.float32)) for shape in shapes]
    rows = {n: upload(data[:n]) for _, n in shapes[:64]}
    alike, stretched = (
        zip(matrices, matrices, strict=True),
        iter([(x, rows[x.shape[1]]) for x in matrices]),
    )
    return {
        "a + b": lambda: a + b,
        "a * s, a new s": lambda: a * next(numbers),
        "a @ b": lambda: m @ m,
        "gemm, a new alpha": lambda: gemm(m, next(numbers)),
        "fused": lambda: fused(a, b, 2.0),
        "fused, a new number": lambda: fused(a, b, next(numbers)),
        "Kernel": lambda: saxpy(a, d, 2.0),
        "Kernel, a new number": lambda: saxpy(a, d, next(numbers)),
        "a + b, a new shape": lambda: operator.add(*next(alike)),
        "a + row, a new shape": lambda: operator.add(*next(stretched)),
        "configured add and sync": lambda: (add(), sync()),
        "a + b and sync": lambda: (a + b, sync()),
        "a + b and read back": lambda: download(a + b),
        "upload": lambda: (upload(data), sync()),
        "download": lambda: download(large),
        "sync": sync,
    }


def gcrun_jobs(device: gcrun.Device) -> dict[str, Job]:
    def configured(a: Any, b: Any, d: Any) -> Job:
        add = gcrun.GCArithmeticAddition()
        add.configure(a, b, d)
        return add.run

    kernel = gcrun.Kernel(SAXPY, device=device)
    return jobs(
        lambda array: gcrun.tensor(array, device=device),
        gcrun.GCTensor.numpy,
        device.sync,
        gcrun.fuse(chain),
        lambda x, y, alpha: kernel[4](x=x, y=y, alpha=alpha),
        lambda m, alpha: ops.gemm(m, m, m, alpha=alpha),
        configured,
    )


def torch_jobs() -> dict[str, Job]:
    import torch

    return jobs(
        lambda array: torch.from_numpy(array).cuda(),
        torch.Tensor.cpu,
        torch.cuda.synchronize,
        chain,
        lambda x, y, alpha: y.add_(x, alpha=alpha),
        lambda m, alpha: torch.addmm(m, m, m, alpha=alpha),
        lambda a, b, d: lambda: torch.add(a, b, out=d),
    )


def has_torch_on(device: gcrun.Device) -> bool:
    if device.info.vendor != "nvidia" or not importlib.util.find_spec("torch"):
        return False
    import torch

    return bool(torch.cuda.is_available())


def median_seconds(libraries: Sequence[dict[str, Job]], name: str, calls: int) -> list[float]:
    """For each library. The first round, which builds what is needed, does not count."""
    samples: list[list[float]] = [[] for _ in libraries]
    for _ in range(ROUNDS + 1):
        for library, times in zip(libraries, samples, strict=True):
            job, start = library[name], time.perf_counter()
            for _ in range(calls):
                job()
            times.append((time.perf_counter() - start) / calls)
            library["sync"]()
    return [statistics.median(times[1:]) for times in samples]


def main() -> None:
    device = gcrun.device()
    libraries = [gcrun_jobs(device), *([torch_jobs()] if has_torch_on(device) else [])]
    print(device.info)
    for name in list(libraries[0])[:-1]:
        is_transfer = name in ("upload", "download")
        times = median_seconds(libraries, name, 1 if is_transfer else CALLS)
        cells = [
            f"{BYTES / t / 1e9:6.1f} GB/s" if is_transfer else f"{t * 1e6:8.1f} us" for t in times
        ]
        beside = (
            f"   PyTorch {cells[1]}   {times[0] / times[1]:5.2f} x its time" if cells[1:] else ""
        )
        print(f"{name:26}{cells[0]}{beside}")


if __name__ == "__main__":
    main()
