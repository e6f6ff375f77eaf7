"""The parameters of the GEMM shaders that use cooperative matrices."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from dataclasses import dataclass

from gcrun import toolchain
from gcrun.backends.info import DeviceInfo, MatrixTile
from gcrun.core.dtypes import DataType
from gcrun.core.errors import UnsupportedError
from gcrun.core.sizes import ceil_div
from gcrun.ops.matmul import elements
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import GivenTile, Kind, Tiling, pinned_loads, require
from gcrun.runtime.device import Device

# The type of the factors and of the sums, the first glslang that has them, and the features.
_HALVES = (DataType.F16, DataType.F32, (13,), {"shaderFloat16"})
_BFLOAT_FEATURES = {"shaderBFloat16Type", "shaderBFloat16CooperativeMatrix", "shaderInt16"}
_UNITS: Mapping[Kind, tuple[DataType, DataType, tuple[int, ...], set[str]]] = {
    Kind.F32: _HALVES,
    Kind.F16: _HALVES,
    Kind.BF16: (DataType.BF16, DataType.F32, (15, 3), _BFLOAT_FEATURES),
    Kind.I8: (DataType.S8, DataType.S32, (13,), {"shaderInt8"}),
}


def matrix_unit(info: DeviceInfo, kind: Kind) -> MatrixTile | None:
    """The device's largest cooperative matrix for `kind`, if the shaders can use it."""
    factor, sums, release, features = _UNITS[kind]
    types = (factor, factor, sums)
    tiles = [t for t in info.matrix_tiles if t[3:] == types and {*t[:3]} <= {8, 16, 32, 64}]
    usable = (
        tiles
        and {*features, "vulkanMemoryModel", "vulkanMemoryModelDeviceScope"} <= info.features
        and info.subgroup_sizes
        and toolchain.glslang().release >= release
    )
    return max(tiles, key=lambda tile: tile.m * tile.n * tile.k) if usable else None


@dataclass(frozen=True, kw_only=True)
class OnMatrixUnits(Tiling):
    def unit(self, info: DeviceInfo, kind: Kind) -> MatrixTile:
        unit = matrix_unit(info, kind)
        if unit is None:
            raise UnsupportedError(
                f"it needs cooperativeMatrix for {kind.value}, a known subgroup size "
                f"and glslang {'.'.join(map(str, _UNITS[kind][2]))} or newer"
            )
        return unit

    def subgroup_size(self, info: DeviceInfo) -> int:
        return min(info.subgroup_sizes, key=lambda size: abs(size - 32))

    def constants(self, info: DeviceInfo, kind: Kind) -> dict[str, int]:
        unit = self.unit(info, kind)
        sizes = {"UNIT_M": unit.m, "UNIT_N": unit.n, "UNIT_K": unit.k}
        return {**super().constants(info, kind), **sizes, "SUBGROUP": self.subgroup_size(info)}

    @abc.abstractmethod
    def _counts(self, info: DeviceInfo, kind: Kind) -> dict[str, int]:
        """The defines by which times.glsl repeats code."""

    def defines(self, info: DeviceInfo, kind: Kind) -> dict[str, int | str]:
        defines: dict[str, int | str] = {**self._counts(info, kind), **pinned_loads(info)}
        if kind.element_size == 2 and "storageBuffer16BitAccess" in info.features:
            defines["HALF_STORES"] = 1  # or half a word would take two atomics
        return defines

    def check(self, info: DeviceInfo, kind: Kind) -> None:
        super().check(info, kind)
        for name, count in self._counts(info, kind).items():
            require(count <= 32, f"it makes {name.lower()} {count}, and at most 32 are written out")


def _strip_bytes(unit: MatrixTile, subgroups: int, columns: int) -> int:
    """What strips.glsl takes for panels so wide."""
    return 4 * subgroups * unit.m * (columns + 8)


