"""An open device."""

from __future__ import annotations

import contextlib

from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import Backend
from gcrun.runtime.command_list import CommandList, record
from gcrun.runtime.device_state import DeviceState


class Device:
    """A device that runs shaders. Get one from `gcrun.device`; any thread may use it."""

    def __init__(self, backend: Backend) -> None:
        self.internal = DeviceState(self, backend)

    @property
    def info(self) -> DeviceInfo:
        """Name, driver, limits and features."""
        return self.internal.info

    @property
    def name(self) -> str:
        return self.internal.info.name

    def sync(self) -> None:
        """Wait until all work that was run so far has finished."""
        with self.internal.driver as backend:
            backend.sync()

    def record(self) -> contextlib.AbstractContextManager[CommandList]:
        """Collect the launches and operators of a `with` block, without running them."""
        return record(self)

    def trim(self) -> None:
        """Give the memory of freed tensors back to the driver."""
        with self.internal.driver as backend:
            self.internal.pool.trim(backend, 0)

    def close(self) -> None:
        """Free the device and its tensors. Happens by itself at exit."""
        self.internal.close()

    def __repr__(self) -> str:
        return f"<Device {self.internal.info}>"
