"""Fits the model by which an untuned GPU picks its GEMM variant, and rewrites costs.json.

    python benchmarks/gemm_times.py times.jsonl      on the GPU
    python benchmarks/gemm_costs.py times.jsonl      anywhere

Run both after a change to GEMM's shaders or presets. The loss that it prints is on shapes left out:
each fifth of the shapes is judged by a model that was fitted on the other four.
"""

from __future__ import annotations

import dataclasses
import json
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gcrun
from gcrun.backends.info import DeviceInfo, MatrixTile
from gcrun.ops.matmul import costs
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import GemmCase, Kind, Tiling
from gcrun.ops.matmul.variants import FAMILIES

FOLDS = 5
ON_UNITS = ("coopmat", "unpacked", "packed")
RESIDENT = (1, 2, 3, 4, 6, 8, 16)
WORTH_KEEPING = 0.15  # a preset stays if it saves this much of a product's time, over all shapes
HANDICAP = 1.12  # of a preset that is kept only for lesser devices, so that no error picks it here
HOPELESS = 3  # times slower than a shape's best: from here on a time counts no less in the fit


class Preset(NamedTuple):
    name: str
    tiling: Tiling


class Time(NamedTuple):
    family: str
    size: Axes
    preset: Preset
    us: float
    spills: bool
    counts: dict[int, list[float]]  # for each of RESIDENT


Model = dict[Preset, tuple[int, list[float]]]


def read(path: Path) -> tuple[str, DeviceInfo, dict[tuple[Kind, bool], list[Time]]]:
    head, *rows = map(json.loads, path.read_text().splitlines())
    tiles = [MatrixTile(*t[:3], *map(gcrun.DataType, t[3:])) for t in head["matrix_tiles"]]
    measured = {"compute_units": head["units"], "matrix_tiles": tuple(tiles)}
    info = dataclasses.replace(gcrun.device("vulkan").info, subgroup_sizes=(32,), **measured)
    tables = defaultdict(list)
    for row in rows:
        case = GemmCase(Kind(row["kind"]), Axes(*row["size"]), (False, row["transpose_b"]))
        tiling = FAMILIES[row["variant"]](**row["params"])
        preset = Preset(row["variant"], dataclasses.replace(tiling, splits=1, tail=0))
        counts = {each: costs.counts(info, case, tiling, each) for each in RESIDENT}
        time = Time(row["family"], case.size, preset, row["us"], row["spills"], counts)
        tables[case.kind, row["transpose_b"]].append(time)
    return head["device"], info, tables


def best_times(times: list[Time]) -> dict[Axes, float]:
    best: dict[Axes, float] = {}
    for time in (time for time in times if not time.spills):
        best[time.size] = min(time.us, best.get(time.size, np.inf))
    return best


def non_negative_fit(counts: np.ndarray, wanted: np.ndarray) -> tuple[float, np.ndarray]:
    used = counts.any(axis=0)
    while True:
        weights = np.zeros(len(used))
        weights[used] = np.linalg.lstsq(counts[:, used], wanted)[0]
        if weights.min() >= 0:
            return float(np.square(counts @ weights - wanted).sum()), weights
        used[(weights * counts.max(axis=0)).argmin()] = False


def fit_preset(times: list[Time], best: dict[Axes, float]) -> tuple[int, list[float]]:
    """Least relative error, counting most where the preset is near the best. NaN is unknown."""
    us = np.array([time.us for time in times])
    emphasis = 1 / np.minimum(us / [best.get(time.size, time.us) for time in times], HOPELESS)
    emphasis = np.minimum(emphasis, 1)
    fits = []
    for resident in RESIDENT:
        counts = np.array([time.counts[resident] for time in times], float) / us[:, None]
        trust = emphasis
        for _ in range(2):  # the second time, a stray sample counts for less
            error, weights = non_negative_fit(counts * trust[:, None], trust)
            trust = emphasis / np.sqrt(np.maximum(abs(counts @ weights - 1) / 0.1, 1))
        seen = np.count_nonzero(counts, axis=0) >= 3
        fits.append((error, resident, list(np.where(seen | (weights > 0), weights, np.nan))))
    return min(fits)[1:]


def winners(times: list[Time]) -> set[Preset]:
    """Few presets that between them come close to the best time of every shape."""
    columns = {size: number for number, size in enumerate(best_times(times))}
    table: dict[Preset, np.ndarray] = defaultdict(lambda: np.full(len(columns), 20.0))
    for time in (time for time in times if not time.spills):
        row, column = table[time.preset], columns[time.size]
        row[column] = min(row[column], np.log(time.us))
    kept: set[Preset] = set()
    so_far = np.full(len(columns), 20.0)
    while table:
        savings = {preset: np.maximum(so_far - row, 0).sum() for preset, row in table.items()}
        preset = max(savings, key=savings.__getitem__)
        if savings[preset] < WORTH_KEEPING:
            break
        kept.add(preset)
        so_far = np.minimum(so_far, table.pop(preset))
    return kept


