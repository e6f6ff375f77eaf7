"""What `Kernel` adds to a launch on the host, against replaying a recorded one in the same run.

python benchmarks/launch.py
"""

import itertools
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import gcrun

SAXPY = Path(__file__).parents[1] / "examples" / "saxpy.comp"
LAUNCHES = 500


def host_seconds(device: gcrun.Device, launch: Callable[[], object]) -> float:
    """Launches are recorded, not run, so that the device's own pace does not count."""

    def batch() -> float:
        with device.record():
            return timeit.timeit(launch, number=LAUNCHES) / LAUNCHES

    return min(batch() for _ in range(7))


def main() -> None:
    device = gcrun.device()
    kernel = gcrun.Kernel(SAXPY, defines={"WG": 64}, device=device)
    x, y = (gcrun.tensor(np.ones(64, np.float32), device=device) for _ in range(2))
    with device.record() as commands:
        kernel[1](x=x, y=y, alpha=0.0, n=64)
    counter = itertools.count()
    launches = {
        "a command list": commands.run,
        "the same arguments again": lambda: kernel[1](x=x, y=y, alpha=0.0, n=64),
        "a new scalar each time": lambda: kernel[1](x=x, y=y, alpha=float(next(counter)), n=64),
    }
    print(device.info)
    seconds = {name: host_seconds(device, launch) for name, launch in launches.items()}
    for name, each in seconds.items():
        print(f"{name:26}{each * 1e6:7.1f} us{each / seconds['a command list']:6.1f}x")


if __name__ == "__main__":
    main()
