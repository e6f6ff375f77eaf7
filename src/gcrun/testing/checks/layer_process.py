"""Running launches under the Khronos validation layer's GPU-assisted mode.

The code that the layer adds to a shader can crash a driver, so it runs in a process of its own.
"""

from __future__ import annotations

import atexit
import functools
import math
import os
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gcrun.backends import waiting
from gcrun.backends.protocol import Binding, GridSize, Program, Range
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.resources import SHADERS
from gcrun.runtime.child import Child
from gcrun.runtime.device import Device
from gcrun.shader.compiled import Shader
from gcrun.shader.compiler import compile_shader
from gcrun.spirv.evaluate import Number
from gcrun.spirv.module import Module
from gcrun.testing.checks.sandbox import GUARD_BYTES

_REMEMBERED_PROGRAMS = 256


class LayerProgram(NamedTuple):
    spirv: bytes
    constants: tuple[tuple[str, Number], ...] = ()
    subgroup_size: int | None = None


class LayerLaunch(NamedTuple):
    """A launch that can be sent to a process. A Range's buffer is an index into `buffers`."""

    code: LayerProgram
    buffers: Sequence[Array]
    bindings: Sequence[Binding]
    push: bytes = b""
    groups: GridSize = GridSize(1)


class LayerClient:
    """The parent's end, for one Vulkan device. What failed once is not tried again."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._child: Child | None = None
        self._unloadable = ""
        self._fatal: dict[LayerProgram, str] = {}
        self._lock = threading.Lock()

    def messages(self, run: LayerLaunch, name: str) -> list[str]:
        """What the layer reports of a launch. Raises UnsupportedError if it cannot watch it."""
        with self._lock:
            if not self._unloadable and run.code not in self._fatal:
                try:
                    self._start()
                    return self._call("watch", run)
                except UnsupportedError as error:
                    self._fatal[run.code] = str(error)
            raise UnsupportedError(
                self._unloadable or f"the driver fails on {name} under it ({self._fatal[run.code]})"
            )

    def _start(self) -> None:
        if self._child is None:
            self._child = Child(_LayerServer())
            try:
                self._call("open", self._index)
            except UnsupportedError as error:
                self._unloadable = f"it cannot be loaded: {error}"
                raise

    def _call(self, method: str, argument: object) -> list[str]:
        assert self._child is not None
        seconds = waiting.timeout()
        try:
            answer: list[str] = self._child.call(
                method, argument, timeout=None if math.isinf(seconds) else seconds
            )
        except BaseException as error:
            self.close()  # after Ctrl-C too, or the next call would get this one's answer
            if isinstance(error, GCError | TimeoutError):
                raise UnsupportedError(str(error) or f"no answer within {seconds:g} s") from None
            raise
        return answer

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()


_clients: dict[int, LayerClient] = {}
os.register_at_fork(after_in_child=_clients.clear)


def client_for(device: Device) -> LayerClient:
    return _clients.setdefault(device.info.index, LayerClient(device.info.index))


@atexit.register
def _close_all() -> None:
    for client in _clients.values():
        client.close()


class _LayerServer:
    """The process's end."""

    def open(self, index: int) -> None:
        """An old layer, or one that lacks a feature of the device, loads and then stays silent."""
        from gcrun.backends import vulkan

        self._device = Device(vulkan.open_device(index, validation="gpu"))
        self._program = functools.lru_cache(_REMEMBERED_PROGRAMS)(self._build)
        code = LayerProgram(compile_shader(SHADERS / "stray_read.comp").spirv)
        words = np.full(4, 4, np.uint32).view(np.uint8)
        messages = self.watch(LayerLaunch(code, [words], [Range(0, 0, words.size)]))
        if not any("out of bounds" in message for message in messages):
            raise UnsupportedError(
                f"it misses a planted stray read on {self._device.info}; "
                "`gcrun setup --all` fetches a current one"
            )

    def watch(self, run: LayerLaunch) -> list[str]:
        # The layer reports a stray access but lets it happen, so each buffer gets room around it.
        memories = [
            self._device.internal.allocate(data.size + 2 * GUARD_BYTES) for data in run.buffers
        ]
        bindings = [
            Range(memories[each.buffer].buffer, GUARD_BYTES + each.offset, each.size)
            if isinstance(each, Range)
            else each
            for each in run.bindings
        ]
        with self._device.internal.driver as backend:
            for memory, data in zip(memories, run.buffers, strict=True):
                backend.write(memory.buffer, GUARD_BYTES, data)
            command = backend.dispatch(self._program(run.code), bindings, run.push, run.groups)
            backend.submit(backend.commands([command]))
            backend.sync()
            return backend.messages()

    def _build(self, code: LayerProgram) -> Program:
        shader = Shader(Module(code.spirv, "<shader>"), None)
        constants = {name: v for name, v in code.constants if name in shader.interface.constants}
        return self._device.internal.backend.program(shader, constants, code.subgroup_size)
