"""gcrun's GEMM beside cuBLAS, ggml-vulkan, a naive shader and NumPy, whichever are present.

    python benchmarks/gemm.py [--json FILE] [--plot FILE.png]
    python benchmarks/gemm.py --load FILE --plot FILE.png       report on an earlier run

It runs on $GCRUN_DEVICE, else the best device. cuBLAS comes through PyTorch. For ggml, set
GGML_LIBRARIES to the folder that holds libggml-base and libggml-vulkan.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gemm_libraries import GGML_TRUE_F32, LIBRARIES

import gcrun
from gcrun.testing import load_dataset

Row = dict[str, Any]
NETWORKS = ("GoogLeNetInceptionV1GEMM", "AlexNetGEMM")
LARGEST_ERROR = {"f32": 1e-5, "f16": 1e-3}  # of the norm; a result beyond it gets no time


class Case(NamedTuple):
    group: str
    dtype: str
    shape: tuple[int, int, int]
    copies: int = 1  # of B, used in turn so that none stays in the cache


def cases(on_gpu: bool) -> list[Case]:
    if not on_gpu:
        return [Case("512^3", dtype, (512,) * 3) for dtype in ("f32", "f16")]
    layers = sorted({(r.m, r.n, r.k) for name in NETWORKS for r in load_dataset(name)})
    return [
        Case("4096^3", "f32", (4096,) * 3),
        Case("8192^3", "f16", (8192,) * 3),
        Case("4096^3", "f16", (4096,) * 3),
        Case("4095x4097x4093", "f16", (4095, 4097, 4093)),
        *(Case("1x4096x9216", dtype, (1, 4096, 9216), 6) for dtype in ("f32", "f16")),
        *(Case("networks", dtype, shape) for dtype in ("f32", "f16") for shape in layers),
    ]


def takes(library: str, case: Case) -> bool:
    if library in ("gcrun split", "naive shader", "NumPy"):
        return case.dtype == "f32" and case.group.endswith("^3")
    return True


def median_seconds(run: Callable[[], None], warm_up: float, at_least: float) -> float:
    start = time.perf_counter()
    run()
    while time.perf_counter() - start < warm_up:
        run()
    samples: list[float] = []
    while len(samples) < 3 or sum(samples) < at_least:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def prepare(library: str, case: Case, on_gpu: bool) -> tuple[Callable[[], None], int, float]:
    """The function to time, its number of products, and the relative error on some rows."""
    (m, n, k), random = case.shape, np.random.default_rng(case.shape)
    dtype = gcrun.DataType(case.dtype).dtype
    a, b = ((random.random(s, np.float32) * 2 - 1).astype(dtype) for s in ((m, k), (k, n)))
    slow = not on_gpu or library in ("naive shader", "NumPy")
    rounds = 1 if slow else int(np.clip(2e12 / (m * n * k), 1, 400 // case.copies))
    run, read = LIBRARIES[library](a, [b] * case.copies, rounds)
    run()
    rows = np.linspace(0, m - 1, 16, dtype=int)
    exact = a[rows].astype(float) @ b.astype(float)
    error = np.linalg.norm(read()[rows] - exact) / np.linalg.norm(exact)
    return run, rounds * case.copies, float(error)


def measure(library: str, wanted: list[Case], on_gpu: bool) -> list[Row]:
    """All are built first and then timed without a pause, so that the clocks stay up."""
    if wanted[0].dtype == "f32":
        os.environ.update(dict.fromkeys(GGML_TRUE_F32, "1"))
    ready = [prepare(library, case, on_gpu) for case in wanted]
    rows = []
    for case, (run, products, error) in zip(wanted, ready, strict=True):
        seconds = 0.02 if case.group == "networks" else 0.4
        each = median_seconds(run, seconds, seconds) / products
        right = error < LARGEST_ERROR[case.dtype]
        rows.append({"library": library, **case._asdict(), "error": error, "seconds": each})
        if not right:
            raise SystemExit(f"{library} is wrong on {case}: its relative error is {error:.1e}")
    return rows


def run_all() -> dict[str, Any]:
    info = gcrun.device().info
    absent = {
        "cuBLAS": info.vendor != "nvidia" or not importlib.util.find_spec("torch"),
        "ggml-vulkan": not os.environ.get("GGML_LIBRARIES"),
        "gcrun split": not info.is_gpu,
        "naive shader": info.backend != "vulkan",
    }
    rows: list[Row] = []
    # A process each, since ggml reads its settings once.
    for library in (name for name in LIBRARIES if not absent.get(name)):
        for dtype in ("f32", "f16"):
            if wanted := [c for c in cases(info.is_gpu) if c.dtype == dtype and takes(library, c)]:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
                    rows += worker.submit(measure, library, wanted, info.is_gpu).result()
    bandwidth = gcrun.bench.ceilings(gcrun.device()).bandwidth
    return {"version": 1, "device": str(info), "copy_bytes_per_second": bandwidth, "rows": rows}


def summary(rows: list[Row]) -> dict[tuple[str, str], dict[str, float]]:
    """For each type and group, each library's geometric mean time."""
    times: dict[tuple[str, str], dict[str, list[float]]] = {}
    for row in rows:
        group = times.setdefault((row["dtype"].upper(), row["group"]), {})
        group.setdefault(row["library"], []).append(row["seconds"])
    return {
        key: {library: statistics.geometric_mean(values) for library, values in group.items()}
        for key, group in times.items()
    }


def report(results: dict[str, Any]) -> None:
    copy = results["copy_bytes_per_second"]
    print(f"{results['device']}; a copy moves {copy / 1e9:.0f} GB/s")
    print(f"{'work':20}{'library':14}{'us':>10}{'GFLOP/s':>10}{'error':>9}{'gcrun is':>10}")
    for (dtype, group), times in summary(results["rows"]).items():
        for library, seconds in times.items():
            key = (dtype.lower(), group, library)
            rows = [r for r in results["rows"] if (r["dtype"], r["group"], r["library"]) == key]
            work = statistics.geometric_mean(2 * float(np.prod(r["shape"])) for r in rows)
            line = (
                f"{dtype + ' ' + group:20}{library:14}{seconds * 1e6:10.1f}"
                f"{work / seconds / 1e9:10.1f}{max(r['error'] for r in rows):9.1e}"
                f"{seconds / times['gcrun']:9.2f}x"
            )
            if rows[0]["copies"] > 1:
                weights = work / 2 * gcrun.DataType(key[0]).dtype.itemsize
                line += f"  {weights / seconds / copy:.2f} of a copy"
            print(line)


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    groups = summary(results["rows"])
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    shown = [
        name for name in ("gcrun", "ggml-vulkan", "cuBLAS") if name in next(iter(groups.values()))
    ]
    for place, library in enumerate(shown):
        speeds = [times[shown[-1]] / times[library] for times in groups.values()]
        bars = axes.barh(np.arange(len(groups)) + place * 0.28, speeds, 0.26, label=library)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.set_yticks(np.arange(len(groups)) + 0.28, [" ".join(key) for key in groups])
    axes.set(xlabel=f"speed as a share of {shown[-1]} (more is faster)", title=results["device"])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--json", "--load", "--plot"):
        parser.add_argument(option, type=Path)
    arguments = parser.parse_args()
    results = json.loads(arguments.load.read_text()) if arguments.load else run_all()
    if arguments.json:
        arguments.json.write_text(json.dumps(results))
    report(results)
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
