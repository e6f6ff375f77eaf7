"""Blur a picture in two passes and build its mip chain. GCRUN_DEVICE=gles runs it on GLES."""

from pathlib import Path

import numpy as np

import gcrun

HEIGHT, WIDTH, RADIUS = 90, 150, 4
LEVELS = max(HEIGHT, WIDTH).bit_length()
picture = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
picture[20:60, 30:110] = (255, 128, 0, 255)
weights = np.exp(-(np.arange(-RADIUS, RADIUS + 1) ** 2) / 8)
weights = np.float32(weights / weights.sum())

blur = gcrun.Kernel(Path(__file__).with_name("blur.comp"), defines={"RADIUS": RADIUS})
halve = gcrun.Kernel(Path(__file__).with_name("halve.comp"))
edge = gcrun.Sampler(filter="nearest", address="clamp_to_edge")
source = gcrun.image(picture, format="rgba8")
across = gcrun.image(np.zeros(picture.shape, np.float16))
chain = gcrun.image(np.zeros(picture.shape, np.float16), levels=LEVELS)

# gcrun puts the barriers between the launches.
each_texel = blur.over(WIDTH, HEIGHT)
each_texel(src=(source, edge), dst=across, direction=(1, 0), weights=weights)
each_texel(src=(across, edge), dst=chain.level(0), direction=(0, 1), weights=weights)
for number in range(1, LEVELS):
    level = chain.level(number)
    halve.over(level.width, level.height)(src=chain.level(number - 1), dst=level)


def blurred(pixels: np.ndarray, axis: int) -> np.ndarray:
    at = np.arange(pixels.shape[axis])
    taps = enumerate(weights, -RADIUS)
    return sum(weight * pixels.take(at + i, axis, mode="clip") for i, weight in taps)


def halved(pixels: np.ndarray, axis: int) -> np.ndarray:
    at = 2 * np.arange(max(pixels.shape[axis] // 2, 1))
    return (pixels.take(at, axis) + pixels.take(at + 1, axis, mode="clip")) / 2


expected = blurred(blurred(picture / 255, 1), 0)
for number in range(LEVELS):
    stores = number + 2  # each may lose the last place of an F16 below 1
    np.testing.assert_allclose(chain.level(number).numpy(), expected, 0, stores * 2**-11)
    expected = halved(halved(expected, 1), 0)
print(f"{blur.device.name}: all {LEVELS} levels match NumPy")
