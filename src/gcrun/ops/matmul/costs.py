"""A model of how long a preset takes on a GPU: a weighted sum of counts that follow from the shape.

benchmarks/gemm_costs.py measures the presets and writes the weights to costs.json.
"""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import NamedTuple

from gcrun.backends.info import DeviceInfo
from gcrun.core.sizes import ceil_div
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import Kind, Tiling
from gcrun.ops.matmul.variants import FAMILIES

FILE = Path(__file__).with_name("costs.json")


class Fitted(NamedTuple):
    name: str
    tiling: Tiling
    weights: tuple[float, ...]  # microseconds for each of `counts`


@functools.cache
def fitted(kind: Kind) -> list[Fitted]:
    return [
        Fitted(row["variant"], FAMILIES[row["variant"]](**row["params"]), tuple(row["weights"]))
        for row in json.loads(FILE.read_text("utf-8"))["presets"][kind.value]
    ]


def units_of(info: DeviceInfo) -> int:
    """The compute units, or a guess where the API does not tell."""
    return info.compute_units or (64 if info.kind == "discrete" else 8)


def counts(
    info: DeviceInfo, kind: Kind, tiling: Tiling, size: Axes, epilogue: bool = False
) -> list[float]:
    (batches, m, n, k), splits = size, tiling.splits
    step = tiling.tile(info, kind)[2]
    groups = splits * tiling.tiles(info, kind, size)
    rounds = ceil_div(ceil_div(k, step), splits)
    share = groups / units_of(info)
    turns = ceil_div(groups, units_of(info))  # on the busiest unit
    unaligned = bool(k % 4 or n % 4)
    in_parts = splits > 1 or (epilogue and not tiling.holds_epilogue(info, kind))
    return [
        1,
        rounds,
        turns,
        turns * rounds,
        ceil_div(turns, 2) * rounds,
        share * rounds,
        unaligned * rounds,
        unaligned * turns * rounds,
        in_parts,
        in_parts * splits * batches * m * n / 1e6,
        batches * (m + n) * k / 1e6,
    ]
