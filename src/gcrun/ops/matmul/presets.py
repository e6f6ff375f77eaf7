"""The parameter sets that are worth trying: the tuner's search space, and the defaults' source."""

from __future__ import annotations

from collections.abc import Mapping

from gcrun.ops.matmul.matrix_tilings import Coopmat, Packed, Unpacked
from gcrun.ops.matmul.tilings import Direct, Dots, Swept, Tiled, Tiling


def _table(family: type[Tiling], heading: str, *rows: tuple[int, ...]) -> tuple[Tiling, ...]:
    return tuple(family(**dict(zip(heading.split(), row, strict=True))) for row in rows)


FOR_GPUS: Mapping[str, tuple[Tiling, ...]] = {
    "tiled": _table(
        Tiled,
        "tile_m tile_n tile_k thread_m thread_n slices buffers",
        (256, 128, 16, 16, 8, 1, 1),
        (192, 128, 32, 8, 8, 1, 1),
        (128, 128, 32, 8, 8, 1, 1),
        (128, 128, 16, 16, 8, 1, 1),
        (128, 64, 16, 8, 8, 1, 1),
        (96, 64, 32, 12, 4, 1, 1),
        (64, 64, 32, 8, 4, 1, 1),
        (64, 64, 16, 8, 4, 1, 1),
        (48, 128, 32, 12, 4, 1, 1),
        (48, 32, 128, 12, 4, 8, 1),
        (32, 128, 32, 8, 4, 1, 1),
        (32, 64, 64, 8, 4, 4, 1),
        (32, 32, 128, 8, 4, 8, 1),
        (32, 32, 32, 4, 4, 2, 1),
        (32, 32, 32, 4, 4, 1, 1),
        (16, 64, 64, 8, 4, 4, 1),
        (16, 32, 128, 4, 4, 8, 1),
    ),
    "direct": _table(
        Direct,
        "rows lanes slices steps",
        (4, 1, 128, 2),
        (4, 4, 64, 1),
        (4, 4, 32, 2),
        (4, 8, 32, 1),
        (4, 8, 16, 1),
        (8, 4, 32, 1),
        (8, 8, 8, 1),
        (8, 8, 16, 1),
    ),
    "gemv": _table(
        Direct,
        "rows lanes slices steps",
        (1, 1, 128, 2),
        (1, 4, 128, 1),
        (1, 8, 128, 1),
        (1, 16, 32, 2),
        (1, 16, 8, 2),
        (1, 4, 32, 1),
    ),
    "batched": _table(
        Direct,
        "rows lanes teams steps",
        (8, 4, 32, 1),
        (4, 4, 32, 1),
        (4, 2, 64, 1),
        (2, 4, 32, 2),
    ),
    "dots": _table(
        Dots,
        "tile_m tile_n tile_k thread_m thread_n",
        (128, 64, 64, 8, 8),
        (64, 64, 64, 8, 4),
        (64, 64, 128, 4, 4),
        (32, 32, 128, 4, 4),
    ),
    "coopmat": _table(
        Coopmat,
        "tile_m tile_n tile_k groups_m groups_n slices buffers",
        (256, 96, 64, 4, 2, 1, 1),
        (192, 160, 64, 4, 2, 1, 1),
        (192, 128, 64, 4, 2, 1, 1),
        (192, 64, 64, 4, 2, 1, 1),
        (128, 160, 64, 4, 2, 1, 1),
        (128, 128, 64, 2, 2, 1, 1),
        (128, 128, 64, 2, 4, 1, 1),
        (128, 64, 64, 2, 2, 1, 1),
        (128, 64, 32, 2, 2, 1, 1),
        (96, 128, 64, 2, 4, 1, 1),
        (96, 64, 128, 2, 2, 2, 1),
        (64, 128, 64, 2, 2, 1, 1),
        (64, 96, 128, 2, 2, 2, 1),
        (64, 64, 128, 2, 2, 2, 1),
        (64, 64, 64, 2, 2, 1, 1),
        (32, 128, 128, 1, 4, 2, 1),
        (32, 64, 64, 2, 2, 1, 1),
        (32, 32, 128, 2, 2, 2, 1),
        (32, 32, 32, 1, 1, 1, 1),
        (16, 32, 256, 1, 1, 4, 1),
        (16, 16, 16, 1, 1, 1, 1),
    ),
    "unpacked": _table(
        Unpacked,
        "units_m units_n groups_m groups_n slices stages",
        (1, 1, 1, 1, 8, 2),
        (1, 1, 1, 1, 4, 2),
        (1, 1, 1, 1, 1, 1),
        (1, 2, 1, 1, 8, 2),
        (1, 2, 1, 1, 4, 2),
        (1, 4, 1, 1, 4, 2),
        (2, 2, 1, 1, 8, 2),
        (2, 2, 1, 1, 4, 2),
        (2, 2, 2, 2, 1, 2),
        (2, 3, 1, 1, 8, 2),
        (3, 3, 1, 1, 4, 2),
    ),
    "packed": _table(
        Packed,
        "units_m units_n groups_m groups_n stages band",
        (4, 4, 2, 2, 3, 32),
        (4, 4, 2, 2, 3, 16),
        (4, 2, 2, 2, 2, 16),
        (2, 2, 2, 2, 4, 16),
        (2, 2, 2, 2, 2, 16),
    ),
}

# A software driver compiles for seconds what a GPU's does at once, so these are small.
FOR_CPUS: Mapping[str, tuple[Tiling, ...]] = {
    "cpu": (Direct(rows=8, lanes=8), Direct(rows=16, lanes=8), Direct(rows=32, lanes=8, quads=2)),
    "swept": _table(Swept, "rows lanes chunk chunks", (64, 8, 8, 2), (256, 8, 32, 4)),
    "gemv": (Direct(rows=1, lanes=8),),
    "direct": (Direct(rows=4, lanes=4, slices=4),),
    "tiled": (Tiled(tile_m=32, tile_n=32, tile_k=8, thread_m=4, thread_n=4, buffers=1),),
    "batched": (Direct(rows=4, lanes=2, teams=4),),
    "dots": (Dots(tile_m=32, tile_n=16, tile_k=16, thread_m=8, thread_n=4),),
    "coopmat": (Coopmat(tile_m=16, tile_n=16, tile_k=16, groups_m=2, groups_n=1, slices=2),),
    "packed": (Packed(units_m=2, units_n=1, groups_m=1, groups_n=2),),
}
