"""The software OpenGL driver, for a system that has no GLES."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from gcrun.toolchain import store
from gcrun.toolchain.components import LLVMPIPE
from gcrun.toolchain.settings import cache_dir


class EglDriver(NamedTuple):
    loader: Path  # libEGL
    manifest: Path  # by which the loader finds the driver

    @property
    def variables(self) -> dict[str, str]:
        """For the time in which it is loaded and its displays are initialized.

        An older Mesa would shorten a cache index that this one has mapped, and so crash it.
        """
        return {
            "__EGL_VENDOR_LIBRARY_FILENAMES": str(self.manifest),
            "MESA_SHADER_CACHE_DIR": str(cache_dir() / "llvmpipe"),
        }


def llvmpipe(*, fetch: bool) -> EglDriver | None:
    """The cached llvmpipe. With `fetch`, never None."""
    cached = store.ensure(LLVMPIPE) if fetch else store.find(LLVMPIPE)
    return EglDriver(cached.path.parents[1] / LLVMPIPE.binaries[1], cached.path) if cached else None
