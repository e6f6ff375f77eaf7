"""Measuring the most arithmetic and memory traffic that a device can sustain."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gcrun.bench.timing.formats import figure
from gcrun.bench.timing.sampling import measure
from gcrun.core.dtypes import Array, DataType
from gcrun.core.errors import GCError, GCWarning
from gcrun.core.resources import SHADERS
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import Kernel
from gcrun.runtime.tensor import GCTensor, tensor
from gcrun.testing.validation.validator import validate

_FOLDER = SHADERS / "bench"
_THREADS = 128  # the most that every device takes


@dataclass(frozen=True)
class Ceilings:
    """Operations and bytes per second; None for what the device lacks or got wrong.

    `f32` counts a multiply-add as two. `f16_matrix` and `int8_matrix` are the matrix units' rates
    with 32-bit sums. `bandwidth` counts both the reads and the writes of a large copy.
    """

    f32: float | None
    f16_matrix: float | None
    int8_matrix: float | None
    bandwidth: float | None

    def __str__(self) -> str:
        rates = {
            "F32 {} GFLOP/s": self.f32,
            "F16 matrix {} GFLOP/s": self.f16_matrix,
            "8-bit matrix {} GOP/s": self.int8_matrix,
            "copy {} GB/s": self.bandwidth,
        }
        return ", ".join(text.format(figure(rate / 1e9)) for text, rate in rates.items() if rate)


def ceilings(device: DeviceLike = None, *, seconds: float = 0.3) -> Ceilings:
    """Measure a device's ceilings, for about `seconds` each, with shaders that do nothing else."""
    opened = as_device(device)
    opened.info.check_timing()
    probes: dict[str, Callable[[Device, float], float | None]] = {
        "f32": _arithmetic,
        "f16_matrix": functools.partial(_matrix, DataType.F16, DataType.F32),
        "int8_matrix": functools.partial(_matrix, DataType.S8, DataType.S32),
        "bandwidth": _bandwidth,
    }
    found: dict[str, float | None] = dict.fromkeys(probes)
    if not opened.info.is_gpu:  # it emulates matrices, and hoists their product out of the loop
        del probes["f16_matrix"], probes["int8_matrix"]
    for name, probe in probes.items():
        try:
            found[name] = probe(opened, seconds)
        except (GCError, AssertionError) as error:
            if not opened.internal.usable:
                raise
            warnings.warn(f"no {name} ceiling: {error}", GCWarning, stacklevel=2)
    return Ceilings(**found)


def _best_time(
    launch: Callable[[], object], result: GCTensor, expected: Array | int, seconds: float
) -> float:
    """The fastest sample, since a ceiling is the best that the device can do."""
    launch()
    validate(result, expected)
    return min(measure(launch, device=result.device, seconds=seconds).samples)


def _arithmetic(device: Device, seconds: float) -> float:
    groups, rounds = (8192, 256) if device.info.is_gpu else (256, 32)
    kernel = Kernel(_FOLDER / "arithmetic.comp", device=device)
    sums = tensor(np.zeros((groups, _THREADS), np.float32), device=device)
    launch = functools.partial(kernel[groups], sums=sums, scale=1.0, step=1.0, rounds=rounds)
    multiply_adds = 12 * 16 * rounds
    expected = np.broadcast_to(
        12 * np.arange(_THREADS) + sum(range(12)) + multiply_adds, sums.shape
    )
    return 2 * multiply_adds * sums.info.size / _best_time(launch, sums, expected, seconds)


def _matrix(operand: DataType, total: DataType, device: Device, seconds: float) -> float | None:
    info = device.info
    tiles = [t for t in info.matrix_tiles if (t.a, t.b, t.result) == (operand, operand, total)]
    if not tiles:
        return None
    m, n, k, *_ = max(tiles, key=lambda tile: tile.m * tile.n * tile.k)
    groups, rounds = (4096, 1024) if info.is_gpu else (16, 32)
    kernel = Kernel(
        _FOLDER / "matrix.comp",
        defines={"IN": operand.internal.glsl, "SUM": total.internal.glsl},
        device=device,
        subgroup_size=info.subgroup_size if info.subgroup_size in info.subgroup_sizes else None,
    )
    sums = tensor(
        np.zeros((groups, _THREADS // info.subgroup_size, m, n), total.dtype), device=device
    )
    launch = functools.partial(kernel[groups], sums=sums, M=m, N=n, K=k, one=1, rounds=rounds)
    multiply_adds = 4 * k * rounds
    return 2 * multiply_adds * sums.info.size / _best_time(launch, sums, multiply_adds + 6, seconds)


def _bandwidth(device: Device, seconds: float) -> float:
    """The best of a few workgroup shapes, since drivers differ in which they like."""
    info, limits = device.info, device.info.limits
    wanted = min(2**28 if info.is_gpu else 2**25, info.memory_bytes // 8 or 2**26)
    size = min(wanted, limits.max_storage_bytes) // 2**14 * 2**14
    data = np.arange(size // 4, dtype=np.uint32)
    data *= np.uint32(2654435761)  # scrambled, or a GPU might compress it
    source, target = tensor(data, device=device), tensor(data, device=device)
    kernel = Kernel(_FOLDER / "copy.comp", device=device)
    widest = min(limits.max_workgroup_invocations, limits.max_workgroup_size[0])
    times = []
    for threads, pieces in ((_THREADS, 4), (256, 1), (1024, 1)):
        groups = size // (16 * threads * pieces)
        if threads <= widest and groups <= limits.max_workgroup_count[0]:
            target.write(np.zeros_like(data))
            shape = {"THREADS": threads, "PIECES": pieces}
            launch = functools.partial(kernel[groups], source=source, target=target, **shape)
            times.append(_best_time(launch, target, data, seconds / 2))
    return 2 * size / min(times)
