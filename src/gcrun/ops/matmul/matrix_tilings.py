"""The parameters of the GEMM shaders that use cooperative matrices."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from gcrun import toolchain
from gcrun.backends.info import DeviceInfo, MatrixTile
from gcrun.core.dtypes import DataType
from gcrun.core.errors import UnsupportedError
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import GivenTile, Kind, Tiling, require

# The parameters from which coopmat2.comp works out where a row starts.
_PLACES = (
    *("a_offset", "a_stride", "a_batch", "b_offset", "b_stride", "b_batch"),
    *("d_offset", "d_row", "d_split", "d_batch"),
)


def matrix_unit(info: DeviceInfo, kind: Kind) -> MatrixTile | None:
    """The device's largest cooperative matrix for `kind`, if the shaders can use it."""
    if kind is Kind.I8:
        types, needed = (DataType.S8, DataType.S8, DataType.S32), "shaderInt8"
    else:
        types, needed = (DataType.F16, DataType.F16, DataType.F32), "shaderFloat16"
    tiles = [t for t in info.matrix_tiles if t[3:] == types and {*t[:3]} <= {8, 16, 32, 64}]
    usable = (
        tiles
        and {needed, "vulkanMemoryModel", "vulkanMemoryModelDeviceScope"} <= info.features
        and info.subgroup_sizes
        and toolchain.glslang().release >= (13,)
    )
    return max(tiles, key=lambda tile: tile.m * tile.n * tile.k) if usable else None


@dataclass(frozen=True, kw_only=True)
class OnMatrixUnits(Tiling):
    def unit(self, info: DeviceInfo, kind: Kind) -> MatrixTile:
        unit = matrix_unit(info, kind)
        if unit is None:
            raise UnsupportedError(
                f"it needs cooperativeMatrix for {kind.value}, subgroup size control "
                "and glslang 13 or newer"
            )
        return unit

    def subgroup_size(self, info: DeviceInfo) -> int:
        return min(info.subgroup_sizes, key=lambda size: abs(size - 32))

    def constants(self, info: DeviceInfo, kind: Kind) -> dict[str, int]:
        unit = self.unit(info, kind)
        sizes = {"UNIT_M": unit.m, "UNIT_N": unit.n, "UNIT_K": unit.k}
        return {**super().constants(info, kind), **sizes, "SUBGROUP": self.subgroup_size(info)}


@dataclass(frozen=True, kw_only=True)
class Coopmat(OnMatrixUnits, GivenTile):
    shader = "coopmat"

    groups_m: int
    groups_n: int
    slices: int = 1

    def threads(self, info: DeviceInfo) -> int:
        return self.groups_m * self.groups_n * self.slices * self.subgroup_size(info)

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        unit, depth = self.unit(info, kind), self.tile_k
        tiles = sum(n * depth + 8 * max(n, depth) for n in (self.tile_m, self.tile_n))
        return 2 * tiles + 4 * self.groups_m * self.groups_n * self.slices * unit.m * unit.n

    def loops_per_round(self) -> int:
        return self.tile_k * (self.tile_m + 8) * (self.tile_n + 8) // 64

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(kind is Kind.F16, "it multiplies only f16")
        unit = self.unit(info, kind)
        steps = (self.groups_m * unit.m, self.groups_n * unit.n, self.slices * unit.k)
        require(
            all(n % step == 0 for n, step in zip(self.tile(info, kind), steps, strict=True)),
            f"its tile must be a multiple of {'x'.join(map(str, steps))}",
        )
        require(
            all(
                n * self.tile_k % (4 * self.threads(info)) == 0 for n in (self.tile_m, self.tile_n)
            ),
            "every invocation must load the same number of quads",
        )


@dataclass(frozen=True, kw_only=True)
class Packed(OnMatrixUnits):
    shader = "packed"

    units_m: int
    units_n: int
    groups_m: int
    groups_n: int
    stages: int = 2
    as_held: int = 1

    def tile(self, info: DeviceInfo, kind: Kind) -> tuple[int, int, int]:
        unit = self.unit(info, kind)
        rows, columns = self.groups_m * self.units_m, self.groups_n * self.units_n
        return rows * unit.m, columns * unit.n, self.stages * unit.k

    def threads(self, info: DeviceInfo) -> int:
        return self.groups_m * self.groups_n * self.subgroup_size(info)

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        unit = self.unit(info, kind)
        packing = 64 * 72 * (4 if kind is Kind.F32 else 2)
        return max(4 * self.groups_m * self.groups_n * self.units_n * unit.m * unit.n, packing)

    def loops_per_round(self) -> int:
        return 64 * self.stages * (self.units_m + 1) * (self.units_n + 1)

    def holds_epilogue(self, info: DeviceInfo, kind: Kind) -> bool:
        return info.vendor != "nvidia"

    def defines(self, info: DeviceInfo, kind: Kind) -> dict[str, int | str]:
        return {"Piece": f"uvec{self.piece_words(info, kind)}"}

    def piece_words(self, info: DeviceInfo, kind: Kind) -> int:
        """The words that an invocation reads at once: its share of a matrix, and at most a row."""
        unit, per_word = self.unit(info, kind), 4 if kind is Kind.I8 else 2
        share = min(unit.m, unit.n) * unit.k // self.subgroup_size(info)
        return min(share // per_word, min(unit.n, unit.k) // per_word, 4)

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(self.stages <= 4, "stages must be at most 4")
        require(self.piece_words(info, kind) >= 2, "the device's matrices are too small for it")


@dataclass(frozen=True, kw_only=True)
class Coopmat2(OnMatrixUnits, GivenTile):
    shader = "coopmat2"

    invocations: int = 256
    steps: int = 8

    def threads(self, info: DeviceInfo) -> int:
        return self.invocations

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        return 0

    def loops_per_round(self) -> int:
        return 2

    def launch_constants(self, size: Axes, values: Mapping[str, object]) -> dict[str, int]:
        steps = (values.get(name, 0) for name in _PLACES)
        return {"OCTETS": all(isinstance(step, int) and step % 8 == 0 for step in steps)}

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(kind is Kind.F16, "it multiplies only f16")
        needed = (
            "WorkgroupScope",
            "FlexibleDimensions",
            "TensorAddressing",
            "PerElementOperations",
        )
        require(
            all(f"cooperativeMatrix{name}" in info.features for name in needed)
            and toolchain.glslang().release >= (15, 1),
            "it needs VK_NV_cooperative_matrix2 and glslang 15.1 or newer",
        )
        self.unit(info, kind)
        require(self.invocations in (128, 256), "invocations must be 128 or 256")
        require(
            self.tile_m % 32 == self.tile_n % 32 == self.tile_k % 16 == 0
            and max(self.tile(info, kind)) <= 256,
            "its tile must be a multiple of 32x32x16, and at most 256 a side",
        )
