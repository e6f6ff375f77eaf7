"""Sums, softmax and norms beside PyTorch, in one run.

    python benchmarks/reductions.py [DEVICE] [MEGABYTES] [--targets] [--only REGEX]

Each input has 256 MB by default. GB/s counts it and the result once, however often they are read.
With a GPU that PyTorch sees too, exits with 1 if a result is below its target.
"""

import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from beside_torch import Case, main, torch

from gcrun import reference
from gcrun.testing import validate
from gcrun.testing.validation.reduction_bounds import operator_tolerance

TARGET = 0.9
LONG_ROWS = (4096, 8192, 32768, 131072)
OTHER_ROWS = (128, 768, 50257, 2**22)
PERIOD = 1_000_003  # random values, repeated through each tensor
CHECKED_LINES = 4
THEIRS = {
    "sum": lambda x, axis: x.sum(axis),
    "max": lambda x, axis: x.amax(axis),
    "argmax": lambda x, axis: x.argmax(axis),
    "softmax": lambda x, axis: x.softmax(axis),
    "layer_norm": lambda x, *others: torch.nn.functional.layer_norm(x, x.shape[-1:], *others),
    "rms_norm": lambda x, weight: torch.nn.functional.rms_norm(x, x.shape[-1:], weight, 1e-6),
}


def case(op: str, label: str, arrays: list[np.ndarray], target: Any = None, **options: Any) -> Case:
    def check(result: np.ndarray) -> None:
        x, last = arrays[0], slice(-CHECKED_LINES, None)
        if options.get("axis", -1) == 0:
            x, result = x[:, last], result[..., last]
        elif result.ndim:
            x, result = x[last], result[last]
        expected = getattr(reference, op)(x, *arrays[1:], **options)
        validate(result, expected, operator_tolerance(op, x, *arrays[1:], **options))

    def ours(module: Any, *operands: Any) -> Any:
        return getattr(module, op)(*operands, **options)

    theirs = functools.partial(THEIRS[op], **options)
    return Case(f"{op}, {label}", arrays, ours, theirs, target, check=check)


def cases(megabytes: int) -> Iterator[Case]:
    noise = np.random.default_rng(0).normal(size=PERIOD)
    for kind, dtype in (("F32", np.float32), ("F16", np.float16)):
        values = np.resize(noise.astype(dtype), (megabytes << 20) // np.dtype(dtype).itemsize)
        for length in (n for n in (*LONG_ROWS, *OTHER_ROWS) if 2 * n <= values.size):
            x = values[: values.size // length * length].reshape(-1, length)
            label, target = f"rows of {length}, {kind}", TARGET if length in LONG_ROWS else None
            yield case("sum", label, [x], target, axis=-1)
            yield case("softmax", label, [x], target, axis=-1)
            yield case("layer_norm", label, [x, x[0], x[1]], target)
            if length == LONG_ROWS[0]:
                yield case("rms_norm", label, [x, x[0]])
                yield case("max", label, [x], axis=-1)
                yield case("argmax", label, [x], axis=-1)
            if length in (LONG_ROWS[0], OTHER_ROWS[0]):
                for op in ("sum", "softmax"):
                    yield case(op, f"{length} columns, {kind}", [x], axis=0)
        yield case("sum", f"all, {kind}", [values], axis=None)


if __name__ == "__main__":
    sys.exit(main(__doc__, cases))
