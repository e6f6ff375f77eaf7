"""Saving a failed comparison for a closer look: its arrays as .npz, its errors as a PNG."""

from __future__ import annotations

import io
import os
import re
import traceback
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gcrun.core import pictures
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.core.files import write_atomically
from gcrun.core.sizes import ceil_div
from gcrun.testing.validation.report import Report, ValidationError

_OURS = re.compile(r"gcrun\.testing\.validat")
_LARGEST_SIDE, _SMALLEST_SIDE = 1024, 256
_GAP = 8
_MATCH, _NOT_FINITE = (24, 28, 48), (255, 0, 255)
_SMALL_ERROR, _LARGE_ERROR = np.array((255, 235, 80)), np.array((230, 30, 30))


def save_report(
    report: Report, path: str | os.PathLike[str], inputs: Mapping[str, object]
) -> tuple[Path, Path]:
    stem = os.fspath(path).removesuffix(".npz").removesuffix(".png")
    files = Path(f"{stem}.npz"), Path(f"{stem}.png")
    arrays = {
        "target": report.internal.target,
        "reference": report.internal.reference,
        "mismatches": report.mismatches,
    }
    for name, value in inputs.items():
        arrays[f"input_{name}" if name in arrays else name] = np.asarray(value)
    try:
        write_atomically(files[0], npz_bytes(arrays))
        drawn = side_by_side(report) if _is_picture(report) else _heat_map(report)
        write_atomically(files[1], pictures.encoded(drawn, files[1].name))
    except (OSError, ValueError) as error:
        raise GCError(f"cannot save {files[0]}: {error}") from error
    return files


def save_and_describe(
    report: Report, path: str | os.PathLike[str], inputs: Mapping[str, object] | None
) -> str:
    """Save, and say where or why not: trouble with the files must not hide the failure itself."""
    try:
        return "saved: " + " and ".join(map(str, save_report(report, path, inputs or {})))
    except GCError as error:
        return str(error)


def save_failure(error: BaseException, folder: Path, test: str) -> list[str]:
    """Save the comparison behind a test's error, if there is one, and say so.

    Unless `validate` was given inputs, they are the arrays among its caller's variables.
    """
    if not isinstance(error, ValidationError) or error.report is None:
        return []
    inputs = error.report.internal.inputs
    if inputs is None:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        callers = [f for f in frames if not _OURS.match(str(f.f_globals.get("__name__")))]
        variables = callers[-1].f_locals if callers else {}
        inputs = {name: value for name, value in variables.items() if _is_data(value)}
    readable = re.sub(r"[^\w.=-]+", "_", test, flags=re.ASCII).strip("_.")[-150:]
    name = f"{readable}-{zlib.crc32(test.encode()):08x}"
    return [save_and_describe(error.report, folder / name, inputs)]


def _is_data(value: object) -> bool:
    from gcrun.runtime.tensor import GCTensor

    if isinstance(value, GCTensor):
        return not value.info.is_resizable
    return isinstance(value, np.ndarray) and not value.dtype.hasobject


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    """As `np.savez`, which cannot take arrays named like its own parameters."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return data.getvalue()


def _heat_map(report: Report) -> Array:
    """RGB pixels, each showing the worst error of the elements under it.

    Planes are stacked from top to bottom, and a vector is folded into rows.
    """
    shape = report.mismatches.shape
    columns = max(1, shape[-1] if len(shape) > 1 else min(shape[0], _SMALLEST_SIDE))
    rows = max(1, ceil_div(report.mismatches.size, columns))
    height, width = min(rows, _LARGEST_SIDE), min(columns, _LARGEST_SIDE)
    worst = np.full((height, width), -1.0)
    for index in report.internal.failed_blocks():
        errors = report.internal.errors(index).reshape(-1).astype(np.float64)
        first = np.ravel_multi_index(tuple(part.start for part in index), shape)
        row, column = np.divmod(first + np.arange(errors.size), columns)
        np.maximum.at(worst, (row * height // rows, column * width // columns), errors)

    pixels = np.full((height, width, 3), _MATCH, np.uint8)
    pixels[np.isinf(worst)] = _NOT_FINITE
    measured = (worst >= 0) & np.isfinite(worst)
    if measured.any():
        level = np.log(np.maximum(worst[measured], np.finfo(float).tiny))
        heat = 1 - (level.max() - level) / (np.ptp(level) or 1)
        pixels[measured] = _SMALL_ERROR + heat[:, None] * (_LARGE_ERROR - _SMALL_ERROR)
    zoom = max(1, _SMALLEST_SIDE // max(height, width))
    return pixels.repeat(zoom, axis=0).repeat(zoom, axis=1)


def side_by_side(report: Report) -> Array:
    """For pictures: the result, the reference, and the pixels that mismatch."""
    got, expected = report.internal.target, report.internal.reference
    wrong = np.atleast_3d(report.mismatches).any(axis=2, keepdims=True)
    is_scaled = got.dtype.kind != "f" and expected.dtype != got.dtype
    shown = np.clip(expected, 0, np.iinfo(got.dtype).max) if is_scaled else expected
    panels = [pictures.as_rgb(each.astype(got.dtype)) for each in (got, shown)]
    panels.append(np.where(wrong, _LARGE_ERROR, _MATCH).astype(np.uint8))
    zoom = max(1, _SMALLEST_SIDE // max(wrong.shape))
    left, middle, right = (each.repeat(zoom, axis=0).repeat(zoom, axis=1) for each in panels)
    gap = np.full((len(left), _GAP, 3), 255, np.uint8)
    return np.hstack([left, gap, middle, gap, right])


def _is_picture(report: Report) -> bool:
    """An image's pixels, or an array that can hardly be anything else."""
    got = report.internal.target
    is_coloured = got.ndim == 3 and got.shape[2] in (3, 4) and min(got.shape[:2]) > 4
    return pictures.is_drawable(got) and (report.internal.is_image or is_coloured)
