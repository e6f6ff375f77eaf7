"""Older llvmpipe and lavapipe end long loops early. This finds that out, and makes it an error."""

from __future__ import annotations

import numpy as np

from gcrun.core.errors import UnsupportedError
from gcrun.core.resources import SHADERS
from gcrun.core.tensor_info import TensorInfo
from gcrun.instrument import loop_cap
from gcrun.runtime.device import Device
from gcrun.runtime.launch import make_work
from gcrun.runtime.tensor import GCTensor, tensor
from gcrun.runtime.tensor_state import TensorState

_ROUNDS = 1 << 20


def probe(device: Device) -> int | None:
    """How many of a million iterations the driver ran, if not all."""
    from gcrun.runtime.kernel import Kernel

    if device.internal.backend.info.is_gpu:
        return None
    state = tensor(np.array([_ROUNDS, 0, 0, 0], np.uint32), device=device)
    dispatch = Kernel(SHADERS / "loop_cap.comp", device=device).internal.dispatch(1, {})
    device.internal.submit(make_work(device, [(dispatch, [state.internal.range()])]))
    rounds = int(state.numpy()[1])
    return rounds if rounds < _ROUNDS else None


def cap_notice(device: Device) -> str:
    return (
        f"{device.info.name} ({device.info.driver}) ends an invocation's loops after "
        f"{device.internal.loop_cap} iterations in all. Spread the work over more invocations or "
        "launches, or use a driver without this loop cap, such as `gcrun setup` fetches"
    )


def loops_cut_short(shader_name: str, device: Device) -> UnsupportedError:
    return UnsupportedError(
        f"the loops of {shader_name} were cut short, so its results are wrong: {cap_notice(device)}"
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
            raise loops_cut_short(self._shader_name, self.device)
