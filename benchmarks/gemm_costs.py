"""Fits the model by which an untuned GPU picks its GEMM variant.

    python benchmarks/gemm_costs.py measure times.json [f32] [f16] [8-bit]    on the GPU; minutes
    python benchmarks/gemm_costs.py fit times.json            rewrites ops/matmul/costs.json

Run both after a change to GEMM's shaders or presets. Types not measured keep their weights.
"""

from __future__ import annotations

import dataclasses
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gcrun
from gcrun.ops.matmul import costs, presets, selection
from gcrun.ops.matmul.matrix_tilings import Packed
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import Kind, Tiling
from gcrun.testing import load_dataset

Row = dict[str, Any]
TYPES = {Kind.F32: ("f32", "f32"), Kind.F16: ("f16", "f16"), Kind.I8: ("s8", "s32")}
NOISE = np.random.default_rng(0).uniform(-2, 2, 1_000_003)
WARM_UP_SECONDS = 0.3
WORTH_KEEPING = 1.04  # a preset stays if it is this much faster somewhere than those kept so far
HOPELESS = 4  # times slower than a shape's best: such a figure does not shape the fit


def shapes() -> list[tuple[int, int, int]]:
    networks = [*load_dataset("GoogLeNetInceptionV1GEMM"), *load_dataset("AlexNetGEMM")]
    cubes = [(n, n, n) for n in (64, 128, 256, 384, 512, 768, 1024, 1280, 1536, 2048, 3072, 4096)]
    odd = [(n - 1, n + 1, n - 3) for n in (128, 512, 1024, 2048, 4096)]
    flat = [(m, 4096, 4096) for m in (4, 16, 64, 256)] + [(4096, 1, 4096), (1, 256, 65536)]
    deep = [(64, 64, 16384), (256, 256, 8192), (512, 512, 16384)]
    shallow = [(4096, 4096, 64), (2048, 2048, 256), (16384, 384, 1536), (4096, 1536, 384)]
    return sorted({*((r.m, r.n, r.k) for r in networks), *cubes, *odd, *flat, *deep, *shallow})


def trials(device: gcrun.Device, kind: Kind, size: Axes) -> Iterator[tuple[str, Tiling]]:
    for name, tilings in presets.FOR_GPUS.items():
        for tiling in tilings:
            try:
                tiling.check(device.info, kind)
            except gcrun.GCError:
                continue
            rows, columns, _ = tiling.tile(device.info, kind)
            reads = size.m * size.n * size.k * (1 / rows + 1 / columns)
            spills = kind is Kind.F32 and isinstance(tiling, Packed) and tiling.stages > 2
            if reads < 3e9 and not spills:
                for option in selection.with_splits(device.info, kind, tiling, size):
                    yield name, option


def configured(kind: Kind, tensors: list[gcrun.GCTensor], name: str, tiling: Tiling) -> Any:
    a, b, d = tensors
    options: dict[str, Any] = {"variant": gcrun.GemmVariant(name, **dataclasses.asdict(tiling))}
    if kind is not Kind.I8:
        options["precision"] = "split"
    operator = gcrun.GCGEMMLowp() if kind is Kind.I8 else gcrun.GCGEMM()
    operator.configure(a, b, None, d, **options)
    return operator


def recorded(
    device: gcrun.Device, kind: Kind, shape: tuple[int, int, int]
) -> Iterator[tuple[Row, gcrun.CommandList]]:
    (m, n, k), (operand, result) = shape, TYPES[kind]
    values = (NOISE * (60 if kind is Kind.I8 else 1)).astype(gcrun.DataType(operand).dtype)
    tensors = [gcrun.tensor(np.resize(values, s), device=device) for s in ((m, k), (k, n))]
    tensors.append(gcrun.GCTensor(gcrun.TensorInfo((m, n), result), device=device))
    tensors[2].allocate()
    size = Axes(1, m, n, k)
    for name, tiling in trials(device, kind, size):
        with device.record() as commands:
            configured(kind, tensors, name, tiling).run()
        row = {
            "kind": kind.value,
            "shape": shape,
            "variant": name,
            "params": dataclasses.asdict(tiling),
            "counts": costs.counts(device.info, kind, tiling, size),
            "threads": tiling.threads(device.info),
            "shared": tiling.shared_bytes(device.info, kind),
        }
        yield row, commands


def timed(ready: list[tuple[Row, gcrun.CommandList]]) -> Iterator[Row]:
    """All are built beforehand, since a GPU that waits for the host lowers its clocks."""
    busy = 0.0
    while busy < WARM_UP_SECONDS:
        busy += ready[-1][1].time(50)
    for row, commands in ready:
        repeats = int(np.clip(1e-3 / commands.time(), 1, 64))
        yield row | {"time": commands.time(repeats) / repeats * 1e6}


