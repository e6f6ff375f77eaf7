from pathlib import Path

import numpy as np

import gcrun
from gcrun.testing import AbsoluteTolerance, fill, make, validate

SMALL = make("height", [1, 8, 21]) * make("width", [7, 33])
LARGE = (make("height", 1080) * make("width", 1920)).with_mode("nightly")


@(SMALL + LARGE).parametrize()
def test_box_blur(gc_device, gc_rng, height, width):
    image = fill((height, width), "f32", seed=gc_rng)
    blurred = np.empty_like(image)
    blur = gcrun.Kernel(Path(__file__).with_name("box_blur.comp"), device=gc_device)
    blur[(width + 7) // 8, (height + 7) // 8](image=image, blurred=blurred, size=(width, height))

    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
    validate(blurred, windows.mean((2, 3), np.float64), AbsoluteTolerance(1e-6))
