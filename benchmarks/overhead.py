"""What a call and a transfer cost on the host, beside PyTorch where it has the same GPU.

python benchmarks/overhead.py
"""

from __future__ import annotations

import importlib.util
from collections.abc import Callable

import numpy as np
from gemm import median_seconds

import gcrun

BYTES = 256 << 20
Jobs = dict[str, Callable[[], object]]


def gcrun_jobs(device: gcrun.Device, data: np.ndarray) -> Jobs:
    a, b, d = (gcrun.tensor(data[:256], device=device) for _ in range(3))
    add = gcrun.GCArithmeticAddition()
    add.configure(a, b, d)
    large = gcrun.tensor(data, device=device)
    return {
        "configured add and sync": lambda: (add.run(), device.sync()),
        "a + b and sync": lambda: (a + b, device.sync()),
        "upload": lambda: (gcrun.tensor(data, device=device), device.sync()),
        "download": large.numpy,
    }


def torch_jobs(data: np.ndarray) -> Jobs:
    import torch

    host = torch.from_numpy(data)
    a, b, d = (host[:256].cuda() for _ in range(3))
    large = host.cuda()
    return {
        "configured add and sync": lambda: (torch.add(a, b, out=d), torch.cuda.synchronize()),
        "a + b and sync": lambda: (a + b, torch.cuda.synchronize()),
        "upload": lambda: (host.cuda(), torch.cuda.synchronize()),
        "download": large.cpu,
    }


def main() -> None:
    device = gcrun.device()
    data = np.random.default_rng(0).random(BYTES // 4, np.float32)
    has_torch = device.info.vendor == "nvidia" and importlib.util.find_spec("torch")
    theirs = torch_jobs(data) if has_torch else {}
    print(device.info)
    for name, job in gcrun_jobs(device, data).items():
        times = [median_seconds(f, 0.4, 0.4) for f in (job, theirs.get(name)) if f]
        cells = [
            f"{t * 1e6:8.1f} us" if "sync" in name else f"{BYTES / t / 1e9:6.1f} GB/s"
            for t in times
        ]
        beside = f"   PyTorch {cells[1]}   gcrun is {times[1] / times[0]:.2f}x" if theirs else ""
        print(f"{name:26}{cells[0]}{beside}")


if __name__ == "__main__":
    main()
