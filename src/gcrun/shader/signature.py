"""The names by which a caller reaches a shader's blocks and their members."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from gcrun.core.errors import GCError, did_you_mean
from gcrun.glsl.es import counter_binding
from gcrun.spirv.interface import Interface
from gcrun.spirv.slots import Block, Slot, SlotKind, unnamed
from gcrun.spirv.types import Member


class Parameter(NamedTuple):
    """A member, or a whole block if `member` is None. Push constants have no slot."""

    slot: Slot | None
    block: Block
    member: Member | None

    @property
    def only(self) -> Member | None:
        """The member that this stands for: its own, or the only one of its block."""
        members = self.block.type.members
        return self.member or (members[0] if len(members) == 1 else None)

    @property
    def is_written(self) -> bool:
        if self.slot is None or not self.slot.writable:
            return False
        through_alias = any(each.written for each in self.slot.blocks if each is not self.block)
        return through_alias or self.member is None or self.member.name in self.block.written


class BlockArguments(NamedTuple):
    """The arguments that fill one block: `whole`, or else one for each member, by its name."""

    block: Block
    whole: str | None
    members: dict[str, str]


class Signature:
    """Names as GLSL code would write them come first. A shorter one counts if it is unique."""

    def __init__(self, interface: Interface, shader_name: str) -> None:
        self._name = shader_name
        self._constants = interface.constants
        self._groups: list[tuple[Slot | None, Sequence[Block]]] = [
            *((slot, slot.blocks) for slot in interface.slots),
            (None, [interface.push] if interface.push else []),
        ]
        self.parameters: dict[str, Parameter] = {}
        short: list[tuple[str, Parameter]] = []
        for slot, blocks in self._groups:
            for block in blocks:
                whole = Parameter(slot, block, None)
                instance = block.instance or ("" if block.name else _unnamed(slot))
                if instance:
                    self.parameters[instance] = whole
                if block.name and not (slot and slot.loose):
                    short.append((block.name, whole))
                for member in block.type.members:
                    parameter = Parameter(slot, block, member)
                    self.parameters[f"{instance}.{member.name}".lstrip(".")] = parameter
                    if instance or "." in member.name:
                        short.append((member.name.rpartition(".")[2], parameter))
        counts = Counter(name for name, _ in short)
        for name, parameter in short:
            if counts[name] == 1 and name not in self._constants:
                self.parameters.setdefault(name, parameter)

    def name_of(self, block: Block, member: Member | None) -> str:
        """The plainest name for a member, or for a whole block."""
        names = [
            name
            for name, each in self.parameters.items()
            if each.block is block and (each.only if member else each.member) is member
        ]
        return min(names, key=lambda name: ("." in name, name == block.name), default=block.name)

    def lookup(self, name: str) -> Parameter:
        if name in self.parameters:
            return self.parameters[name]
        known = [
            self.name_of(block, member)
            for _, blocks in self._groups
            for block in blocks
            for member in block.type.members
        ] + list(self._constants)
        shared = [each for each in self.parameters if each.endswith(f".{name}")]
        if shared:
            raise GCError(f"{name!r} is ambiguous in {self._name}: it may be {' or '.join(shared)}")
        raise GCError(
            f"{self._name} has no argument {name!r}; it takes {', '.join(known) or 'none'}."
            + did_you_mean(name, [*known, *self.parameters])
        )

    def resolve(self, names: Collection[str]) -> list[BlockArguments | None]:
        """Those of each slot and then the push constants; None where the shader needs none."""
        given: dict[int, dict[str, Parameter]] = {}
        for name in names:
            if name not in self._constants:
                parameter = self.lookup(name)
                given.setdefault(parameter.block.variable, {})[name] = parameter
        missing: list[str] = []
        found = [self._for_slot(slot, blocks, given, missing) for slot, blocks in self._groups]
        if missing:
            plural = "s" * (len(missing) > 1)
            raise GCError(f"{self._name} lacks the argument{plural} {', '.join(missing)}")
        return found

    def _for_slot(
        self,
        slot: Slot | None,
        blocks: Sequence[Block],
        given: dict[int, dict[str, Parameter]],
        missing: list[str],
    ) -> BlockArguments | None:
        used = [block for block in blocks if block.used]
        named = [block for block in blocks if block.variable in given]
        named = [block for block in named if block.used] or named[:1]
        if len(named) > 1:
            first, second = (next(iter(given[block.variable])) for block in named[:2])
            raise GCError(f"{first!r} and {second!r} share a binding in {self._name}; pass one")
        if not named and not used:
            return None
        block = (named or used)[0]
        whole, members = None, dict[str, str]()
        for name, parameter in given.get(block.variable, {}).items():
            member = parameter.member
            other = whole or (
                members.get(member.name) if member else next(iter(members.values()), None)
            )
            if other:
                raise GCError(
                    f"{other!r} and {name!r} set the same thing in {self._name}; pass one"
                )
            if member:
                members[member.name] = name
            else:
                whole = name
        if slot and slot.is_array and len(block.type.members) > 1 and whole is None:
            if members:
                raise GCError(
                    f"{block.instance!r} is an array of blocks in {self._name}; pass a list with "
                    f"one tensor or dictionary for each, as {block.instance}="
                )
            missing.append(f"{block.instance!r} (a list)")
        elif whole is None:
            given_or_spare = members.keys() | optional_members(slot, block)
            lacking = [member for member in block.type.members if member.name not in given_or_spare]
            what = "a list of " * bool(slot and slot.is_array)
            missing += [f"{self.name_of(block, each)!r} ({what}{each.type})" for each in lacking]
        return BlockArguments(block, whole, members)


def optional_members(slot: Slot | None, block: Block) -> frozenset[str]:
    """Push constants, uniforms and atomic counters that the code never uses may be left out."""
    if slot and counter_binding(slot) is not None:
        return block.unread - block.written
    is_constant = slot is None or (slot.kind is SlotKind.UNIFORM and len(slot.blocks) == 1)
    return block.unread if is_constant else frozenset()


def _unnamed(slot: Slot | None) -> str:
    if slot is None:
        return "push"
    return "" if slot.handle else unnamed(slot.set, slot.binding)
