"""Elementwise operators, re-layouts and fusion beside PyTorch, in one run.

    python benchmarks/elementwise.py [DEVICE] [MEGABYTES] [--targets] [--only REGEX]

Each tensor has 256 MB by default. GB/s counts the bytes that the operator must read and write.
With a GPU that PyTorch sees too, exits with 1 if a result is below its target.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from beside_torch import Case, main, torch

import gcrun

COLUMNS = 8192
BLOCK_ROWS = 61  # random rows, repeated down each tensor


def add(module: Any, a: Any, b: Any) -> Any:
    return module.add(a, b)


def gate(module: Any, a: Any, b: Any, c: Any) -> Any:
    return module.activation(module.mul(module.add(a, b), c), "tanh")


def torch_gate(a: Any, b: Any, c: Any) -> Any:
    return torch.tanh((a + b) * c)


def cases(megabytes: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for label, dtype in (("F32", np.float32), ("F16", np.float16), ("U8", np.uint8)):
        rows = (megabytes << 20) // np.dtype(dtype).itemsize // COLUMNS
        low, high = (0, 256) if dtype is np.uint8 else (-2, 2)
        blocks = rng.uniform(low, high, (3, BLOCK_ROWS, COLUMNS))
        repeated = np.arange(rows) % BLOCK_ROWS
        a, b, c = (block.astype(dtype)[repeated] for block in blocks)
        for name, arrays, target in (
            ("add", [a, b], 0.95),
            ("add a row", [a, b[0]], 0.95),
            ("add a row of odd length", [a[:, 1:], b[0, 1:]], None),
            ("add a column", [a, b[:, :1]], None),
        ):
            yield Case(f"{name}, {label}", arrays, add, lambda x, y: x + y, target)
        yield Case(
            f"transpose, {label}", [a], lambda m, x: m.transpose(x), lambda x: x.T.contiguous()
        )
        yield Case(f"interleave4x4, {label}", [a], lambda m, x: m.interleave4x4(x), None)
        if dtype is np.uint8:
            yield Case("add, QASYMM8", [a, b], add, None, qinfo=gcrun.QuantizationInfo(0.1, 128))
            continue
        yield Case(f"div, {label}", [a, b], lambda m, x, y: m.div(x, y), lambda x, y: x / y)
        sizes = abs(blocks[0]).astype(dtype)[repeated]
        yield Case(f"pow, {label}", [sizes, b], lambda m, x, y: m.pow(x, y), lambda x, y: x**y, 0.9)
        for ours, theirs in (("relu", "relu"), ("logistic", "sigmoid"), ("gelu", "gelu")):
            yield Case(
                f"{ours}, {label}",
                [a],
                lambda m, x, name=ours: m.activation(x, name),
                lambda x, name=theirs: getattr(torch.nn.functional, name)(x),
                0.9,
            )
        target = 1.8 if dtype is np.float32 else None
        yield Case(f"tanh((a + b) * c), {label}", [a, b, c], gate, torch_gate, target, fused=True)


if __name__ == "__main__":
    sys.exit(main(__doc__, cases))
