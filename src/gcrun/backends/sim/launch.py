"""Running one launch on the simulator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gcrun.backends.protocol import Binding, GridSize
from gcrun.backends.sim.memory import Memory
from gcrun.core.errors import GCError


class EndlessError(GCError):
    """A launch cannot end. `line` is that of the loop in the module, or 0."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class OutOfStepsError(GCError):
    """A launch has used up its `max_steps`."""


@dataclass(frozen=True)
class Launch:
    """What a `Program` runs on. Its memory is changed in place.

    `bindings` follow the interface's slots, as in the backend protocol, with a `Memory` for each
    buffer handle. `addressed` is the memory that buffer references can reach.

    `workgroups` chooses some of the grid, by flat index with x fastest; the default is all. A
    sample whose workgroups wait for one that is left out raises EndlessError.

    A step is one instruction for one batch, and takes some microseconds.
    """

    bindings: Sequence[Binding]
    push: bytes
    grid: GridSize
    subgroup_size: int
    workgroups: Sequence[int] | None = None
    addressed: Sequence[Memory] = ()
    max_steps: int | None = None
