"""A GEMM shader's parameters, and what follows from them. shaders/gemm has the pictures."""

from __future__ import annotations

import abc
import enum
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import ClassVar, NamedTuple

from gcrun.backends.info import DeviceInfo
from gcrun.core.dtypes import DataType
from gcrun.core.errors import UnsupportedError
from gcrun.core.sizes import ceil_div
from gcrun.ops.matmul.problem import Axes
from gcrun.runtime.device import Device


class Kind(enum.Enum):
    """What a product multiplies. The name is the shaders' define."""

    F32 = "f32"
    F16 = "f16"
    BF16 = "bf16"
    I8 = "8-bit"

    @property
    def element_size(self) -> int:
        return 1 if self is Kind.I8 else DataType(self.value).dtype.itemsize


class GemmCase(NamedTuple):
    """All of a product that decides which variant is the fastest."""

    kind: Kind
    size: Axes
    transposes: tuple[bool, bool] = (False, False)
    split: bool = False
    constant_b: bool = False
    gathers: bool = False  # A is the patches of a convolution


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def pinned_loads(info: DeviceInfo) -> dict[str, int | str]:
    """The define behind problem.glsl's pin_loads()."""
    return {"PIN_LOADS": 1} if info.vendor == "nvidia" and info.subgroup_size else {}


@dataclass(frozen=True, kw_only=True)
class Tiling(abc.ABC):
    shader: ClassVar[str]
    splits_tail: ClassVar[bool] = True

    splits: int = 1  # workgroups that share out K, to be added up by a second dispatch
    band: int = 8
    tail: int = 0  # 1: only the tiles of the device's last, partly filled wave are split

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
        require(self.tail <= self.splits_tail, "tail must be 0" + " or 1" * self.splits_tail)
        limits, threads, shared = info.limits, self.threads(info), self.shared_bytes(info, kind)
        most = min(limits.max_workgroup_invocations, limits.max_workgroup_size[0])
        require(threads <= most, f"it needs {threads} invocations; max_workgroup_size is {most}")
        require(
            shared <= limits.max_shared_bytes,
            f"it needs {shared} bytes of shared memory; the limit is {limits.max_shared_bytes}",
        )

    def shader_for(self, info: DeviceInfo, kind: Kind) -> str:
        return self.shader

    def tiles(self, info: DeviceInfo, kind: Kind, size: Axes) -> int:
        """The workgroups that cover a product's results once."""
        rows, columns, _ = self.tile(info, kind)
        return size.batch * ceil_div(size.m, rows) * ceil_div(size.n, columns)

    def workgroups(self, tiles: int) -> int:
        return tiles

    def probed_constants(self, device: Device, kind: Kind) -> Mapping[str, int]:
        """The constants that only running a shader can tell, or UnsupportedError."""
        return {}

    def is_light(self, info: DeviceInfo, kind: Kind) -> bool:
        """Whether an invocation holds so few sums that any GPU has registers for them."""
        rows, columns, _ = self.tile(info, kind)
        return rows * columns * getattr(self, "slices", 1) <= 32 * self.threads(info)

    def constants(self, info: DeviceInfo, kind: Kind) -> dict[str, int]:
        values = {name.upper(): value for name, value in asdict(self).items()}
        return {**values, "THREADS": self.threads(info)}

    def launch_constants(self, size: Axes, values: Mapping[str, object]) -> dict[str, int]:
        """The constants that depend on the product, given the launch's other values."""
        return {}

    def defines(self, info: DeviceInfo, kind: Kind) -> dict[str, int | str]:
        return {}

    def subgroup_size(self, info: DeviceInfo) -> int | None:
        return None


@dataclass(frozen=True, kw_only=True)
class GivenTile(Tiling):
    """A tiling whose tile is among its parameters, and not derived from them."""

    tile_m: int
    tile_n: int
    tile_k: int

    def tile(self, info: DeviceInfo, kind: Kind) -> tuple[int, int, int]:
        return self.tile_m, self.tile_n, self.tile_k


