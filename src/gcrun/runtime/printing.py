"""The record buffer of a launch that calls printf. It waits for each run, and prints its lines."""

from __future__ import annotations

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import UnsupportedError
from gcrun.core.tensor_info import TensorInfo
from gcrun.instrument import loop_cap
from gcrun.instrument.printf import BUFFER_WORDS, with_printf
from gcrun.runtime.device import Device
from gcrun.runtime.loop_check import loops_cut_short
from gcrun.runtime.requirements import has_free_binding
from gcrun.runtime.tensor import GCTensor
from gcrun.runtime.tensor_state import TensorState
from gcrun.shader.compiled import Shader


class PrintBuffer(GCTensor):
    """Each launch has its own, so that a command list prints launch by launch."""

    internal: _PrintState

    def __init__(self, shader: Shader, device: Device) -> None:
        if not has_free_binding(shader, device.info):
            raise UnsupportedError(
                f"{shader.name} leaves no storage binding free for printf on {device.info.name}"
            )
        self.internal = _PrintState(shader, device)


class _PrintState(TensorState):
    def __init__(self, shader: Shader, device: Device) -> None:
        check_loops = shader.interface.has_loops and device.internal.loop_cap is not None
        self.shader, self._printf = with_printf(shader, check_loops=check_loops)
        super().__init__(TensorInfo((BUFFER_WORDS,), "u32"), device, allocated=True)
        self._reset()

    def _reset(self) -> None:
        self.write_storage(loop_cap.initial_words(self._printf.start).view(np.uint8))

    def _read(self, start: int, count: int) -> Array:
        words = np.empty(count, np.uint32)
        with self.device.internal.driver as backend:
            if count:
                backend.read(self.ready().buffer, 4 * start, words.view(np.uint8))
        return words

    def ran(self) -> None:
        printf = self._printf
        head = self._read(0, printf.start)
        table = self._read(printf.start, printf.table_words(head))
        self._reset()
        print("".join(f"{line}\n" for line in printf.lines(head, table)), end="", flush=True)
        if loop_cap.was_reached(head):
            raise loops_cut_short(self.shader.name, self.device)
