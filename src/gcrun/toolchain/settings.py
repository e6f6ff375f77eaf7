"""The environment variables that say where tools are kept and whether they may be fetched."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import platformdirs

from gcrun.core.arguments import env_flag


def cache_dir() -> Path:
    """$GCRUN_CACHE_DIR, else the user's cache folder. It may be missing or unwritable."""
    chosen = os.environ.get("GCRUN_CACHE_DIR")
    if chosen:
        return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 (Path's would raise)
    return platformdirs.user_cache_path("gcrun")


def offline() -> bool:
    """Whether $GCRUN_OFFLINE forbids downloads."""
    return env_flag("GCRUN_OFFLINE")


def channel() -> str:
    """conda-forge, or the mirror of it that $GCRUN_CONDA_CHANNEL names."""
    return os.environ.get("GCRUN_CONDA_CHANNEL", "").strip() or "conda-forge"


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables for a while: the loaders of Vulkan and EGL take settings in no other way."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
