"""Each GEMM shader's parameters, and what follows from them. shaders/gemm has the pictures."""

from __future__ import annotations

import abc
import enum
from dataclasses import asdict, dataclass
from typing import ClassVar

from gcrun import toolchain
from gcrun.backends.info import DeviceInfo, MatrixTile
from gcrun.core.dtypes import DataType
from gcrun.core.errors import UnsupportedError
from gcrun.ops.plan import ceil_div


class Kind(enum.Enum):
    """What a product multiplies. The name is the shaders' define."""

    F32 = "f32"
    F16 = "f16"
    I8 = "8-bit"


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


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
class Tiling(abc.ABC):
    shader: ClassVar[str]

    splits: int = 1  # workgroups that share out K, to be added up by a second dispatch
    band: int = 8

    @abc.abstractmethod
    def tile(self, info: DeviceInfo, kind: Kind) -> tuple[int, int, int]:
        """The rows and columns of a workgroup, and the K that one round of its loop takes."""

    @abc.abstractmethod
    def threads(self, info: DeviceInfo) -> int: ...

    @abc.abstractmethod
    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int: ...

    @abc.abstractmethod
    def loops_per_round(self) -> int:
        """At most this many loop iterations make a round, even if a driver unrolls nothing."""

    @abc.abstractmethod
    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None: ...

    def check(self, info: DeviceInfo, kind: Kind) -> None:
        """Raise UnsupportedError unless the device can run it."""
        self._check_shape(info, kind)
        limits, threads, shared = info.limits, self.threads(info), self.shared_bytes(info, kind)
        most = min(limits.max_workgroup_invocations, limits.max_workgroup_size[0])
        require(threads <= most, f"it needs {threads} invocations; max_workgroup_size is {most}")
        require(
            shared <= limits.max_shared_bytes,
            f"it needs {shared} bytes of shared memory; the limit is {limits.max_shared_bytes}",
        )

    def is_light(self, info: DeviceInfo, kind: Kind) -> bool:
        """Whether an invocation holds so few sums that any GPU has registers for them."""
        rows, columns, _ = self.tile(info, kind)
        return rows * columns * getattr(self, "slices", 1) <= 32 * self.threads(info)

    def holds_epilogue(self, info: DeviceInfo, kind: Kind) -> bool:
        """Beside an epilogue NVIDIA's compiler stops unrolling a large tile, which then runs up to
        eight times slower. A second dispatch for the epilogue costs far less."""
        return info.vendor != "nvidia" or self.is_light(info, kind)

    def constants(self, info: DeviceInfo, kind: Kind) -> dict[str, int]:
        values = {name.upper(): value for name, value in asdict(self).items()}
        return {**values, "THREADS": self.threads(info)}

    def subgroup_size(self, info: DeviceInfo) -> int | None:
        return None


@dataclass(frozen=True, kw_only=True)
class Tiled(Tiling):
    shader = "tiled"

    tile_m: int
    tile_n: int
    tile_k: int
    thread_m: int
    thread_n: int
    slices: int = 1
    buffers: int = 2
    lanes: int = 8
    pin: int = 1

    def tile(self, info: DeviceInfo, kind: Kind) -> tuple[int, int, int]:
        return self.tile_m, self.tile_n, self.tile_k

    def threads(self, info: DeviceInfo) -> int:
        return self.tile_m // self.thread_m * (self.tile_n // self.thread_n) * self.slices

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        gap = max(1, 32 // self.tile_k)
        tiles = self.buffers * self.tile_k * (self.tile_m + self.tile_n + 2 * gap)
        return 4 * max(tiles, self.slices * self.tile_m * self.tile_n * (self.slices > 1))

    def loops_per_round(self) -> int:
        quads = self.tile_k * (self.tile_m + self.tile_n) // 4
        threads = self.tile_m // self.thread_m * (self.tile_n // self.thread_n) * self.slices
        products = (self.thread_m + 2) * (self.thread_n // 4 + 2) + 4
        return self.tile_k // self.slices * products + 2 * ceil_div(quads, threads) + 20

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(
            self.thread_m % 4 == self.thread_n % 4 == 0,
            "thread_m and thread_n must be multiples of 4",
        )
        require(self.tile_m % self.thread_m == 0, "tile_m must be a multiple of thread_m")
        require(
            self.tile_n % (self.thread_n * self.lanes) == 0,
            "tile_n must be a multiple of thread_n * lanes",
        )
        require(self.tile_k % (4 * self.slices) == 0, "tile_k must be a multiple of 4 * slices")
        require(self.buffers <= 2, "buffers must be 1 or 2")


@dataclass(frozen=True, kw_only=True)
class Direct(Tiling):
    shader = "direct"

    rows: int
    lanes: int
    slices: int = 1
    steps: int = 1
    quads: int = 1

    def tile(self, info: DeviceInfo, kind: Kind) -> tuple[int, int, int]:
        return self.rows, 4 * self.lanes * self.quads, 4 * self.steps * self.slices

    def threads(self, info: DeviceInfo) -> int:
        return self.lanes * self.slices

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        return 16 * (self.threads(info) * self.rows * self.quads if self.slices > 1 else 1)

    def loops_per_round(self) -> int:
        return self.steps * (self.quads * (32 + 6 * self.rows) + 7 * self.rows) + 2 * self.rows + 4

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(self.slices.bit_count() == 1, "slices must be a power of two")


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
class Coopmat(OnMatrixUnits):
    shader = "coopmat"

    tile_m: int
    tile_n: int
    tile_k: int
    groups_m: int
    groups_n: int
    slices: int = 1

    def tile(self, info: DeviceInfo, kind: Kind) -> tuple[int, int, int]:
        return self.tile_m, self.tile_n, self.tile_k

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

    def piece_words(self, info: DeviceInfo, kind: Kind) -> int:
        """The words that an invocation reads at once: its share of a matrix, and at most a row."""
        unit, per_word = self.unit(info, kind), 4 if kind is Kind.I8 else 2
        share = min(unit.m, unit.n) * unit.k // self.subgroup_size(info)
        return min(share // per_word, min(unit.n, unit.k) // per_word, 4)

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(self.piece_words(info, kind) >= 2, "the device's matrices are too small for it")


@dataclass(frozen=True, kw_only=True)
class Coopmat2(OnMatrixUnits):
    shader = "coopmat2"

    tile_m: int
    tile_n: int
    tile_k: int
    invocations: int = 256
    steps: int = 8

    def tile(self, info: DeviceInfo, kind: Kind) -> tuple[int, int, int]:
        return self.tile_m, self.tile_n, self.tile_k

    def threads(self, info: DeviceInfo) -> int:
        return self.invocations

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        return 0

    def loops_per_round(self) -> int:
        return 2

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
