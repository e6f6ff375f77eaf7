"""The bytes that a shader can reach, and which of them have been written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gcrun.backends.sim.values import Value
from gcrun.core.dtypes import Array

if TYPE_CHECKING:
    from gcrun.spirv.types import Type

# A pointer that may lead to several variables is an address. Each variable gets a window for that,
# far above the addresses of buffers.
_FIRST_WINDOW, _WINDOW = 1 << 62, 1 << 40
# The offset of a pointer whose index has been reported as out of bounds.
STRAY = _WINDOW // 2


@dataclass(eq=False)
class Memory:
    """A buffer, an image, or one shared variable of every workgroup in a batch.

    This is the simulator's `Buffer` handle. `data` is flat uint8. `defined` has a bool for each
    byte, and stores set it; None means that all are defined. A shader finds the memory at
    `address` through a buffer reference. In shared memory each workgroup has `group_bytes`.
    """

    data: Array
    defined: Array | None = None
    address: int = 0
    group_bytes: int = 0
    origins: Array | None = None  # for each byte of shared memory, what made it undefined

    @property
    def is_shared(self) -> bool:
        return self.group_bytes > 0


@dataclass(frozen=True, eq=False)
class Region:
    """The part of a memory that one variable of the shader stands for.

    `variable` is its id in the module, or 0 behind a buffer reference. `slot` is the position among
    the interface's slots, and `element` the place in an array of descriptors.
    """

    memory: Memory
    start: int
    size: int
    name: str
    variable: int = 0
    type: Type | None = None
    slot: int | None = None
    element: int = 0
    is_coherent: bool = False
    is_constant: bool = False  # uniforms and push constants

    @cached_property
    def _views(self) -> dict[np.dtype[Any], Array]:
        return {}

    def part(self, array: Array, dtype: np.dtype[Any]) -> Array:
        """Its share of an array that has an entry for each byte, as whole numbers of a type."""
        part = array if self.memory.is_shared else array[self.start : self.start + self.size]
        return part[: len(part) - len(part) % dtype.itemsize].view(dtype)

    def numbers(self, dtype: np.dtype[Any]) -> Array:
        if dtype not in self._views:
            self._views[dtype] = self.part(self.memory.data, dtype)
        return self._views[dtype]

    def within(self, offset: int) -> int:
        """From an offset in the memory to one in the variable."""
        group_bytes = self.memory.group_bytes
        return offset % group_bytes if group_bytes else offset - self.start


class Pointer(Value):
    """To bytes of one region, at `offsets` that are int64. As a Value it is their addresses."""

    __slots__ = ("address", "offsets", "region")

    def __init__(self, region: Region, address: int, offsets: Array) -> None:
        self.region = region
        self.address = address
        self.offsets = offsets
        self.undefined = None

    @property
    def data(self) -> Array:  # type: ignore[override]
        return (self.offsets + self.address).view(np.uint64)


class AddressSpace:
    """Regions by their addresses."""

    def __init__(self, inherited: AddressSpace | None = None) -> None:
        self.regions: dict[int, Region] = dict(inherited.regions) if inherited else {}

    def add(self, region: Region, address: int | None = None) -> Pointer:
        if address is None:
            address = _FIRST_WINDOW + _WINDOW * len(self.regions)
        self.regions[address] = region
        return Pointer(region, address, np.zeros(1, np.int64))

    def address_of(self, region: Region) -> int:
        return next(address for address, each in self.regions.items() if each is region)

    def resolve(self, addresses: Array) -> Iterator[tuple[Region | None, Array, Array]]:
        """Each region that the addresses lie in or after, which of them do, and their offsets."""
        starts = np.array(sorted(self.regions), np.uint64)
        found = np.searchsorted(starts, addresses, side="right") - 1
        for index in np.unique(found).tolist():
            chosen = np.flatnonzero(found == index)
            start = int(starts[index]) if index >= 0 else 0
            region = self.regions[start] if index >= 0 else None
            yield region, chosen, (addresses[chosen] - np.uint64(start)).view(np.int64)
