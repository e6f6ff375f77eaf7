"""The parameter sets that are worth trying: the tuner's search space, and the defaults' source."""

from __future__ import annotations

from collections.abc import Mapping

from gcrun.ops.matmul.matrix_tilings import Coopmat, Coopmat2, Packed
from gcrun.ops.matmul.tilings import Direct, Dots, Tiled, Tiling

SPLITS = (1, 2, 4, 8, 16, 32)

FOR_GPUS: Mapping[str, tuple[Tiling, ...]] = {
    "tiled": (
        Tiled(tile_m=256, tile_n=128, tile_k=16, thread_m=16, thread_n=8, buffers=1),
        Tiled(tile_m=128, tile_n=128, tile_k=32, thread_m=8, thread_n=8, buffers=1),
        Tiled(tile_m=128, tile_n=64, tile_k=32, thread_m=8, thread_n=4, buffers=1),
        Tiled(tile_m=64, tile_n=64, tile_k=32, thread_m=8, thread_n=4, buffers=1),
        Tiled(tile_m=64, tile_n=64, tile_k=16, thread_m=8, thread_n=4, buffers=1),
        Tiled(tile_m=64, tile_n=64, tile_k=64, thread_m=8, thread_n=4, slices=2, buffers=1),
        Tiled(tile_m=32, tile_n=64, tile_k=64, thread_m=8, thread_n=4, slices=4, buffers=1),
        Tiled(tile_m=32, tile_n=32, tile_k=64, thread_m=4, thread_n=4, slices=4),
        Tiled(tile_m=32, tile_n=32, tile_k=128, thread_m=8, thread_n=4, slices=8, buffers=1),
        Tiled(tile_m=32, tile_n=32, tile_k=32, thread_m=4, thread_n=4, slices=2, buffers=1),
        Tiled(tile_m=16, tile_n=32, tile_k=128, thread_m=4, thread_n=4, slices=8, buffers=1),
    ),
    "direct": (
        Direct(rows=4, lanes=4, slices=64),
        Direct(rows=4, lanes=8, slices=32),
        Direct(rows=4, lanes=8, slices=16),
        Direct(rows=8, lanes=8, slices=8),
        Direct(rows=8, lanes=8, slices=16),
        Direct(rows=8, lanes=8, slices=8, quads=2),
    ),
    "gemv": (
        Direct(rows=1, lanes=4, slices=128),
        Direct(rows=1, lanes=8, slices=128),
        Direct(rows=1, lanes=16, slices=32, steps=2),
        Direct(rows=1, lanes=32, slices=16, steps=2),
        Direct(rows=1, lanes=16, slices=8, steps=2),
    ),
    "dots": (
        Dots(tile_m=128, tile_n=128, tile_k=64, thread_m=8, thread_n=8),
        Dots(tile_m=128, tile_n=64, tile_k=64, thread_m=8, thread_n=8),
        Dots(tile_m=64, tile_n=64, tile_k=64, thread_m=8, thread_n=4),
        Dots(tile_m=64, tile_n=64, tile_k=128, thread_m=8, thread_n=4),
        Dots(tile_m=64, tile_n=64, tile_k=128, thread_m=4, thread_n=4),
        Dots(tile_m=32, tile_n=32, tile_k=128, thread_m=4, thread_n=4),
    ),
    "coopmat": (
        Coopmat(tile_m=128, tile_n=128, tile_k=32, groups_m=2, groups_n=2),
        Coopmat(tile_m=128, tile_n=64, tile_k=64, groups_m=2, groups_n=2),
        Coopmat(tile_m=64, tile_n=64, tile_k=64, groups_m=2, groups_n=2),
        Coopmat(tile_m=64, tile_n=64, tile_k=32, groups_m=2, groups_n=2),
        Coopmat(tile_m=32, tile_n=32, tile_k=128, groups_m=2, groups_n=2, slices=2),
        Coopmat(tile_m=16, tile_n=32, tile_k=256, groups_m=1, groups_n=2, slices=4),
        Coopmat(tile_m=16, tile_n=16, tile_k=256, groups_m=1, groups_n=1, slices=8),
        Coopmat(tile_m=16, tile_n=16, tile_k=128, groups_m=1, groups_n=1, slices=4),
    ),
    "coopmat2": (
        Coopmat2(tile_m=128, tile_n=128, tile_k=32, invocations=128, steps=8),
        Coopmat2(tile_m=128, tile_n=64, tile_k=64, invocations=128, steps=4),
        Coopmat2(tile_m=64, tile_n=64, tile_k=64, invocations=128, steps=4),
    ),
    "packed": (
        Packed(units_m=4, units_n=4, groups_m=2, groups_n=2, stages=3, band=32),
        Packed(units_m=4, units_n=2, groups_m=2, groups_n=2, stages=2, band=16),
        Packed(units_m=2, units_n=2, groups_m=2, groups_n=2, stages=4, band=16),
    ),
}

# A software driver compiles for seconds what a GPU's does at once, so these are small.
FOR_CPUS: Mapping[str, tuple[Tiling, ...]] = {
    "cpu": tuple(Direct(rows=rows, lanes=8) for rows in (16, 8)),
    "gemv": (Direct(rows=1, lanes=8),),
    "direct": (Direct(rows=4, lanes=4, slices=4),),
    "tiled": (Tiled(tile_m=32, tile_n=32, tile_k=8, thread_m=4, thread_n=4, buffers=1),),
    "dots": (Dots(tile_m=32, tile_n=16, tile_k=16, thread_m=8, thread_n=4),),
    "coopmat": (Coopmat(tile_m=16, tile_n=16, tile_k=16, groups_m=2, groups_n=1, slices=2),),
    "packed": (Packed(units_m=2, units_n=1, groups_m=1, groups_n=2),),
}
