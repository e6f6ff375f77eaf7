"""What a shader asks of its caller, read from its SPIR-V."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.sizes import round_up
from gcrun.spirv.evaluate import Constants, Evaluator, Number, Setting
from gcrun.spirv.module import Module, damaged
from gcrun.spirv.opcodes import (
    BuiltIn,
    Decoration,
    ExecutionMode,
    ExecutionModel,
    Op,
    StorageClass,
)
from gcrun.spirv.sizes import check_sizes, overlaps
from gcrun.spirv.types import Scalar, Struct, Type, alignment
from gcrun.spirv.usage import WHOLE, Usage

LOOSE_BLOCK = "gl_DefaultUniformBlock"
SPECIALIZABLE = (Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse)


class SlotKind(enum.StrEnum):
    """The values are the words that messages, limits and JSON use."""

    STORAGE = "storage"
    UNIFORM = "uniform"


class SlotAccess(enum.Flag):
    NONE = 0
    READ = enum.auto()
    WRITE = enum.auto()


@dataclass(frozen=True)
class Block:
    """One declaration of a block. `read` and `written` are what the code does with it."""

    name: str
    instance: str  # empty where the members are global names
    type: Struct
    variable: int  # its id in the module
    used: bool
    read: bool
    written: frozenset[str]  # the members

    @property
    def size(self) -> int:
        """The least bytes that hold it, in whole words."""
        return round_up(self.type.size, 4)


@dataclass(frozen=True)
class Slot:
    """`count` descriptors. GLES numbers uniform and storage blocks apart, so the kind matters."""

    set: int
    binding: int
    kind: SlotKind
    blocks: tuple[Block, ...]
    count: int = 1

    @property
    def loose(self) -> bool:
        """Whether this is the block that glslang makes of uniforms declared outside any."""
        return self.blocks[0].name == LOOSE_BLOCK

    @property
    def used(self) -> bool:
        return any(block.used for block in self.blocks)

    @cached_property
    def access(self) -> SlotAccess:
        """What the code does with it."""
        is_written = self.kind is SlotKind.STORAGE and any(block.written for block in self.blocks)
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
        return members[0].name if len(members) == 1 else block.instance or block.name


@dataclass(frozen=True)
class Constant:
    """A specialization constant. A bool takes four bytes on the device."""

    id: int
    dtype: np.dtype[Any]
    default: Number

    def setting(self, name: str, value: Number) -> Setting:
        data = np.array(value, np.uint32 if self.dtype.kind == "b" else self.dtype).tobytes()
        return Setting(name, value, data, value == self.default)


LAYOUT_ADVICE = (
    "Offsets are fixed when a shader is compiled, so make the array the last member of its block, "
    "or size it with a define"
)


class Interface:
    """Descriptors, push constants, specialization constants and sizes.

    Blocks are laid out for `constants`, or for the defaults; `specialized` gives another layout.
    """

    def __init__(self, module: Module, constants: Constants | None = None) -> None:
        self.module = module
        self._last = ("", Evaluator(module))
        with module.reading():
            self.entry_id, self.entry_point = self._entry()
            self.usage = Usage(module)
            self._check_inputs()
            self._local_size_ids = self._find_local_size()
            self.constants = self._constants()
            values = self.evaluator(constants)
            self.slots = self._slots(values)
            pushed = [self._block(id_, values) for id_ in self._in(StorageClass.PushConstant)]
            self.push = max(pushed, key=lambda block: block.used, default=None)
            self.has_loops = bool(module.all(Op.LoopMerge))
        self.local_size(constants)

    @property
    def blocks(self) -> list[Block]:
        """Those of the slots, and then the push constants."""
        return [block for slot in self.slots for block in slot.blocks] + [
            *filter(None, [self.push])
        ]

    def count(self, kind: SlotKind) -> int:
        """The descriptors of a kind, as a device's limits count them."""
        return sum(slot.count for slot in self.slots if slot.kind is kind)

    def specialized(self, constants: Constants) -> Interface:
        """The interface with arrays that take their length from a constant resized.

        Constants that give a type an impossible size, or break a block's layout, are refused.
        """
        values, same = self.evaluator(constants), True
        with self.module.reading():
            if min(size := self.local_size(constants)) < 1:
                why = f"it has the local size {size}; each side must be at least 1"
                raise values.refusal(why, *self._local_size_ids)
            check_sizes(self.module, values)
            for block in self.blocks:
                kind = values.type(self.type_id(block.variable))
                same &= kind == block.type
                for why in overlaps(kind, block.name):
                    raise values.refusal(f"{why}. {LAYOUT_ADVICE}", self.type_id(block.variable))
        return self if same else Interface(self.module, constants)

    def evaluator(self, constants: Constants | None = None) -> Evaluator:
        """The last one is kept, since one launch asks for the same several times."""
        given, (key, values) = constants or {}, self._last
        if key != repr(given):
            settings = {
                each.id: each.setting(name, given.get(name, each.default))
                for name, each in self.constants.items()
            }
            values = Evaluator(self.module, settings)
            self._last = (repr(given), values)
        return values

    def local_size(self, constants: Constants | None = None) -> tuple[int, int, int]:
        with self.module.reading():
            ids, values = self._local_size_ids, self.evaluator(constants)
            x, y, z = map(values.value, ids) if ids else self._mode(ExecutionMode.LocalSize)
            return int(x), int(y), int(z)

    def shared_types(self, constants: Constants) -> dict[str, Type]:
        """Of the variables in workgroup memory, by name."""
        values, names = self.evaluator(constants), self.module.names
        variables = self._in(StorageClass.Workgroup)
        return {names.get(id_, ""): values.type(self.type_id(id_)) for id_ in variables}

    def shared_bytes(self, constants: Constants | None = None) -> int:
        """The workgroup memory that the code uses, laid out by the std430 rules."""
        with self.module.reading():
            values = self.evaluator(constants)
            total = aliased = 0
            for variable in self._in(StorageClass.Workgroup):
                if variable not in self.usage.used:
                    continue
                pointee = self.type_id(variable)
                kind = values.type(pointee)
                if Decoration.Block in self.module.decorations[pointee]:
                    aliased = max(aliased, kind.size)  # shared blocks all start at offset 0
                else:
                    total = round_up(total, alignment(kind)) + kind.size
            return total + aliased

    def _entry(self) -> tuple[int, str]:
        entries = {
            each.name: each.entry_point
            for each in self.module.all(Op.EntryPoint)
            if each.execution_model == ExecutionModel.GLCompute
        }
        if not entries:
            raise GCError(f"{self.module.name} is not a compute shader")
        name = "main" if "main" in entries else next(iter(entries))
        if "\N{REPLACEMENT CHARACTER}" in name:
            raise damaged(self.module.name, "the name of its entry point is not UTF-8")
        return entries[name], name

    def _check_inputs(self) -> None:
        """spirv-val lets others than the built-in ones pass, and drivers crash on them."""
        module = self.module
        for variable in self.usage.used.intersection(self._in(StorageClass.Input)):
            first_member = module.member_decorations[self.type_id(variable), 0]
            if Decoration.BuiltIn not in {*module.decorations[variable], *first_member}:
                name = module.names.get(variable) or f"%{variable}"
                raise damaged(module.name, f"it reads {name}, an input that is not a built-in one")

    def _in(self, *storage: StorageClass) -> list[int]:
        return [id_ for id_, each in self.module.variables.items() if each.storage_class in storage]

    def type_id(self, variable: int) -> int:
        """The id of the type that a global variable holds."""
        return self.module.pointee(self.module.variables[variable])

    def _mode(self, mode: ExecutionMode) -> tuple[int, ...]:
        modes = self.module.all(Op.ExecutionMode, Op.ExecutionModeId)
        wanted = (self.entry_id, mode)
        return next((m.parameters for m in modes if (m.entry_point, m.mode) == wanted), ())

    def _find_local_size(self) -> tuple[int, ...]:
        """The ids of the three constants that give it, unless it is given as plain numbers."""
        for id_, decorations in self.module.decorations.items():
            is_size = decorations.get(Decoration.BuiltIn) == (BuiltIn.WorkgroupSize,)
            if is_size and id_ not in self.module.variables:
                parts = tuple(self.module.declared[id_].inputs)
                return parts * 3 if len(parts) == 1 else parts  # one is replicated
        return self._mode(ExecutionMode.LocalSizeId)

    def _constants(self) -> dict[str, Constant]:
        """By name. One that local_size_x_id declares answers to a named one with the same id."""
        module, values = self.module, Evaluator(self.module)
        axes = dict(zip(self._local_size_ids, "xyz", strict=False))
        ids = [id_ for id_, each in module.declared.items() if each.op in SPECIALIZABLE]
        found: dict[int, tuple[str, Constant]] = {}
        for id_ in sorted(ids, key=lambda id_: (not module.names.get(id_), id_ not in axes)):
            for number in module.decorations[id_].get(Decoration.SpecId, ()):
                unnamed = f"local_size_{axes[id_]}" if id_ in axes else f"constant_{number}"
                dtype = values.scalar(module.declared[id_].result_type).dtype
                constant = Constant(number, dtype, values.value(id_))
                name, first = found.setdefault(number, (module.names.get(id_) or unnamed, constant))
                if Scalar(first.dtype).size != Scalar(dtype).size:
                    raise GCError(
                        f"{module.name}: {name!r} shares the constant_id {number} with a constant "
                        "of another size; give each an id of its own"
                    )
        return dict(found[number] for number in sorted(found))

    def _block(self, variable: int, values: Evaluator) -> Block:
        instance = self.module.names.get(variable, "")
        kind = values.type(self.type_id(variable))
        if not isinstance(kind, Struct):
            raise UnsupportedError(
                f"{self.module.name}: {instance!r} is an array of blocks, which is not supported; "
                "declare each block with a binding of its own"
            )
        usage = self.usage
        name = self.module.names.get(self.type_id(variable), "")
        indices = {i if i == WHOLE else values.value(i) for i in usage.written.get(variable, ())}
        written = frozenset(
            member.name
            for index, member in enumerate(kind.members)
            if indices & {index, WHOLE}
            and Decoration.NonWritable
            not in self.module.member_decorations[self.type_id(variable), index]
        )
        used, read = variable in usage.used, variable in usage.read
        return Block(name, instance, kind, variable, used, read, written)

    def _slots(self, values: Evaluator) -> tuple[Slot, ...]:
        module = self.module
        for variable in self._in(StorageClass.UniformConstant):
            if variable in self.usage.used:
                raise UnsupportedError(
                    f"{module.name}: {module.names.get(variable, variable)!r} is an image or a "
                    "sampler, and those are not supported; pass the data in a buffer block"
                )
        found: dict[tuple[int, int, SlotKind, bool], list[Block]] = {}
        for variable in self._in(StorageClass.Uniform, StorageClass.StorageBuffer):
            block = self._block(variable, values)
            is_storage = (
                module.variables[variable].storage_class == StorageClass.StorageBuffer
                or Decoration.BufferBlock in module.decorations[self.type_id(variable)]
            )
            kind = SlotKind.STORAGE if is_storage else SlotKind.UNIFORM
            (set_,) = module.decorations[variable].get(Decoration.DescriptorSet, (0,))
            (binding,) = module.decorations[variable][Decoration.Binding]
            found.setdefault((set_, binding, kind, block.name == LOOSE_BLOCK), []).append(block)
        return tuple(Slot(*key[:3], tuple(found[key])) for key in sorted(found))
