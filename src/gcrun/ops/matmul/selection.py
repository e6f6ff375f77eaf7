"""Which variant runs a product: the caller's, else a stored tuning's, else the likely fastest."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gcrun.backends.info import FAST_DOTS, DeviceInfo
from gcrun.core.errors import GCError, UnsupportedError, status_of
from gcrun.ops.matmul import costs, presets, waves
from gcrun.ops.matmul.matrix_tilings import OnMatrixUnits, Unpacked
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.stored import stored_variants
from gcrun.ops.matmul.tilings import Direct, Dots, GemmCase, Kind, Tiling, require
from gcrun.ops.matmul.variants import FAMILIES, SUCCESSORS, GemmVariant
from gcrun.runtime.device import Device

_SHORTEST_SPLIT_K = 64  # below it, the two parts' rounding outweighs that of an F32 sum
_TINY_RESULT = 64 * 64  # of one matrix, for `batched`
_SMALL_WORK = 1 << 22  # products; on a CPU these run faster than the large tile compiles
_LARGE_WORK = 1 << 26  # and from here on `swept` repays the seconds that it takes to compile


class Choice(NamedTuple):
    name: str
    tiling: Tiling

    @property
    def variant(self) -> GemmVariant:
        return GemmVariant(self.name, **dataclasses.asdict(self.tiling))


def choose(
    device: Device,
    case: GemmCase,
    asked: GemmVariant | None,
    spills: Callable[[Tiling], bool] = lambda _: False,
) -> Choice:
    """A default for which `spills` holds is taken only if all others spill too."""
    if asked is not None:
        return _completed(device, case, asked)
    for variant in stored_variants(device.info, case):
        with contextlib.suppress(GCError):  # it may no longer fit, as under a profile's limits
            return _completed(device, case, variant)
    passed_over: dict[Tiling, Choice] = {}
    for choice in _defaults(device, case):
        preset = dataclasses.replace(choice.tiling, splits=min(choice.tiling.splits, 2), tail=0)
        if preset not in passed_over and not spills(choice.tiling):
            return choice
        passed_over.setdefault(preset, choice)
    if not passed_over:
        raise UnsupportedError(f"no GEMM variant fits the limits of {device.info}")
    return next(iter(passed_over.values()))


def runnable(device: Device, kind: Kind, split: bool = False) -> list[str]:
    case = GemmCase(kind, Axes(1, 64, 64, 64), split=split)
    return [
        name
        for name in FAMILIES
        if any(runs(device, case, choice) for choice in _presets_of(name, device.info, case))
    ]


def candidates(device: Device, case: GemmCase) -> list[GemmVariant]:
    """What the tuner tries, the untuned choice first."""
    found = [*_defaults(device, case), *every_preset(device, case)]
    return list(dict.fromkeys(choice.variant for choice in found))


def every_preset(device: Device, case: GemmCase) -> Iterator[Choice]:
    """The presets that can run, each with the ways of splitting K that could help it."""
    info = device.info
    for name, tilings in (presets.FOR_GPUS if info.is_gpu else presets.FOR_CPUS).items():
        for tiling in tilings:
            if runs(device, case, Choice(name, tiling)):
                for option in waves.with_splits(info, case.kind, tiling, case.size):
                    yield Choice(name, option)


def runs(device: Device, case: GemmCase, choice: Choice) -> bool:
    return bool(status_of(lambda: _check(device, case, choice)))


def _check(device: Device, case: GemmCase, choice: Choice) -> None:
    require(not case.gathers or choice.name != "packed", "it would store every patch of the image")
    is_split = (choice.name, case.kind) == ("packed", Kind.F32)
    require(case.split or not is_split, 'for f32 it needs precision="split"')
    choice.tiling.check(device.info, case.kind)
    choice.tiling.probed_constants(device, case.kind)


def _completed(device: Device, case: GemmCase, asked: GemmVariant) -> Choice:
    """The variant with its open parameters taken from the best preset that lets it run."""
    name, params = asked.name, asked.params
    if name in SUCCESSORS:
        name, params = SUCCESSORS[name].name, {k: params[k] for k in params.keys() & {"splits"}}
    if "splits" in params:
        params = {"tail": 0, **params}
    problem = f"it is not for {case.kind.value} on this device"
    for preset in _presets_of(name, device.info, case):
        choice = Choice(name, dataclasses.replace(preset.tiling, **params))
        try:
            _check(device, case, choice)
        except UnsupportedError as error:
            problem = str(error)
        else:
            return choice
    raise UnsupportedError(f"the GEMM variant {asked.name} cannot run on {device.info}: {problem}")


def _defaults(device: Device, case: GemmCase) -> Iterator[Choice]:
    case = case._replace(split=case.split and case.size.k >= _SHORTEST_SPLIT_K)
    for choice in _ranked(device.info, case):
        if _suits(device.info, case, choice.tiling) and runs(device, case, choice):
            yield choice


def _ranked(info: DeviceInfo, case: GemmCase) -> Iterator[Choice]:
    """The likely fastest first."""
    size = case.size
    if info.is_gpu and size.n == 1:  # `gemv` lets A and B change roles
        flipped = GemmCase(case.kind, size._replace(m=1, n=size.m), (False, not case.transposes[0]))
        yield from (Choice(*each) for each in costs.ranked(info, flipped) if each[0] == "gemv")
    if info.is_gpu:
        yield from (Choice(*each) for each in costs.ranked(info, case))
    elif min(size.m, size.n) == 1:
        yield Choice("gemv", presets.FOR_CPUS["gemv"][0])
    else:
        is_deep = min(size.m, size.k) >= 128 and size.n >= 64 and size.k % 4 == 0
        has_rows = not (case.transposes[0] or case.gathers)
        if is_deep and has_rows and math.prod(size) >= _LARGE_WORK:
            yield Choice("swept", presets.FOR_CPUS["swept"][-1])
        small, medium, large = presets.FOR_CPUS["cpu"]
        # The large tile pays only beside 64-bit reads.
        is_wide = size.m >= 64 and size.n >= 128 and large.shader_for(info, case.kind) != "direct"
        is_small = size.m <= 16 or math.prod(size) < _SMALL_WORK
        yield Choice("cpu", small if is_small else large if is_wide else medium)


def _presets_of(name: str, info: DeviceInfo, case: GemmCase) -> Iterator[Choice]:
    yield from (choice for choice in _ranked(info, case) if choice.name == name)
    for table in (presets.FOR_GPUS, presets.FOR_CPUS)[:: 1 if info.is_gpu else -1]:
        yield from (Choice(name, tiling) for tiling in table.get(name, ()))


def _suits(info: DeviceInfo, case: GemmCase, tiling: Tiling) -> bool:
    if isinstance(tiling, Dots) and FAST_DOTS not in info.features:
        return False
    if isinstance(tiling, Unpacked) and case.transposes[0]:  # it would read A word by word
        return False
    if isinstance(tiling, Direct) and tiling.teams > 1 and case.size.m * case.size.n > _TINY_RESULT:
        return False
    has_registers = info.kind in ("discrete", "cpu") or isinstance(tiling, OnMatrixUnits)
    return has_registers or tiling.is_light(info, case.kind)
