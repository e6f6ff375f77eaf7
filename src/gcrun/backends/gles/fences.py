"""Waiting for the device, on the driver's thread."""

from __future__ import annotations

from collections.abc import Callable

from gcrun.backends.gles import api
from gcrun.backends.gles.gl import GL, lost
from gcrun.backends.info import DeviceInfo
from gcrun.backends.waiting import SLICE


class Fences:
    """`checkpoint` raises when nobody waits for the answer any more."""

    def __init__(self, gl: GL, info: DeviceInfo, checkpoint: Callable[[], None]) -> None:
        self._gl = gl
        self._checkpoint = checkpoint
        self._reset_status: Callable[[], int] = lambda: 0
        if info.api_version >= (3, 2):
            self._reset_status = gl.GetGraphicsResetStatus
        elif "GL_EXT_robustness" in info.features:
            self._reset_status = gl.GetGraphicsResetStatusEXT

    def place(self) -> int:
        """A fence behind everything issued so far, which is set going."""
        fence: int = self._gl.FenceSync(api.SYNC_GPU_COMMANDS_COMPLETE, 0)
        self._gl.Flush()
        return fence

    def wait(self, fence: int) -> None:
        """Wait for a fence. A lost context signals all of them, hence the check."""
        gl = self._gl
        while (outcome := gl.ClientWaitSync(fence, 0, int(SLICE * 1e9))) == api.TIMEOUT_EXPIRED:
            self._checkpoint()
            if self._reset_status():
                raise lost()
        if outcome == api.WAIT_FAILED or self._reset_status():
            raise lost()

    def finish(self) -> None:
        """Wait for everything issued so far."""
        fence = self.place()
        try:
            self.wait(fence)
        finally:
            self._gl.DeleteSync(fence)
