"""`gcrun run` on a shader: one launch, with its outputs shown, saved and compared."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gcrun.bench.workloads.expressions import scalars
from gcrun.bench.workloads.grids import launch_size, workgroups
from gcrun.cli import array_files
from gcrun.cli.launching import ShaderOptions
from gcrun.cli.run_result import CheckFactory, FileResult
from gcrun.cli.values import is_output, parse_arguments, split_named, type_of
from gcrun.core import pictures
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, GCWarning, did_you_mean
from gcrun.core.files import write_file
from gcrun.runtime.arguments.flat_names import gather
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import Kernel
from gcrun.spirv.handles import Handle
from gcrun.testing.validation.arrays import named_leaves
from gcrun.testing.validation.artifacts import side_by_side
from gcrun.testing.validation.report import Report
from gcrun.testing.validation.validator import compare


def run(
    words: list[str], own: ShaderOptions, saves: list[str], device: Device, checking: CheckFactory
) -> FileResult:
    shader, tolerance = Path(words[0]), own.tolerance()
    result = FileResult(str(shader))
    try:
        with checking() as result.checks:
            folders = own.include or []
            kernel = Kernel(
                shader,
                defines=own.defines,
                include_dirs=folders,
                entry_point=own.entry_point,
                device=device,
            )
            arguments = gather(flat := parse_arguments(kernel, words[1:]))
            # This names what is missing.
            kernel.internal.variant(arguments).marshallers(tuple(arguments))
            outputs = {name: value for name, value in flat.items() if is_output(kernel, name)}
            files = [_destination(word, outputs) for word in saves]
            pairs = [pair for word in own.expect or () for pair in _pairs(kernel, outputs, word)]
            task = launch_size(**own.grid())({}, scalars(own.defines | arguments))
            kernel[workgroups(kernel, task, arguments)](**arguments)
    except AssertionError as error:
        result.verdict, result.message = "fail", str(error)
        return result.conclude()
    for name, array in named_leaves(outputs):
        shown = np.array2string(array, threshold=64, prefix="  ", max_line_width=100)
        print(f"{name}: {array.dtype} {array.shape}\n  {shown}")
    for path, content in files:
        array_files.save(path, content)
        print(f"wrote {path}")
    failures = []
    for name, actual, expected, is_file in pairs:
        if is_file:
            actual = pictures.as_levels(actual, expected.dtype)
        try:
            report = compare(actual, expected, tolerance)
        except GCError as error:
            raise GCError(f"{name}: {error}") from None
        result.comparisons.append((name, report))
        if not report.passed:
            result.verdict = "fail"
            failures.append(f"{name}: {report}")
            if name in outputs and _is_picture(kernel, name, actual):
                failures.append(_save_mismatch(shader, name, report))
        elif doubt := report.internal.doubt():
            warnings.warn(f"{name}: {doubt}", GCWarning, stacklevel=1)
    result.message = "\n".join(failures)
    return result.conclude()


def _is_picture(kernel: Kernel, name: str, values: Array) -> bool:
    kind = type_of(kernel, name)
    return isinstance(kind, Handle) and kind.dim == "2d" and pictures.is_drawable(values)


def _save_mismatch(shader: Path, name: str, report: Report) -> str:
    path = Path(f"{shader.stem}.{name}.mismatch.png")
    try:
        write_file(path, pictures.encoded(side_by_side(report), path.name))
    except GCError as error:  # it must not hide the failure itself
        return str(error)
    return f"wrote {path}: the result, the expected picture, and where they differ"


def _no_output(name: str, outputs: Mapping[str, Any]) -> GCError:
    known = ", ".join(outputs) or "nothing"
    return GCError(
        f"{name!r} is not an output; the shader writes {known}." + did_you_mean(name, outputs)
    )


def _destination(word: str, outputs: Mapping[str, Any]) -> tuple[Path, Array | dict[str, Array]]:
    name, text = split_named(word)
    if name is not None and name not in outputs:
        raise _no_output(name, outputs)
    chosen = outputs if name is None else {name: outputs[name]}
    if text.lower().endswith(".npz"):
        if name is not None and isinstance(outputs[name], Mapping):
            chosen = outputs[name]
        whole = {key: value for key, value in chosen.items() if isinstance(value, np.ndarray)}
        rest = {key: value for key, value in chosen.items() if key not in whole}
        return Path(text), whole | dict(named_leaves(rest))
    values = list(chosen.values())
    is_array = len(values) == 1 and isinstance(values[0], np.ndarray)
    if is_array and pictures.is_picture_name(text):
        _check_drawable(values[0], word)
    elif not is_array or not text.lower().endswith(".npy"):
        raise GCError(
            f"cannot save to {word!r}: give NAME=FILE.npy for an array, NAME=FILE.png or .jpg for "
            "a picture, or FILE.npz for several"
        )
    return Path(text), values[0]


def _check_drawable(values: Array, word: str) -> None:
    if not pictures.is_drawable(values):
        raise GCError(
            f"{word}: a picture is (height, width) with up to 4 channels of floats, uint8 or "
            f"uint16, not {values.dtype} {values.shape}; use a .npy file"
        )


class _Pair(NamedTuple):
    name: str
    actual: Array  # a view of the output
    expected: Array
    is_picture_file: bool  # then the output is compared as it would be saved


def _pairs(kernel: Kernel, outputs: Mapping[str, Any], word: str) -> list[_Pair]:
    """What one --expect compares."""
    actual = dict(named_leaves(outputs))
    pairs, (given, text) = [], split_named(word)
    is_file = given in actual and pictures.is_picture_name(text)
    if given and is_file:
        _check_drawable(actual[given], word)
        levels = pictures.load(Path(text), np.atleast_3d(actual[given]).shape[2])
        expected = {given: levels if actual[given].ndim == 3 else levels[..., 0]}
    else:
        expected = parse_arguments(kernel, [word])
    for name, array in named_leaves(expected):
        if name not in actual:
            raise _no_output(name, actual)
        target = actual[name]
        if array.size == target.size and min(array.ndim, target.ndim) <= 1:
            shape = max(target.shape, array.shape, key=len)  # rows make for a better report
            target, array = target.reshape(shape), array.reshape(shape)
        transposed = target.ndim > 1 and array.shape == target.mT.shape  # `compare` looks into it
        if array.shape != target.shape and not transposed:
            raise GCError(f"{name} has the shape {target.shape}, but {array.shape} is expected")
        pairs.append(_Pair(name, target, array, is_file))
    if not any(pair.expected.size for pair in pairs):
        raise GCError(f"--expect {word} holds no values, so nothing would be compared")
    return pairs
