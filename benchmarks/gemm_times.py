"""Times every GEMM preset on several hundred generated shapes, for benchmarks/gemm_costs.py.

    python benchmarks/gemm_times.py times.jsonl

It needs a GPU, and takes a few minutes with 16 cores to compile on. The first line of the file
describes the device, and each other one is a time.
"""

from __future__ import annotations

import dataclasses
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gemm_shapes import generated
from turns import Turns, in_processes

import gcrun
from gcrun.backends.info import DeviceInfo
from gcrun.backends.statistics import spills
from gcrun.ops.matmul import presets, selection, waves
from gcrun.ops.matmul.matrix_tilings import OnMatrixUnits
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.selection import Choice
from gcrun.ops.matmul.tilings import GemmCase, Kind, Tiling

Work = list[tuple[str, GemmCase, list[Choice]]]  # each with its family
AT_ONCE = 10  # cases whose tensors and scratch are on the GPU together
RIVALS = {"unpacked": "coopmat", **dict.fromkeys(("direct", "gemv", "batched"), "tiled")}
TYPES = {Kind.F32: "f32", Kind.F16: "f16", Kind.I8: "s8"}


def cases() -> list[tuple[str, GemmCase]]:
    """Three in five have their weights stored [N, K]."""
    return [
        (family, GemmCase(kind, Axes(*shape), (False, number // 10 % 5 < 3), split=True))
        for kind in TYPES
        for number, (family, shape) in enumerate(generated())
        if kind is not Kind.I8 or (number < 250 and shape[2] % 8 == shape[3] % 8 == 0)
    ]


def rough_microseconds(info: DeviceInfo, case: GemmCase, tiling: Tiling) -> float:
    """Enough to tell a preset that has a chance from one that has none."""
    (batch, m, n, k), size = case.size, gcrun.DataType(TYPES[case.kind]).dtype.itemsize
    rows, columns, step = tiling.tile(info, case.kind)
    products_per_us = 1.5e6 if isinstance(tiling, OnMatrixUnits) else 1.8e5
    per_round = step * max(rows * columns / products_per_us, (rows + columns) * size / 4e4)
    rounds = math.ceil(k / step / tiling.splits)
    turns = tiling.tiles(info, case.kind, case.size) * tiling.splits / waves.units_of(info)
    busy = (turns if tiling.tail else math.ceil(turns)) * rounds * per_round + rounds * 0.15
    adding = (tiling.splits > 1) * (2 + (not tiling.tail) * tiling.splits * batch * m * n / 5e5)
    return 4 + max(busy, batch * (m + n) * k * size / 3e6) + adding


def trials(device: gcrun.Device, case: GemmCase, random: np.random.Generator) -> list[Choice]:
    """The choices that have a chance among their own kind, and a few of the others.

    F16 leaves out `tiled`, which does the same arithmetic as for F32.
    """
    guesses = {
        choice: rough_microseconds(device.info, case, choice.tiling)
        for choice in selection.every_preset(device, case)
        if (case.kind, choice.name) != (Kind.F16, "tiled")
        and (choice.tiling.splits == 1 or case.size.n % 8 == case.size.k % 8 == 0)
    }
    best: dict[str, float] = {}
    for choice, guess in guesses.items():
        rivals = RIVALS.get(choice.name, choice.name)
        best[rivals] = min(guess, best.get(rivals, guess))
    return [
        choice
        for choice, guess in guesses.items()
        if guess < 1.45 * best[RIVALS.get(choice.name, choice.name)]
        or (guess < 3000 and random.random() < 0.04 and is_plain(case, choice.tiling))
    ]


def is_plain(case: GemmCase, tiling: Tiling) -> bool:
    """Whether it needs only the pipeline that most other cases need too."""
    return tiling.splits == 1 and case.size.n % 8 == case.size.k % 8 == 0


def shapes_of(case: GemmCase) -> list[tuple[int, int, int]]:
    batch, m, n, k = case.size
    return [(batch, m, k), (batch, n, k) if case.transposes[1] else (batch, k, n)]


def random_matrix(shape: tuple[int, ...], dtype: str) -> gcrun.GCTensor:
    """A column times a row, made on the device."""
    random, kind = np.random.default_rng(0), gcrun.DataType(dtype).dtype
    size = 11 if dtype == "s8" else 1.3
    column, row = (random.uniform(-size, size, s) for s in ((*shape[:-1], 1), shape[-1]))
    return gcrun.ops.mul(column.astype(kind), row.astype(kind))


def configured(case: GemmCase, choice: Choice, tensors: list[gcrun.GCTensor]) -> Any:
    is_lowp = case.kind is Kind.I8
    operator = gcrun.GCGEMMLowp() if is_lowp else gcrun.GCGEMM()
    options: dict[str, Any] = {} if is_lowp else {"precision": "split"}
    a, b, d = tensors
    operator.configure(
        a, b, None, d, transpose_b=case.transposes[1], variant=choice.variant, **options
    )
    return operator


def recorded(
    device: gcrun.Device, case: GemmCase, choices: list[Choice]
) -> Iterator[tuple[Choice, gcrun.CommandList]]:
    tensors = [random_matrix(shape, TYPES[case.kind]) for shape in shapes_of(case) if choices]
    tensors.append(gcrun.GCTensor())
    for number, choice in enumerate(choices):
        operator = configured(case, choice, tensors)
        if number == 0:
            tensors[-1].allocate()
        with device.record() as commands:
            operator.run()
        yield choice, commands


def row_of(device: gcrun.Device, choice: Choice, commands: gcrun.CommandList) -> dict[str, Any]:
    repeats = int(np.clip(5e-4 / commands.time(), 1, 32))
    programs = [launch.dispatch.program for launch in commands.internal.launches]
    return {
        "variant": choice.name,
        "params": dataclasses.asdict(choice.tiling),
        "us": round(commands.time(repeats) / repeats * 1e6, 2),
        "spills": any(spills(device.internal.backend.statistics(program)) for program in programs),
    }


def measure(turns: Turns, work: Work, path: Path) -> None:
    device = gcrun.device()
    for _, case, choices in work:  # compile everything, which needs no memory
        infos = (gcrun.TensorInfo(shape, TYPES[case.kind]) for shape in shapes_of(case))
        operands = [gcrun.GCTensor(info) for info in infos]
        for choice in choices:
            configured(case, choice, [*operands, gcrun.GCTensor()])
    for start in range(0, len(work), AT_ONCE):
        measure_together(device, turns, work[start : start + AT_ONCE], path)
        device.trim()


def measure_together(device: gcrun.Device, turns: Turns, work: Work, path: Path) -> None:
    ready = [
        (family, case, *each)
        for family, case, choices in work
        for each in recorded(device, case, choices)
    ]
    device.sync()
    with turns.alone(), path.open("a") as file:
        # A GPU that has waited lowers its clocks. The file tells when the last turn ended.
        warm = time.perf_counter() + (0.6 if time.time() - path.stat().st_mtime > 0.05 else 0.01)
        while ready and time.perf_counter() < warm:
            ready[0][-1].time(10)
        for family, case, choice, commands in ready:
            row = {"family": family, "kind": case.kind.value, "size": case.size}
            row |= {"transpose_b": case.transposes[1], **row_of(device, choice, commands)}
            print(json.dumps(row), file=file)


def shares(device: gcrun.Device, workers: int) -> list[Work]:
    """The work for each process. A preset belongs to one, so it is compiled once."""
    every = [tiling for tilings in presets.FOR_GPUS.values() for tiling in tilings]
    owners = {tiling: number % workers for number, tiling in enumerate(every)}
    found: list[Work] = [[] for _ in range(workers)]
    random = np.random.default_rng(0)
    for family, case in cases():
        for share in found:
            share.append((family, case, []))
        for choice in trials(device, case, random):
            preset = dataclasses.replace(choice.tiling, splits=1, tail=0)
            found[owners[preset]][-1][-1].append(choice)
    return found


def main(path: str) -> None:
    device = gcrun.device()
    info = device.info
    tiles = [(*tile[:3], *map(str, tile[3:])) for tile in info.matrix_tiles]
    head = {"version": 1, "device": info.name, "units": info.compute_units, "matrix_tiles": tiles}
    Path(path).write_text(json.dumps(head) + "\n")
    work = shares(device, min(len(os.sched_getaffinity(0)), 16))
    in_processes(measure, [(share, Path(path)) for share in work])


if __name__ == "__main__":
    main(*sys.argv[1:])