def device_classes(info: DeviceInfo, kind: Kind) -> list[Callable[[Preset], bool]]:
    """The presets that a phone can run, a GPU with no matrix units, and so on up to this one."""

    def is_small(preset: Preset) -> bool:
        tiling = preset.tiling
        fits = tiling.threads(info) <= 128 and tiling.shared_bytes(info, kind) <= 16384
        return fits and tiling.is_light(info, kind)

    return [
        lambda preset: preset.name not in (*ON_UNITS, "dots") and is_small(preset),
        lambda preset: preset.name not in ON_UNITS and is_small(preset),
        lambda preset: preset.name not in (*ON_UNITS, "dots"),
        lambda preset: preset.name not in ON_UNITS,
        lambda preset: preset.name != "unpacked",
        lambda preset: True,
    ]


def fit(info: DeviceInfo, kind: Kind, times: list[Time]) -> Model:
    by_preset = defaultdict(list)
    for time in times:
        by_preset[time.preset].append(time)
    kept: dict[Preset, dict[Axes, float]] = {}
    for allows in device_classes(info, kind):
        allowed = [time for preset in filter(allows, by_preset) for time in by_preset[preset]]
        best = best_times(allowed)
        # A preset is fitted where it counts for the least device that keeps it.
        kept = dict.fromkeys(winners(allowed), best) | kept
    model = {preset: fit_preset(by_preset[preset], best) for preset, best in kept.items()}
    # What a preset was never timed with, such as a split, costs it as much as it does most others.
    table = np.array([weights for _, weights in model.values()])
    usual = np.nanquantile([*table, np.zeros_like(table[0])], 0.75, axis=0)
    favoured = winners(times) | winners([time for time in times if time.preset.name != "packed"])
    for preset, (resident, weights) in model.items():
        known = np.where(np.isnan(weights), usual, weights) * (
            1 if preset in favoured else HANDICAP
        )
        model[preset] = resident, [float(f"{weight:.3g}") for weight in known]
    return model


def losses(model: Model, times: list[Time]) -> list[tuple[str, float]]:
    """For each shape, the time of the model's pick over the best time of any preset."""
    picks: dict[Axes, tuple[float, Time]] = {}
    for time in (time for time in times if time.preset in model and not time.spills):
        resident, weights = model[time.preset]
        guess = float(np.dot(time.counts[resident], weights))
        if guess < picks.get(time.size, (np.inf,))[0]:
            picks[time.size] = (guess, time)
    best = best_times(times)
    return [(time.family, time.us / best[size]) for size, (_, time) in picks.items()]


def left_out_losses(info: DeviceInfo, kind: Kind, times: list[Time]) -> list[tuple[str, float]]:
    sizes = list(best_times(times))
    folds = dict(zip(sizes, np.random.default_rng(0).permutation(len(sizes)) % FOLDS, strict=True))
    found = []
    for fold in range(FOLDS):
        model = fit(info, kind, [time for time in times if folds[time.size] != fold])
        judged = [time for time in times if folds[time.size] == fold]
        if kind is Kind.F32:  # without precision="split"
            judged = [time for time in judged if time.preset.name != "packed"]
        found += losses(model, judged)
    return found


def entry(preset: Preset, resident: int, weights: list[float]) -> list[Any]:
    fields = dataclasses.fields(preset.tiling)
    params = {f.name: v for f in fields if (v := getattr(preset.tiling, f.name)) != f.default}
    return [preset.name, params, resident, weights]


def main(path: str) -> None:
    device, info, tables = read(Path(path))
    models = {key: fit(info, key[0], times) for key, times in tables.items()}
    texts = []
    for (kind, transpose_b), model in models.items():
        if kind is Kind.F16:  # `tiled` sums in F32 whatever it reads
            tiled = models[Kind.F32, transpose_b].items()
            model = model | {preset: fitted for preset, fitted in tiled if preset.name == "tiled"}
        name, found = (
            costs.table_name(kind, transpose_b),
            left_out_losses(info, kind, tables[kind, transpose_b]),
        )
        ratios = np.array([loss for _, loss in found])
        print(
            f"{name}: {len(model)} presets. On {len(found)} shapes left out, the picks take "
            f"{np.exp(np.log(ratios).mean()):.3f} of the best time; "
            f"19 in 20 under {np.quantile(ratios, 0.95):.2f}, at worst {ratios.max():.2f}"
        )
        lines = sorted(
            f"  {json.dumps(entry(preset, *fitted))}" for preset, fitted in model.items()
        )
        texts.append(f' "{name}": [\n' + ",\n".join(lines) + "\n ]")
    body = ",\n".join(texts)
    costs.FILE.write_text(f'{{"device": {json.dumps(device)}, "presets": {{\n{body}\n}}}}\n')


if __name__ == "__main__":
    main(*sys.argv[1:])
