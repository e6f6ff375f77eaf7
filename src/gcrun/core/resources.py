"""Where the shaders and datasets that ship with gcrun are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def _shipped(name: str) -> Path:
    """A wheel has the folder inside the package; a checkout has it at the top."""
    installed = _PACKAGE / name
    return installed if installed.is_dir() else _PACKAGE.parents[1] / name


SHADERS = _shipped("shaders")
DATASETS = _shipped("datasets")
