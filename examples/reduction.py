"""Sum an array in several passes that stay on the device and are replayed with one submit."""

from pathlib import Path

import numpy as np

import gcrun

WG = 128
device = gcrun.device()
reduce = gcrun.Kernel(Path(__file__).with_suffix(".comp"), defines={"WG": WG}, device=device)

data = np.random.default_rng(0).integers(0, 10, 100_000).astype(np.float32)
source = total = gcrun.tensor(data, device=device)
with device.record() as commands:
    while total.shape != (1,):
        groups = (total.shape[0] + WG - 1) // WG
        sums = gcrun.tensor(np.zeros(groups, np.float32), device=device)
        reduce[groups](values=total, sums=sums)
        total = sums

commands.run()
np.testing.assert_equal(total.numpy()[0], data.sum())

source.write(2 * data)
commands.run()
np.testing.assert_equal(total.numpy()[0], 2 * data.sum())
print(f"{device.name}: {len(commands)} passes sum to {total.numpy()[0]:.0f}")