@dataclass(frozen=True, kw_only=True)
class Tiled(GivenTile):
    shader = "tiled"

    thread_m: int
    thread_n: int
    slices: int = 1
    buffers: int = 2
    lanes: int = 8
    pin: int = 1

    def threads(self, info: DeviceInfo) -> int:
        return self.tile_m // self.thread_m * (self.tile_n // self.thread_n) * self.slices

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        gap = max(1, 32 // self.tile_k)
        tiles = self.buffers * self.tile_k * (self.tile_m + self.tile_n + 2 * gap)
        return 4 * max(tiles, self.slices * self.tile_m * self.tile_n * (self.slices > 1))

    def defines(self, info: DeviceInfo, kind: Kind) -> dict[str, int | str]:
        return pinned_loads(info)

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
        require(self.tile_k <= 32 * self.slices, "tile_k must be at most 32 * slices")
        require(self.buffers <= 2, "buffers must be 1 or 2")


@dataclass(frozen=True, kw_only=True)
class Dots(GivenTile):
    shader = "dots"

    thread_m: int
    thread_n: int

    def threads(self, info: DeviceInfo) -> int:
        return self.tile_m // self.thread_m * (self.tile_n // self.thread_n)

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        quads = (self.tile_m + self.tile_n) // 4
        return 16 * (self.tile_k // 4 * (quads + 1) + quads)

    def loops_per_round(self) -> int:
        blocks = self.tile_k * (self.tile_m + self.tile_n) // 16
        return self.tile_k // 4 * (self.thread_m + 4) * (self.thread_n + 4) // 4 + 8 * blocks

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(kind is Kind.I8, "it multiplies only 8-bit values")
        require("shaderIntegerDotProduct" in info.features, "it needs shaderIntegerDotProduct")
        require(
            self.thread_m % 4 == self.thread_n % 4 == self.tile_k % 4 == 0 and self.tile_k <= 128,
            "thread_m, thread_n and tile_k must be multiples of 4, and tile_k at most 128",
        )
        require(
            self.tile_m % self.thread_m == self.tile_n % self.thread_n == 0,
            "tile_m must be a multiple of thread_m, and tile_n of thread_n",
        )
        sides, threads = (self.tile_m, self.tile_n), self.threads(info)
        require(
            all(lines * self.tile_k % (16 * threads) == 0 for lines in sides),
            "every invocation must load the same number of 4x4 blocks",
        )
        require(sum(sides) <= 4 * threads, "it needs an invocation for every four lines")


@dataclass(frozen=True, kw_only=True)
class Direct(Tiling):
    shader = "direct"
    splits_tail = False  # its tiles are too small to leave a tail that counts

    rows: int
    lanes: int
    slices: int = 1
    steps: int = 1
    quads: int = 1
    teams: int = 1

    def shader_for(self, info: DeviceInfo, kind: Kind) -> str:
        long_reads = not info.is_gpu and kind is not Kind.I8 and "shaderInt64" in info.features
        return "direct_long" if long_reads else self.shader

    def tile(self, info: DeviceInfo, kind: Kind) -> tuple[int, int, int]:
        return self.rows, 4 * self.lanes * self.quads, 4 * self.steps * self.slices

    def defines(self, info: DeviceInfo, kind: Kind) -> dict[str, int | str]:
        return {} if info.is_gpu else {"ROW_BY_ROW": 1}

    def tiles(self, info: DeviceInfo, kind: Kind, size: Axes) -> int:
        if size.n == 1:  # flipped: the tile's columns run down the rows
            return size.batch * ceil_div(size.m, self.tile(info, kind)[1])
        return super().tiles(info, kind, size)

    def workgroups(self, tiles: int) -> int:
        return ceil_div(tiles, self.teams)

    def launch_constants(self, size: Axes, values: Mapping[str, object]) -> dict[str, int]:
        flipped = {"FLIP": True, "ROWS": 1} if size.n == 1 and size.m > 1 else {}
        return {"RAGGED": size.k % (4 * self.steps * self.slices) != 0, **flipped}

    def threads(self, info: DeviceInfo) -> int:
        return self.lanes * self.slices * self.teams

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        return 16 * (self.threads(info) * self.rows * self.quads if self.slices > 1 else 1)

    def loops_per_round(self) -> int:
        return self.steps * (self.quads * (32 + 6 * self.rows) + 7 * self.rows) + 2 * self.rows + 4

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(self.slices.bit_count() == 1, "slices must be a power of two")
        require(1 in (self.slices, self.teams), "slices or teams must be 1")


@dataclass(frozen=True, kw_only=True)
class Swept(Tiling):
    shader = "swept"
    splits_tail = False

    rows: int
    lanes: int
    chunk: int
    chunks: int

    def tile(self, info: DeviceInfo, kind: Kind) -> tuple[int, int, int]:
        return self.rows, 4 * self.lanes, self.chunk * self.chunks

    def launch_constants(self, size: Axes, values: Mapping[str, object]) -> dict[str, int]:
        return {"RAGGED": size.k % self.chunk != 0}

    def threads(self, info: DeviceInfo) -> int:
        return self.lanes

    def shared_bytes(self, info: DeviceInfo, kind: Kind) -> int:
        return 16 * self.rows * self.lanes

    def loops_per_round(self) -> int:
        return (self.rows + 4) * (3 * self.chunk * self.chunks + 2)

    def probed_constants(self, device: Device, kind: Kind) -> Mapping[str, int]:
        require(not device.internal.loop_cap, "this driver cuts its long loops short")
        return {}

    def _check_shape(self, info: DeviceInfo, kind: Kind) -> None:
        require(kind is not Kind.I8, "it multiplies only floats")
        require(not info.is_gpu, "it is for software drivers")
        require("shaderInt64" in info.features, "it needs shaderInt64")
        require(self.chunk % 4 == 0, "chunk must be a multiple of 4")
