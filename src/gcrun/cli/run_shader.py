"""`gcrun run` on a shader: one launch, with its outputs shown, saved and compared."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gcrun.cli import array_files
from gcrun.cli.launching import is_output, parse_arguments, parse_groups, split_named
from gcrun.cli.run_result import Result, Watch
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, did_you_mean
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import Kernel
from gcrun.testing.arrays import named_leaves
from gcrun.testing.tolerances import Tolerance
from gcrun.testing.validator import compare


class Launch(NamedTuple):
    shader: Path
    words: list[str]
    defines: dict[str, str]
    include_dirs: list[Path]
    groups: str | None
    invocations: str | None


class Wanted(NamedTuple):
    files: list[str]
    expected: list[str]
    tolerance: Tolerance


def run(launch: Launch, wanted: Wanted, device: Device, watch: Watch) -> Result:
    result = Result(str(launch.shader))
    try:
        with watch() as result.checks:
            kernel = Kernel(
                launch.shader,
                defines=launch.defines,
                include_dirs=launch.include_dirs,
                device=device,
            )
            arguments = parse_arguments(kernel, launch.words)
            kernel._variant(arguments).fillers(tuple(arguments))  # names what is missing
            outputs = {name: value for name, value in arguments.items() if is_output(kernel, name)}
            files = [_destination(word, outputs) for word in wanted.files]
            pairs = _pairs(outputs, parse_arguments(kernel, wanted.expected))
            kernel[parse_groups(kernel, arguments, launch.groups, launch.invocations)](**arguments)
    except AssertionError as error:
        result.verdict, result.message = "fail", str(error)
        return result.conclude()
    for name, array in named_leaves(outputs):
        shown = np.array2string(array, threshold=64, prefix="  ", max_line_width=100)
        print(f"{name}: {array.dtype} {array.shape}\n  {shown}")
    for path, content in files:
        array_files.save(path, content)
        print(f"wrote {path}")
    for name, actual, expected in pairs:
        report = compare(actual, expected, wanted.tolerance)
        if not report.passed:
            result.verdict = "fail"
            result.message = f"{result.message}\n{name}: {report}".strip()
    return result.conclude()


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
    if (
        len(values) != 1
        or not isinstance(values[0], np.ndarray)
        or not text.lower().endswith(".npy")
    ):
        raise GCError(
            f"cannot save to {word!r}: give NAME=FILE.npy for an array, or FILE.npz for several"
        )
    return Path(text), values[0]


def _pairs(
    outputs: Mapping[str, Any], expected: Mapping[str, Any]
) -> list[tuple[str, Array, Array]]:
    actual = dict(named_leaves(outputs))
    pairs = []
    for name, array in named_leaves(expected):
        if name not in actual:
            raise _no_output(name, actual)
        target = actual[name]
        if array.shape != target.shape and (
            array.size != target.size or min(array.ndim, target.ndim) > 1
        ):
            raise GCError(f"{name} has the shape {target.shape}, but {array.shape} is expected")
        pairs.append((name, target, array.reshape(target.shape)))
    return pairs
