"""Times operators beside PyTorch's, and prints the table."""

import argparse
import re
import statistics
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
    check: Callable[[np.ndarray], None] | None = None  # by default, the last rows to a few ULP


def check_last_rows(case: Case, result: np.ndarray, device: gcrun.Device) -> None:
    tails = [array[-CHECKED_ROWS:] if array.ndim == 2 else array for array in case.arrays]
    expected = case.ours(
        reference, *(gcrun.tensor(tail, qinfo=case.qinfo, device=device) for tail in tails)
    )
    corner = result[-expected.shape[0] :, -expected.shape[1] :]
    validate(corner, expected, ULPTolerance(8 if result.dtype.kind == "f" else 0))


def time_gcrun(case: Case, device: gcrun.Device) -> tuple[float, int]:
    """Seconds for a run, and the bytes that it moves. The result is checked first."""

    def run(*operands: Any) -> gcrun.GCTensor:
        return case.ours(ops, *operands)

    function = gcrun.fuse(run) if case.fused else run
    tensors = [gcrun.tensor(array, qinfo=case.qinfo, device=device) for array in case.arrays]
    result = function(*tensors).numpy()
    if case.check:
        case.check(result)
    else:
        check_last_rows(case, result, device)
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


def main(description: str, cases: Callable[[int], Iterator[Case]]) -> int:
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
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
