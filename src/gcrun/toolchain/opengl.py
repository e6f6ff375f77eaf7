"""The software OpenGL driver, for a system that has no GLES."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from gcrun.toolchain import store
from gcrun.toolchain.components import LLVMPIPE


class EglDriver(NamedTuple):
    loader: Path  # libEGL
    manifest: Path  # by which the loader finds the driver


def llvmpipe(*, fetch: bool) -> EglDriver | None:
    """The cached llvmpipe. With `fetch`, never None."""
    cached = store.ensure(LLVMPIPE) if fetch else store.find(LLVMPIPE)
    return EglDriver(cached.path.parents[1] / LLVMPIPE.binaries[1], cached.path) if cached else None
