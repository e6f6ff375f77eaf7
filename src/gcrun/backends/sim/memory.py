"""The bytes that a shader can reach, and which of them have been written."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gcrun.core.dtypes import Array

if TYPE_CHECKING:
    from gcrun.spirv.types import Type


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

    def within(self, offset: int) -> int:
        """From an offset in the memory to one in the variable."""
        group_bytes = self.memory.group_bytes
        return offset % group_bytes if group_bytes else offset - self.start
