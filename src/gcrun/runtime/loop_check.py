"""Turning a loop that the driver cut short into an error."""

from __future__ import annotations

import numpy as np

from gcrun.core.errors import UnsupportedError
from gcrun.core.tensor_info import TensorInfo
from gcrun.instrument import loop_cap
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor
from gcrun.runtime.tensor_state import TensorState


def cap_notice(device: Device) -> str:
    return (
        f"{device.info.name} ({device.info.driver}) ends an invocation's loops after "
        f"{device.internal.loop_cap} iterations in all. Spread the work over more invocations or "
        "launches, or use a driver without this loop cap, such as `gcrun setup` fetches"
    )


class LoopCheckBuffer(GCTensor):
    """The record buffer of `with_loop_check`. It waits for each run and reads the verdict."""

    def __init__(self, shader_name: str, device: Device) -> None:
        self.internal = _LoopCheckState(shader_name, device)


class _LoopCheckState(TensorState):
    def __init__(self, shader_name: str, device: Device) -> None:
        super().__init__(TensorInfo((loop_cap.WORDS,), "u32"), device, allocated=True)
        self._shader_name = shader_name
        self._reset()

    def _reset(self) -> None:
        self.write_storage(loop_cap.initial_words().view(np.uint8))

    def ran(self) -> None:
        if loop_cap.was_reached(self.read_storage().view(np.uint32)):
            self._reset()
            raise UnsupportedError(
                f"the loops of {self._shader_name} were cut short, so its results are wrong: "
                + cap_notice(self.device)
            )
