"""Indices out of range in `ops.take`. Its shader never follows one, so no probe would see it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gcrun.backends.protocol import Range
from gcrun.ops.movement import gathering
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Launch
from gcrun.testing.checks.findings import Finding


def stray_take_indices(device: Device, launch: Launch) -> Iterator[Finding]:
    name = launch.dispatch.shader.name
    if name != gathering.SHADER_NAME:
        return
    bound = launch.bindings[gathering.INDICES_SLOT]
    assert isinstance(bound, Range)
    data = np.empty(bound.size, np.uint8)
    with device.internal.driver as backend:
        backend.read(bound.buffer, bound.offset, data)
    stray, extent = gathering.stray_indices(launch.dispatch, data)
    if stray.size:
        others = f", and so are {stray.size - 1:,} more" if stray.size > 1 else ""
        message = f"index {stray[0]} of take is out of bounds for an axis of {extent:,}{others}"
        yield Finding("bounds", name, message, "indices", int(stray[0]))
