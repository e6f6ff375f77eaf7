"""The environment variables that say where tools are kept and whether they may be fetched."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    """$GCRUN_CACHE_DIR, else the user's cache folder. It may be missing or unwritable."""
    chosen = os.environ.get("GCRUN_CACHE_DIR")
    if chosen:
        return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 (Path's would raise)
    return platformdirs.user_cache_path("gcrun")


def offline() -> bool:
    """Whether $GCRUN_OFFLINE forbids downloads."""
    value = os.environ.get("GCRUN_OFFLINE", "").strip().lower()
    return value not in ("", "0", "false", "no", "off")


def channel() -> str:
    """conda-forge, or the mirror of it that $GCRUN_CONDA_CHANNEL names."""
    return os.environ.get("GCRUN_CONDA_CHANNEL", "").strip() or "conda-forge"
