"""Finds out whether a driver ends long loops early, as older llvmpipe and lavapipe do."""

from __future__ import annotations

import numpy as np

from gcrun.core.resources import SHADERS
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import Kernel
from gcrun.runtime.launch import make_work
from gcrun.runtime.tensor import tensor

_ROUNDS = 1 << 20


def probe(device: Device) -> int | None:
    """How many of a million iterations the driver ran, if not all."""
    if device.internal.backend.info.is_gpu:
        return None
    state = tensor(np.array([_ROUNDS, 0, 0, 0], np.uint32), device=device)
    dispatch = Kernel(SHADERS / "loop_cap.comp", device=device).internal.dispatch((1, 1, 1), {})
    device.internal.submit(make_work(device, [(dispatch, [state.internal.range()])]))
    rounds = int(state.numpy()[1])
    return rounds if rounds < _ROUNDS else None
