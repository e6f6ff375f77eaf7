"""What the interpreter tells its observers. Each check is a subclass of `Observer`.

A launch runs as batches of whole workgroups. Within a batch all lanes take each instruction
together, and lanes that part at a branch meet again at its merge block. Workgroups only drift
apart while some wait in a loop for others, and so do subgroups between two barriers. Events come in
the order in which things happen.

Batches normally run one after another. One that waits for later workgroups is put aside and taken
up again, so every event names its batch: keep state for a batch under its `Lanes`. Arrays in
events must not be changed, and may be kept.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

from gcrun.backends.sim.lanes import Lanes, Mask
from gcrun.backends.sim.memory import Region
from gcrun.backends.sim.values import Value
from gcrun.core.dtypes import Array
from gcrun.spirv.instruction import Instruction


class Site(NamedTuple):
    """An instruction: its index in `module.code`, and the line of its OpLine, or 0.

    `shader.source.line` turns that line into the author's.
    """

    position: int
    line: int
    instruction: Instruction


class Origin(NamedTuple):
    """Where a value became undefined.

    For something that nothing wrote, `name` is the variable or buffer, and `site` the read. For
    an undefined result `name` is None. `why` is a noun phrase: "pow of a negative base".
    """

    site: Site
    why: str
    name: str | None = None
    region: Region | None = None
    offset: int | None = None  # in the region's variable, of the first such read


class Access(NamedTuple):
    """Lanes read or write a buffer, an image or shared memory. Lanes out of bounds are left out.

    `offsets` has the shape (parts, len(lanes)): where each part of `size` bytes starts in
    `region.memory.data`. A part is a scalar, or a texel. Components that the code loads but never
    looks at, as in a swizzle, are left out. A struct or an array gives several accesses.

    Atomics of one instruction take effect in the order of `lanes`. A compare-and-exchange gives an
    access that also writes for the lanes that succeed, and then a read for those that fail.
    """

    site: Site
    region: Region
    lanes: Array
    offsets: Array
    size: int
    reads: bool
    writes: bool
    is_atomic: bool = False
    # A Scope: an atomic's, or that to which the access is made available or visible. `coherent`
    # and `volatile` of the GLSL450 memory model give QueueFamily. None for a plain access.
    scope: int | None = None
    semantics: int = 0  # an atomic's MemorySemantics
    is_non_private: bool = False  # by an operand of the Vulkan memory model, or as `scope` is set
    is_image: bool = False
    is_cooperative: bool = False  # of a matrix: any lane of the subgroup may be the one
    values: Array | None = None  # what a plain store writes, in the shape of `offsets`


class Barrier(NamedTuple):
    """A control barrier, or with `execution` None a fence. Scopes and semantics are SPIR-V's.

    `active` has exactly the lanes that are at the same dynamic instance of it: the same calls and
    the same round of each loop. A workgroup or subgroup that is there only in part has diverged.
    The interpreter lets such lanes go on. `ended` marks the lanes that have left the shader.
    """

    site: Site
    active: Mask
    execution: int | None
    memory: int
    semantics: int
    ended: Array


class Use(enum.StrEnum):
    STORE = "store"  # to a buffer or an image
    INDEX = "index"  # or an address, or the coordinate of a texel
    BRANCH = "branch"


class UndefinedUse(NamedTuple):
    """Undefined values from one origin matter. For a store, `offsets` has one for each lane."""

    site: Site
    lanes: Array
    use: Use
    origin: Origin
    region: Region | None = None
    offsets: Array | None = None


class OutOfBounds(NamedTuple):
    """An index outside its array, or an access outside its memory. Reads give 0; writes are lost.

    `name` is the variable; `region` is None for a local one, and for an address in no buffer.
    `indexes` has one for each lane, and `length` is the number that are valid. They count `unit`:
    "element", "byte" or "texel". `offsets`, where there is a region, says at which byte of the
    variable each lane aimed.

    Only texel buffers give texels. Outside an image, a write is defined to do nothing, and a read
    gives an undefined value.
    """

    site: Site
    lanes: Array
    name: str
    region: Region | None
    writes: bool
    indexes: Array
    length: int
    unit: str = "element"
    offsets: Array | None = None


class Observer:
    """Override what you need: the interpreter does no work for events that nobody takes.

    Undefined values are tracked only if an observer overrides `undefined`. To end a launch early,
    raise an exception.
    """

    def begin(self, batch: Lanes) -> None:
        """A batch starts. Its shared memory is new."""

    def end(self, batch: Lanes) -> None:
        """All lanes of a batch have ended."""

    def block(self, batch: Lanes, sites: Sequence[Site], active: Mask) -> None:
        """Lanes start on instructions with no branch among them. `sites` is a lasting object."""

    def branch(self, batch: Lanes, site: Site, taken: Sequence[Mask | None]) -> None:
        """The lanes that go to each target: true and false, or a switch's default and its cases."""

    def executed(
        self, batch: Lanes, site: Site, active: Mask, operands: Sequence[Any], result: Any
    ) -> None:
        """After each instruction that computes, loads or stores. This slows the launch.

        `operands` follow `instruction.inputs`, less types, the set of an OpExtInst, and the scopes
        of atomics and subgroup operations. An OpPhi or a call has none. Each is a `values.Value`,
        a tuple for a struct, or a pointer: `memory.Pointer` or `variables.Local`.
        """

    def access(self, batch: Lanes, access: Access) -> None:
        """Just before a plain access, and just after an atomic one. Not for uniform blocks."""

    def encoded(self, batch: Lanes, site: Site, lanes: Array, given: Value, kept: Array) -> None:
        """An image's format holds the texels `given` as `kept`. Both are (channels, lanes)."""

    def barrier(self, batch: Lanes, barrier: Barrier) -> None: ...

    def undefined(self, batch: Lanes, use: UndefinedUse) -> None: ...

    def out_of_bounds(self, batch: Lanes, fault: OutOfBounds) -> None: ...

    def misuse(self, batch: Lanes, site: Site, lanes: Array, why: str) -> None:
        """Behaviour that is undefined at once, such as reaching OpUnreachable.

        `why` is a clause: "only part of a subgroup reaches a cooperative matrix operation".
        """
