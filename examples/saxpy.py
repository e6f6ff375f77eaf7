"""Run a shader on NumPy arrays. GCRUN_DEVICE=gles runs the same shader on GLES."""

from pathlib import Path

import numpy as np

import gcrun

n = 1000
x = np.arange(n, dtype=np.float32)
y = np.ones(n, dtype=np.float32)

saxpy = gcrun.Kernel(Path(__file__).with_suffix(".comp"), defines={"WG": 64})
saxpy[(n + 63) // 64](x=x, y=y, alpha=2.0, n=n)  # y is updated in place

np.testing.assert_array_equal(y, 2 * x + 1)
print(f"{saxpy.device.name}: y ends in {y[-1]}")
