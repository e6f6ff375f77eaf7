"""Which variant runs a product: the caller's, else a stored tuning's, else the likely fastest."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from gcrun.backends.info import FAST_DOTS, DeviceInfo
from gcrun.core.dtypes import DataTypeLike, as_data_type
from gcrun.core.errors import GCError, UnsupportedError, status_of
from gcrun.ops.matmul import costs, presets
from gcrun.ops.matmul.matrix_tilings import OnMatrixUnits
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import Dots, Kind, Tiling, require
from gcrun.ops.matmul.variants import FAMILIES, GemmVariant, shader_hash
from gcrun.runtime import tunings
from gcrun.runtime.device import Device

_SHORTEST_SPLIT_K = 64  # below it, the two parts' rounding outweighs that of an F32 sum
_SMALL_WORK = 1 << 22  # products; on a CPU these run faster than the large tile compiles


def choose(
    info: DeviceInfo,
    kind: Kind,
    size: Axes,
    asked: GemmVariant | None,
    split: bool = False,
    epilogue: bool = False,
) -> tuple[GemmVariant, Tiling]:
    """The variant with all its parameters, both by name and as the shader's tiling."""
    if asked is None and not split and (stored := _stored(info, kind, size)):
        return stored
    if asked is None:
        allowed = split and size.k >= _SHORTEST_SPLIT_K
        for name, tiling in _ranked(info, kind, size, epilogue):
            if _suits(info, kind, tiling) and _runs(info, kind, name, tiling, allowed):
                return _named(name, tiling), tiling
        raise UnsupportedError(f"no GEMM variant fits the limits of {info}")
    problem = f"it is not for {kind.value} on this device"
    for preset in _presets_of(asked.name, info, kind, size):
        tiling = dataclasses.replace(preset, **asked.params)
        try:
            _check(info, kind, asked.name, tiling, split)
        except UnsupportedError as error:
            problem = str(error)
        else:
            return _named(asked.name, tiling), tiling
    raise UnsupportedError(f"the GEMM variant {asked.name} cannot run on {info}: {problem}")


def runnable(info: DeviceInfo, kind: Kind, split: bool = False) -> list[str]:
    size = Axes(1, 64, 64, 64)
    return [
        name
        for name in FAMILIES
        if any(_runs(info, kind, name, t, split) for t in _presets_of(name, info, kind, size))
    ]


def candidates(
    device: Device, data_type: DataTypeLike, m: int, n: int, k: int
) -> list[GemmVariant]:
    """What the tuner tries, the untuned choice first."""
    info, kind, size = device.info, Kind(as_data_type(data_type).value), Axes(1, m, n, k)
    found = [(name, t) for name, t in _ranked(info, kind, size) if _suits(info, kind, t)]
    for name, tilings in (presets.FOR_GPUS if info.is_gpu else presets.FOR_CPUS).items():
        for tiling in tilings:
            if _runs(info, kind, name, tiling, False):
                found += [(name, option) for option in with_splits(info, kind, tiling, size)]
    usable = (_named(name, t) for name, t in found if _runs(info, kind, name, t, False))
    return list(dict.fromkeys(usable))


def with_splits(info: DeviceInfo, kind: Kind, tiling: Tiling, size: Axes) -> Iterator[Tiling]:
    """The tiling with each number of splits that could help to fill the device."""
    groups, step = tiling.tiles(info, kind, size), tiling.tile(info, kind)[2]
    for splits in presets.SPLITS:
        fills = groups < costs.units_of(info) * 2 and groups * splits <= costs.units_of(info) * 4
        if splits == 1 or (fills and size.k >= splits * max(step, 128)):
            yield dataclasses.replace(tiling, splits=splits)


def _ranked(
    info: DeviceInfo, kind: Kind, size: Axes, epilogue: bool = False
) -> list[tuple[str, Tiling]]:
    """The defaults, the likely fastest first."""
    is_vector = min(size.m, size.n) == 1
    if not info.is_gpu:
        if is_vector:
            return [("gemv", presets.FOR_CPUS["gemv"][0])]
        return [("cpu", presets.FOR_CPUS["cpu"][size.m <= 16 or math.prod(size) < _SMALL_WORK])]
    timed = [
        (np.dot(costs.counts(info, kind, option, size, epilogue), weights), name, option)
        for name, tiling, weights in costs.fitted(kind)
        if (name == "gemv" or not is_vector) and _runs(info, kind, name, tiling, True)
        for option in with_splits(info, kind, tiling, size)
    ]
    return [(name, tiling) for _, name, tiling in sorted(timed, key=lambda row: row[0])]


def _presets_of(name: str, info: DeviceInfo, kind: Kind, size: Axes) -> list[Tiling]:
    ranked = [tiling for other, tiling in _ranked(info, kind, size) if other == name]
    tables = (presets.FOR_GPUS, presets.FOR_CPUS)[:: 1 if info.is_gpu else -1]
    return [*ranked, *(tiling for table in tables for tiling in table.get(name, ()))]


def _suits(info: DeviceInfo, kind: Kind, tiling: Tiling) -> bool:
    if isinstance(tiling, Dots) and FAST_DOTS not in info.features:
        return False
    has_registers = info.kind in ("discrete", "cpu") or isinstance(tiling, OnMatrixUnits)
    return has_registers or tiling.is_light(info, kind)


def _check(info: DeviceInfo, kind: Kind, name: str, tiling: Tiling, split: bool) -> None:
    require(split or (name, kind) != ("packed", Kind.F32), 'for f32 it needs precision="split"')
    tiling.check(info, kind)


def _runs(info: DeviceInfo, kind: Kind, name: str, tiling: Tiling, split: bool) -> bool:
    return bool(status_of(lambda: _check(info, kind, name, tiling, split)))


def _stored(info: DeviceInfo, kind: Kind, size: Axes) -> tuple[GemmVariant, Tiling] | None:
    params = tunings.lookup(info, "gemm", shader_hash(), kind.value, size[1:])
    if params is not None and size.batch == 1:
        # One that no longer fits, as under a profile's limits, gives way to the defaults.
        with contextlib.suppress(GCError):
            rest = {key: value for key, value in params.items() if key != "variant"}
            return choose(info, kind, size, GemmVariant(params.get("variant", ""), **rest))
    return None


def _named(name: str, tiling: Tiling) -> GemmVariant:
    return GemmVariant(name, **dataclasses.asdict(tiling))
