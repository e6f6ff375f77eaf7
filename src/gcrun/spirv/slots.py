"""A shader's descriptors, and the blocks, images and samplers that are declared at each."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from functools import cached_property

from gcrun.core.sizes import round_up
from gcrun.spirv.handles import Handle
from gcrun.spirv.types import Struct

LOOSE_BLOCK = "gl_DefaultUniformBlock"


class SlotKind(enum.StrEnum):
    """In the order of VkDescriptorType. The values are the words that JSON and limits use."""

    SAMPLER = "sampler"
    COMBINED_IMAGE = "combined_image"  # with its sampler
    SAMPLED_IMAGE = "sampled_image"
    STORAGE_IMAGE = "storage_image"
    UNIFORM_TEXELS = "uniform_texels"
    STORAGE_TEXELS = "storage_texels"
    UNIFORM = "uniform"
    STORAGE = "storage"

    @staticmethod
    def of(handle: Handle) -> SlotKind:
        if handle.dim == "buffer":
            return SlotKind.STORAGE_TEXELS if handle.is_storage else SlotKind.UNIFORM_TEXELS
        if handle.has_sampler:
            return SlotKind.COMBINED_IMAGE if handle.dim else SlotKind.SAMPLER
        return SlotKind.STORAGE_IMAGE if handle.is_storage else SlotKind.SAMPLED_IMAGE


class SlotAccess(enum.Flag):
    NONE = 0
    READ = enum.auto()
    WRITE = enum.auto()


@dataclass(frozen=True)
class Block:
    """One declaration of a block. `read` and `written` are what the code does with it.

    An image or a sampler is described as a block with no name and one member.
    """

    name: str
    instance: str  # empty where the members are global names
    type: Struct
    variable: int  # its id in the module
    used: bool
    read: bool
    written: frozenset[str]  # the members
    unread: frozenset[str] = frozenset()

    @property
    def size(self) -> int:
        """The least bytes that hold it, in whole words."""
        return round_up(self.type.size, 4)

    @property
    def handle(self) -> Handle | None:
        """Its type, if it is an image or a sampler."""
        first = self.type.members[0].type if self.type.members else None
        return first if isinstance(first, Handle) else None


@dataclass(frozen=True)
class Slot:
    """`count` descriptors. GLES numbers each kind apart, so the kind matters."""

    set: int
    binding: int
    kind: SlotKind
    blocks: tuple[Block, ...]
    count: int = 1  # 0 for an array with no length, which takes as many as it is given
    is_array: bool = False

    @property
    def loose(self) -> bool:
        """Whether this is the block that glslang makes of uniforms declared outside any."""
        return self.blocks[0].name == LOOSE_BLOCK

    @cached_property
    def handle(self) -> Handle | None:
        return self.blocks[0].handle

    @property
    def used(self) -> bool:
        return any(block.used for block in self.blocks)

    @cached_property
    def is_bound(self) -> bool:
        """An image, a sampler or an array that the code never uses is bound to an empty list."""
        return self.used or not (self.handle or self.is_array)

    @property
    def least(self) -> int:
        """The fewest descriptors that a launch binds."""
        return (self.count or 1) * self.is_bound

    @cached_property
    def access(self) -> SlotAccess:
        """What the code does with it."""
        is_written = self.kind.startswith("storage") and any(b.written for b in self.blocks)
        reads = SlotAccess.READ if any(block.read for block in self.blocks) else SlotAccess.NONE
        return reads | SlotAccess.WRITE if is_written else reads

    @property
    def readable(self) -> bool:
        return SlotAccess.READ in self.access

    @property
    def writable(self) -> bool:
        return SlotAccess.WRITE in self.access

    @property
    def name(self) -> str:
        """What a message calls it: its one member, or else the block."""
        block = next((each for each in self.blocks if each.used), self.blocks[0])
        members = block.type.members
        if len(members) == 1 and not (self.is_array and block.instance):
            return members[0].name
        return block.instance or block.name


def unnamed(set_: int, binding: int) -> str:
    """A name for a descriptor of a module that was stripped of its names."""
    return f"set_{set_}_binding_{binding}" if set_ else f"binding_{binding}"


def outside_slot(name: str, *, is_written: bool) -> Slot:
    """Describes memory that a launch reaches through no descriptor."""
    written = frozenset([name] if is_written else ())
    block = Block(name, name, Struct(name, ()), 0, used=True, read=True, written=written)
    return Slot(-1, -1, SlotKind.STORAGE, (block,), 0, is_array=True)