def measure(device: gcrun.Device, kinds: list[Kind]) -> Iterator[Row]:
    for kind in kinds:
        for shape in shapes():
            yield from timed(list(recorded(device, kind, shape)))


def non_negative_fit(rows: list[Row], best: dict[str, float]) -> list[float]:
    """Least relative error, counting most where the preset is near the best."""
    times = np.array([row["time"] for row in rows])
    lag = times / [best[str(row["shape"])] for row in rows]
    emphasis = 1 / np.minimum(lag, HOPELESS)
    counts = np.array([row["counts"] for row in rows], float) * (emphasis / times)[:, None]
    used = counts.any(axis=0)
    while True:
        weights = np.zeros(len(used))
        weights[used] = np.linalg.lstsq(counts[:, used], emphasis)[0]
        if weights.min() >= 0:
            return [float(f"{weight:.3g}") for weight in weights]
        used[(weights * counts.max(axis=0)).argmin()] = False


def preset_of(row: Row) -> str:
    return json.dumps({"variant": row["variant"], "params": row["params"] | {"splits": 1}})


def winners(rows: list[Row]) -> set[str]:
    """Few presets that between them come close to the best time of every shape."""
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        shape, known = str(row["shape"]), times[preset_of(row)]
        known[shape] = min(row["time"], known.get(shape, np.inf))
    names = sorted({str(row["shape"]) for row in rows})
    table = {p: np.array([known.get(s, 1e9) for s in names]) for p, known in times.items()}
    kept: set[str] = set()
    so_far = np.full(len(names), 1e9)
    while useful := [p for p in table if (table[p] * WORTH_KEEPING < so_far).any()]:
        preset = min(useful, key=lambda p: np.log(np.minimum(table[p], so_far)).sum())
        kept.add(preset)
        so_far = np.minimum(so_far, table[preset])
    # A variant that is the fastest anywhere stays, however narrowly.
    for column in range(len(names)):
        preset = min(table, key=lambda p: table[p][column])
        if all(json.loads(p)["variant"] != json.loads(preset)["variant"] for p in kept):
            kept.add(preset)
    return kept


def fit(rows: list[Row]) -> list[Row]:
    """The weights of the presets that win on this GPU, without its matrix units, or on a phone."""
    rows = [row for row in rows if row["variant"] == "gemv" or min(row["shape"][:2]) > 1]
    portable = [row for row in rows if row["variant"] in ("tiled", "direct", "gemv")]
    dotted = portable + [row for row in rows if row["variant"] == "dots"]
    small = [
        [row for row in group if row["threads"] <= 128 and row["shared"] <= 16384]
        for group in (portable, dotted)
    ]
    weights = {}
    without_nv2 = [row for row in rows if row["variant"] != "coopmat2"]
    for group in (*small, portable, dotted, without_nv2, rows):
        best: dict[str, float] = {}
        for row in group:
            best[str(row["shape"])] = min(row["time"], best.get(str(row["shape"]), np.inf))
        for preset in winners(group):
            weights[preset] = non_negative_fit([r for r in group if preset_of(r) == preset], best)

    picks: dict[str, tuple[float, float]] = {}
    for row in rows:
        if (preset := preset_of(row)) in weights:
            guess = (float(np.dot(row["counts"], weights[preset])), row["time"])
            picks[str(row["shape"])] = min(guess, picks.get(str(row["shape"]), guess))
    losses = np.array([time / best[shape] for shape, (_, time) in picks.items()])
    print(
        f"{rows[0]['kind']}: {len(weights)} presets; the model's picks take "
        f"{np.exp(np.log(losses).mean()):.3f} of the best time, at worst {losses.max():.2f}"
    )
    return [json.loads(preset) | {"weights": weights[preset]} for preset in sorted(weights)]


def main(action: str, path: str, *kinds: str) -> None:
    if action == "measure":
        device = gcrun.device("gpu")
        rows = list(measure(device, [*map(Kind, kinds or TYPES)]))
        Path(path).write_text(json.dumps({"device": device.name, "rows": rows}))
        return
    measured, before = (json.loads(file.read_text()) for file in (Path(path), costs.FILE))
    tables = []
    for kind in Kind:
        rows = [row for row in measured["rows"] if row["kind"] == kind.value]
        if not rows and before["device"] != measured["device"]:
            sys.exit(f"measure {kind.value} too: its weights are for the {before['device']}")
        fitted = fit(rows) if rows else before["presets"][kind.value]
        lines = ",\n".join(f"  {json.dumps(row)}" for row in fitted)
        tables.append(f' "{kind.value}": [\n{lines}\n ]')
    body = ",\n".join(tables)
    header = f'"device": {json.dumps(measured["device"])}'
    costs.FILE.write_text(f'{{{header}, "presets": {{\n{body}\n}}}}\n')


if __name__ == "__main__":
    main(*sys.argv[1:])