@dataclass(frozen=True, kw_only=True)
class Coopmat(OnMatrixUnits, GivenTile):
    shader = "coopmat"

    groups_m: int
    groups_n: int
    slices: int = 1
    buffers: int = 1

    def threads(self, info: DeviceInfo) -> int:
        return self.groups_m * self.groups_n * self.slices * self.subgroup_size(info)

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        unit, subgroups = self.unit(info, kind), self.groups_m * self.groups_n * self.slices
        buffer = 2 * self.tile_k * (self.tile_m + self.tile_n) + 32 * max(unit[:3])
        strips = _strip_bytes(unit, subgroups, self.tile_n // self.groups_n)
        return max(self.buffers * buffer, strips)

    def loops_per_round(self) -> int:
        return 2

    def _counts(self, info: DeviceInfo, kind: Kind) -> dict[str, int]:
        unit, octets = self.unit(info, kind), 8 * self.threads(info)
        return {
            "UNITS_M": self.tile_m // self.groups_m // unit.m,
            "UNITS_N": self.tile_n // self.groups_n // unit.n,
            "LATER_STEPS": self.tile_k // self.slices // unit.k - 1,
            "A_LOADS": ceil_div(self.tile_m * self.tile_k, octets),
            "B_LOADS": ceil_div(self.tile_n * self.tile_k, octets),
        }

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(kind.element_size == 2, "it multiplies only f16 and bf16")
        unit, tile = self.unit(info, kind), self.tile(info, kind)
        steps = (self.groups_m * unit.m, self.groups_n * unit.n, self.slices * unit.k)
        require(
            all(n % step == 0 for n, step in zip(tile, steps, strict=True)),
            f"its tile must be a multiple of {'x'.join(map(str, steps))}",
        )
        require(self.buffers <= 2, "buffers must be 1 or 2")


@dataclass(frozen=True, kw_only=True)
class Unpacked(OnMatrixUnits):
    shader = "unpacked"

    units_m: int
    units_n: int
    groups_m: int = 1
    groups_n: int = 1
    slices: int = 1
    stages: int = 2

    def unit(self, info: DeviceInfo, kind: Kind) -> MatrixTile:
        unit = super().unit(info, kind)
        require(
            unit[:3] == (elements.SIDE,) * 3 and self.subgroup_size(info) == elements.LANES,
            "it needs 16x16x16 matrices and subgroups of 32",
        )
        return unit

    def tile(self, info: DeviceInfo, kind: Kind) -> tuple[int, int, int]:
        rows, columns = self.groups_m * self.units_m, self.groups_n * self.units_n
        return rows * elements.SIDE, columns * elements.SIDE, 32 * self.stages * self.slices

    def threads(self, info: DeviceInfo) -> int:
        return self.groups_m * self.groups_n * self.slices * elements.LANES

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        subgroups = self.groups_m * self.groups_n * self.slices
        return _strip_bytes(self.unit(info, kind), subgroups, self.units_n * elements.SIDE)

    def loops_per_round(self) -> int:
        return 2

    def _counts(self, info: DeviceInfo, kind: Kind) -> dict[str, int]:
        return {"UNITS_M": self.units_m, "UNITS_N": self.units_n, "STAGES": self.stages}

    def launch_constants(self, size: Axes, values: Mapping[str, object]) -> dict[str, int]:
        return {"RAGGED": size.k % 8 != 0}

    def probed_constants(self, device: Device, kind: Kind) -> Mapping[str, int]:
        orders = elements.pair_orders(device, kind)
        if orders is None:
            raise UnsupportedError("it does not know how this device spreads a matrix over lanes")
        return orders

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(kind.element_size == 2, "it multiplies only f16 and bf16")
        self.unit(info, kind)


@dataclass(frozen=True, kw_only=True)
class Packed(OnMatrixUnits):
    shader = "packed"
    splits_tail = False  # the two parts would each pack their operands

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
        return max(
            _strip_bytes(unit, self.groups_m * self.groups_n, self.units_n * unit.n), packing
        )

    def loops_per_round(self) -> int:
        return 64 * self.stages * (self.units_m + 1) * (self.units_n + 1)

    def defines(self, info: DeviceInfo, kind: Kind) -> dict[str, int | str]:
        return {**super().defines(info, kind), "Piece": f"uvec{self.piece_words(info, kind)}"}

    def _counts(self, info: DeviceInfo, kind: Kind) -> dict[str, int]:
        unit, parts = self.unit(info, kind), 2 if kind is Kind.F32 else 1
        per_piece = self.piece_words(info, kind) * (4 if kind is Kind.I8 else 2)
        counts = {"UNITS_M": self.units_m, "UNITS_N": self.units_n, "STAGES": self.stages}
        for side, units, lines in (("A", self.units_m, unit.m), ("B", self.units_n, unit.n)):
            share = lines * unit.k // self.subgroup_size(info)
            counts[f"{side}_FRAGMENTS"] = units * parts
            counts[f"{side}_LOADS"] = units * parts * ceil_div(share, per_piece)
            counts[f"{side}_ELEMENTS"] = share
        return counts

    def piece_words(self, info: DeviceInfo, kind: Kind) -> int:
        """The words that an invocation reads at once: its share of a matrix, and at most a row."""
        unit, per_word = self.unit(info, kind), 4 if kind is Kind.I8 else 2
        share = min(unit.m, unit.n) * unit.k // self.subgroup_size(info)
        return min(share // per_word, min(unit.n, unit.k) // per_word, 4)

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(self.stages <= 4, "stages must be at most 4")
        require(self.piece_words(info, kind) >= 2, "the device's matrices are too small for it")
