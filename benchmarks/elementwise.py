"""Elementwise operators, re-layouts and fusion beside PyTorch, in one run.

    python benchmarks/elementwise.py [DEVICE] [MEGABYTES] [--targets] [--only REGEX]

Each tensor has 256 MB by default. GB/s counts the bytes that the operator must read and write.
With a GPU that PyTorch sees too, exits with 1 if a result is below its target.
"""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table

import gcrun
from gcrun import ops, reference
from gcrun.bench import measure
from gcrun.testing import ULPTolerance, validate

try:
    import torch
except ImportError:
    torch = None

COLUMNS = 8192
BLOCK_ROWS = 61  # random rows, repeated down each tensor
SECONDS = 0.15
CHECKED_ROWS = 8


class Case(NamedTuple):
    name: str
    arrays: list[np.ndarray]
    ours: Callable[..., Any]  # takes `ops` or `reference`, then the operands
    theirs: Callable[..., Any] | None
    target: float | None = None  # our speed over PyTorch's
    fused: bool = False
    qinfo: gcrun.QuantizationInfo | None = None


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


def time_gcrun(case: Case, device: gcrun.Device) -> tuple[float, int]:
    """Seconds for a run, and the bytes that it moves. The result is checked first."""

    def run(*operands: Any) -> gcrun.GCTensor:
        return case.ours(ops, *operands)

    function = gcrun.fuse(run) if case.fused else run
    tensors = [gcrun.tensor(array, qinfo=case.qinfo, device=device) for array in case.arrays]
    result = function(*tensors).numpy()
    tails = [array[-CHECKED_ROWS:] if array.ndim == 2 else array for array in case.arrays]
    expected = case.ours(
        reference, *(gcrun.tensor(tail, qinfo=case.qinfo, device=device) for tail in tails)
    )
    corner = result[-expected.shape[0] :, -expected.shape[1] :]
    validate(corner, expected, ULPTolerance(8 if result.dtype.kind == "f" else 0))
    seconds = measure(lambda: function(*tensors), device=device, seconds=SECONDS).median
    return seconds, result.nbytes + sum(array.nbytes for array in case.arrays)


def time_torch(case: Case) -> float | None:
    if case.theirs is None or torch is None or not torch.cuda.is_available():
        return None
    tensors = [torch.from_numpy(np.ascontiguousarray(array)).cuda() for array in case.arrays]
    samples, repeats, end = [], 100, time.perf_counter() + 2 * SECONDS
    while len(samples) < 4 or time.perf_counter() < end:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(repeats):
            case.theirs(*tensors)
        stop.record()
        stop.synchronize()
        samples.append(start.elapsed_time(stop) / 1e3 / repeats)
    return statistics.median(samples[len(samples) // 2 :])  # the first half is the warm-up


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("device", nargs="?")
    parser.add_argument("megabytes", nargs="?", type=int, default=256)
    parser.add_argument("--targets", action="store_true", help="only the rows that have a target")
    parser.add_argument("--only", default="", metavar="REGEX", help="only the rows named so")
    options = parser.parse_args()
    device, megabytes = gcrun.device(options.device), options.megabytes
    table = Table("operator", "gcrun GB/s", "PyTorch GB/s", "ratio", "target", box=None)
    missed = []
    for case in cases(megabytes):
        if not re.search(options.only, case.name) or (options.targets and not case.target):
            continue
        ours, moved = time_gcrun(case, device)
        theirs = time_torch(case) if device.info.is_gpu else None
        beside = [f"{moved / theirs / 1e9:.0f}", f"{theirs / ours:.2f}"] if theirs else ["", ""]
        table.add_row(case.name, f"{moved / ours / 1e9:.1f}", *beside, str(case.target or ""))
        if theirs and case.target and theirs / ours < case.target:
            missed.append(case.name)
    print(f"{device.info}, {megabytes} MB tensors")
    Console().print(table)
    if missed:
        print("below target:", "; ".join(missed))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
