"""Reading and writing .npy and .npz files, and writing pictures. Pickles are never loaded."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gcrun.core import pictures
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.core.files import write_file
from gcrun.testing.validation.artifacts import npz_bytes

_NPY, _ZIP = b"\x93NUMPY", b"PK"


def load(path: Path) -> Array | dict[str, Array]:
    """The array of a .npy file, or those of a .npz file by name."""
    try:
        with path.open("rb") as file:
            if not file.peek(len(_NPY)).startswith((_NPY, _ZIP)):
                raise GCError(f"{path} is not a .npy or .npz file; write it with numpy.save")
            source = file if file.seekable() else io.BytesIO(file.read())
            loaded = np.load(source, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                if source.read(1):
                    raise GCError(f"{path} goes on after its array; save several with numpy.savez")
                return loaded
            arrays = dict(loaded)
            if len(arrays) < len(loaded.files):
                raise GCError(f"{path} holds two arrays of the same name")
    except GCError:
        raise
    except Exception as error:  # damage surfaces as errors of zipfile, zlib, tokenize and more
        if isinstance(error, OSError) and error.filename:
            raise GCError(f"cannot read {path}: {error.strerror}") from error
        if "allow_pickle" in str(error):
            raise GCError(
                f"{path} holds pickled objects, which are never loaded; save numbers"
            ) from None
        raise GCError(f"{path} is damaged or cut short: {error}") from error
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise GCError(f"{path} is damaged: {name!r} is not an array")
    return arrays


def save(path: Path, content: Array | Mapping[str, Array]) -> None:
    """Write one array as .npy or a picture, or several as .npz. A failure keeps an older file."""
    if isinstance(content, np.ndarray) and pictures.is_picture_name(path.name):
        write_file(path, pictures.encoded(content, str(path)))
    elif isinstance(content, np.ndarray):
        np.save(data := io.BytesIO(), content, allow_pickle=False)
        write_file(path, data.getvalue())
    else:
        write_file(path, npz_bytes(content))
