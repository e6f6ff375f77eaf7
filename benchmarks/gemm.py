"""gcrun's GEMM beside cuBLAS, ggml-vulkan, a naive shader and NumPy, whichever are present.

    python benchmarks/gemm.py [--json FILE] [--plot FILE.png] [--shapes] [--only LIBRARY]...
    python benchmarks/gemm.py --load FILE --plot FILE.png       report on an earlier run

It runs on $GCRUN_DEVICE, else the best device. cuBLAS comes through PyTorch. For ggml, set
GGML_LIBRARIES to the folder that holds libggml-base and libggml-vulkan.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gemm_libraries import GGML_TRUE_F32, LIBRARIES
from gemm_shapes import FAMILIES, Shape
from turns import Turns, in_processes

import gcrun

Row = dict[str, Any]
LARGEST_ERROR = {"f32": 1e-5, "f16": 1e-3}  # of the norm; a result beyond it ends the run
# Families that are also reported together.
TOGETHER = {
    "all but decode and attention": ("prefill", "encoder", "resnet50", "square"),
    "prefill and square": ("prefill", "square"),
    "all 36": tuple(FAMILIES),
}


class Case(NamedTuple):
    family: str
    dtype: str
    shape: Shape


def cases(library: str, dtype: str, on_gpu: bool) -> list[Case]:
    if dtype == "f16" and library in ("gcrun split", "naive shader", "NumPy"):
        return []
    if not on_gpu:
        return [Case("512^3", dtype, (1, 512, 512, 512))]
    names = TOGETHER["prefill and square"] if library == "gcrun split" else FAMILIES
    found = [Case(name, dtype, shape) for name in names for shape in FAMILIES[name]]
    side = 8192 if dtype == "f16" else 4096
    return [*found, Case(f"{side}^3", dtype, (1, side, side, side))]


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


@functools.cache
def noise(dtype: str, count: int) -> np.ndarray:
    """Every operand is a part of this."""
    values = np.random.default_rng(0).uniform(-1, 1, 1_000_003)
    return np.resize(values.astype(gcrun.DataType(dtype).dtype), count)


def prepare(library: str, case: Case, on_gpu: bool) -> tuple[Callable[[], None], int, float]:
    """The function to time, its number of products, and the relative error of some results."""
    batch, m, n, k = case.shape
    values = noise(case.dtype, 8700**2 if on_gpu else 1 << 20)
    x, w = values[: batch * m * k].reshape(batch, m, k), values[-batch * n * k :]
    w = w.reshape(batch, k, n).mT if library == "gcrun [K, N]" else w.reshape(batch, n, k)
    rounds = int(np.clip(1e12 / (batch * max(m, 128) * n * k), 2, 400)) if on_gpu else 1
    run, read = LIBRARIES[library](x, w, rounds)
    run()
    batches, rows, columns = (np.linspace(0, size - 1, 32, dtype=int) for size in (batch, m, n))
    exact = x[np.ix_(batches, rows)].astype(float) @ w[np.ix_(batches, columns)].astype(float).mT
    error = np.linalg.norm(read()[np.ix_(batches, rows, columns)] - exact) / np.linalg.norm(exact)
    if not error < LARGEST_ERROR[case.dtype]:
        raise SystemExit(f"{library} is wrong on {case}: its relative error is {error:.1e}")
    return run, rounds, float(error)


def measure(turns: Turns, library: str, wanted: list[Case], on_gpu: bool) -> list[Row]:
    """All are built first and then timed without a pause, so that the clocks stay up."""
    if wanted[0].dtype == "f32":
        os.environ.update(dict.fromkeys(GGML_TRUE_F32, "1"))
    ready = [prepare(library, case, on_gpu) for case in wanted]
    rows = []
    with turns.alone():
        median_seconds(ready[0][0], 0.3, 0)
        for case, (run, products, error) in zip(wanted, ready, strict=True):
            seconds = 0.05 if case.family in FAMILIES else 0.4
            each = median_seconds(run, seconds, seconds) / products
            rows.append({"library": library, **case._asdict(), "error": error, "seconds": each})
    return rows


def run_all(only: list[str] | None) -> dict[str, Any]:
    info = gcrun.device().info
    absent = {
        "cuBLAS": info.vendor != "nvidia" or not importlib.util.find_spec("torch"),
        "ggml-vulkan": not os.environ.get("GGML_LIBRARIES"),
        "gcrun split": not info.is_gpu,
        "naive shader": info.is_gpu or info.backend != "vulkan",
        "NumPy": info.is_gpu,
    }
    # A process each, since ggml reads its settings once.
    jobs = [
        (library, wanted, info.is_gpu)
        for dtype in ("f32", "f16")
        for library in only or LIBRARIES
        if not absent.get(library) and (wanted := cases(library, dtype, info.is_gpu))
    ]
    rows = [row for found in in_processes(measure, jobs) for row in found]
    return {"version": 2, "device": str(info), "rows": rows}


def grouped(rows: list[Row], by_shape: bool = False) -> dict[str, dict[str, np.ndarray]]:
    """For each type and group of shapes, the times of each library that ran all of them."""
    times: dict[str, dict[str, list[float]]] = {}
    for row in sorted(rows, key=lambda row: row["dtype"]):
        names = [row["family"], *(n for n, parts in TOGETHER.items() if row["family"] in parts)]
        for name in ["x".join(map(str, row["shape"]))] if by_shape else names:
            group = times.setdefault(f"{row['dtype'].upper()} {name}", {})
            group.setdefault(row["library"], []).append(row["seconds"])
    return {
        name: {k: np.array(v) for k, v in group.items() if len(v) == max(map(len, group.values()))}
        for name, group in times.items()
    }


def report(results: dict[str, Any], by_shape: bool) -> None:
    print(f"{results['device']}\nGeometric means, and in brackets the worst shape")
    for name, times in grouped(results["rows"], by_shape).items():
        ours = [library for library in times if library.startswith("gcrun")]
        for library in ours or times:
            line = f"{name:34}{library:14}{statistics.geometric_mean(times[library]) * 1e6:9.1f} us"
            for other in (other for other in times if ours and other not in ours):
                speeds = times[other] / times[library]
                line += f"  {statistics.geometric_mean(speeds):.2f} ({speeds.min():.2f}) of {other}"
            print(line)


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    groups = {k: v for k, v in grouped(results["rows"]).items() if k.partition(" ")[2] in FAMILIES}
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for place, library in enumerate(("gcrun", "ggml-vulkan")):
        speeds = [statistics.geometric_mean(t["cuBLAS"] / t[library]) for t in groups.values()]
        bars = axes.barh(np.arange(len(groups)) + place * 0.4, speeds, 0.38, label=library)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color="gray", linewidth=1, label="cuBLAS")
    axes.set_yticks(np.arange(len(groups)) + 0.2, list(groups))
    axes.set(xlabel="speed as a share of cuBLAS (more is faster)", title=results["device"])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--json", "--load", "--plot"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--shapes", action="store_true", help="a line for each shape")
    parser.add_argument("--only", action="append", choices=LIBRARIES)
    arguments = parser.parse_args()
    saved = arguments.load and json.loads(arguments.load.read_text())
    results = saved or run_all(arguments.only)
    if arguments.json:
        arguments.json.write_text(json.dumps(results))
    report(results, arguments.shapes)
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
