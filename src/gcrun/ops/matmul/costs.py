"""A model of how long a preset takes on a GPU: a weighted sum of counts that follow from the shape.

benchmarks/gemm_costs.py measures the presets and writes the weights to costs.json.
"""

from __future__ import annotations

import functools
import json
import operator
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gcrun.backends.info import DeviceInfo
from gcrun.core.errors import status_of
from gcrun.core.sizes import ceil_div
from gcrun.ops.matmul import waves
from gcrun.ops.matmul.tilings import GemmCase, Kind, Tiling
from gcrun.ops.matmul.variants import FAMILIES

FILE = Path(__file__).with_name("costs.json")
_CACHE_MEGABYTES = 34  # operands up to this size stay in the cache from one product to the next


class Fitted(NamedTuple):
    name: str
    tiling: Tiling
    resident: int  # the workgroups that a compute unit runs at once
    weights: tuple[float, ...]  # microseconds for each of `counts`


def table_name(kind: Kind, transpose_b: bool) -> str:
    """BF16 takes as long as F16."""
    kind = Kind.F16 if kind is Kind.BF16 else kind
    return f"{kind.value}, B as {'[N, K]' if transpose_b else '[K, N]'}"


@functools.cache
def fitted(kind: Kind, transpose_b: bool) -> list[Fitted]:
    return [
        Fitted(name, FAMILIES[name](**params), resident, tuple(weights))
        for name, params, resident, weights in json.loads(FILE.read_bytes())["presets"][
            table_name(kind, transpose_b)
        ]
    ]


@functools.lru_cache(maxsize=64)
def _within_limits(info: DeviceInfo, kind: Kind, transpose_b: bool) -> list[Fitted]:
    found = fitted(kind, transpose_b)
    return [each for each in found if status_of(functools.partial(each.tiling.check, info, kind))]


def ranked(info: DeviceInfo, case: GemmCase) -> Iterator[tuple[str, Tiling]]:
    """The presets that the device's limits allow, with their splits, the likely fastest first."""
    timed = [
        (sum(map(operator.mul, counts(info, case, option, resident), weights)), name, option)
        for name, tiling, resident, weights in _within_limits(info, case.kind, case.transposes[1])
        for option in waves.with_splits(info, case.kind, tiling, case.size)
    ]
    return ((name, tiling) for _, name, tiling in sorted(timed, key=operator.itemgetter(0)))


def counts(info: DeviceInfo, case: GemmCase, tiling: Tiling, resident: int) -> list[float]:
    """What the time is taken to be linear in. All is per compute unit, so it suits other GPUs."""
    kind, (batches, m, n, k), units = case.kind, case.size, waves.units_of(info)
    rows, columns, step = tiling.tile(info, kind)
    cut = waves.tail_cut(info, kind, tiling, case.size) if tiling.tail else None
    parts = [(cut.body, 1), (cut.tail, tiling.splits)] if cut else [(case.size, tiling.splits)]
    turns = rounds = busiest = in_a_row = filled = partial_sums = 0.0
    for size, wanted_splits in parts:
        depth = ceil_div(ceil_div(max(k, 1), step), wanted_splits)  # in rounds of the main loop
        splits = ceil_div(max(k, 1), depth * step)
        groups = tiling.workgroups(splits * tiling.tiles(info, kind, size))
        turns += ceil_div(groups, units)  # the workgroups of the busiest unit
        rounds += groups / units * depth  # of the average unit
        busiest += ceil_div(groups, units) * depth
        in_a_row += ceil_div(groups, units * resident) * depth  # those that cannot overlap
        filled += ceil_div(groups, units * resident)
        partial_sums += (splits > 1) * splits * size.batch * size.m * size.n / 1e4 / units
    a_bytes, b_bytes = (batches * lines * k * kind.element_size / 1e6 for lines in (m, n))
    uncached = min(max((a_bytes + b_bytes) / _CACHE_MEGABYTES - 1, 0) * 2, 1)  # the share of them
    a_bytes, b_bytes = (100 * each / units for each in (a_bytes, b_bytes))
    a_run, b_run = m if case.transposes[0] else k, k if case.transposes[1] else n
    ragged = (a_run % 8 > 0) + (b_run % 8 > 0 and not case.constant_b)
    used = min(m / rows, 1) * min(n / columns, 1)  # of a tile
    return [
        1,
        turns,
        filled,
        rounds,
        rounds * used,
        busiest,
        in_a_row,
        in_a_row * uncached,
        busiest * ragged,
        in_a_row * ragged,
        turns * (n % 4 > 0),
        partial_sums > 0,
        partial_sums,
        batches * m * n / 1e4 / units,
        a_bytes,
        b_bytes * (not case.constant_b or tiling.shader != "packed"),
        (a_bytes + b_bytes) * uncached,
    ]
