"""What a shader asks of its caller, read from its SPIR-V."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.sizes import round_up
from gcrun.shader.evaluate import Evaluator, Number
from gcrun.shader.opcodes import COMPUTE_MODEL, BuiltIn, Decoration, Mode, Op, Storage
from gcrun.shader.spirv import Module, damaged, text_of
from gcrun.shader.types import Struct, alignment
from gcrun.shader.usage import WHOLE, Usage

LOOSE_BLOCK = "gl_DefaultUniformBlock"
SlotKind = Literal["storage", "uniform"]
SPECIALIZABLE = (Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse)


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
    """One descriptor. GLES numbers uniform and storage blocks apart, so the kind counts too."""

    set: int
    binding: int
    kind: SlotKind
    blocks: tuple[Block, ...]

    @property
    def loose(self) -> bool:
        """Whether this is the block that glslang makes of uniforms declared outside any."""
        return self.blocks[0].name == LOOSE_BLOCK

    @property
    def used(self) -> bool:
        return any(block.used for block in self.blocks)

    @property
    def readable(self) -> bool:
        return any(block.read for block in self.blocks)

    @property
    def writable(self) -> bool:
        return self.kind == "storage" and any(block.written for block in self.blocks)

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


class Interface:
    """Descriptors, push constants, specialization constants and sizes.

    Blocks are laid out for `constants`, or for the defaults; `specialized` gives another layout.
    """

    def __init__(self, module: Module, constants: Mapping[str, Number] | None = None) -> None:
        self._module = module
        with self._reading():
            self.entry_id, self.entry_point = self._entry()
            self.capabilities = frozenset(args[0] for args in module.operands(Op.Capability))
            self._variables = {args[1]: args for args in module.operands(Op.Variable)}
            self._usage = Usage(module, self._variables)
            self.constants = self._constants()
            values = self.evaluator(constants)
            self.slots = self._slots(values)
            pushed = [self._block(id_, values) for id_ in self._in(Storage.PushConstant)]
            self.push = max(pushed, key=lambda block: block.used, default=None)
            self.has_loops = any(op == Op.LoopMerge for op, _ in module.code)
        self.local_size(constants)

    def specialized(self, constants: Mapping[str, Number]) -> Interface:
        """The interface with arrays that take their length from a constant resized."""
        values = self.evaluator(constants)
        blocks = [block for slot in self.slots for block in slot.blocks]
        with self._reading():
            same = all(
                values.type(self._pointee(block.variable)) == block.type
                for block in (*blocks, *filter(None, [self.push]))
            )
        return self if same else Interface(self._module, constants)

    def evaluator(self, constants: Mapping[str, Number] | None = None) -> Evaluator:
        given = constants or {}
        return Evaluator(
            self._module,
            {each.id: given.get(name, each.default) for name, each in self.constants.items()},
        )

    def local_size(self, constants: Mapping[str, Number] | None = None) -> tuple[int, int, int]:
        with self._reading():
            values = self.evaluator(constants)
            ids = self._local_size_ids()
            x, y, z = (
                map(values.value, ids) if ids else self._mode(Op.ExecutionMode, Mode.LocalSize)
            )
            return int(x), int(y), int(z)

    def shared_bytes(self, constants: Mapping[str, Number] | None = None) -> int:
        """The workgroup memory that the code uses, laid out by the std430 rules."""
        with self._reading():
            values = self.evaluator(constants)
            total = aliased = 0
            for variable in self._in(Storage.Workgroup):
                if variable not in self._usage.used:
                    continue
                pointee = self._pointee(variable)
                kind = values.type(pointee)
                if Decoration.Block in self._module.decorations[pointee]:
                    aliased = max(aliased, kind.size)  # shared blocks all start at offset 0
                else:
                    total = round_up(total, alignment(kind)) + kind.size
            return total + aliased

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
            raise damaged(self._module.name, "its declarations do not fit together") from error

    def _entry(self) -> tuple[int, str]:
        entries = [
            (args[1], text_of(args[2:]))
            for args in self._module.operands(Op.EntryPoint)
            if args[0] == COMPUTE_MODEL
        ]
        if not entries:
            raise GCError(f"{self._module.name} is not a compute shader")
        return next((entry for entry in entries if entry[1] == "main"), entries[0])

    def _in(self, *storage: Storage) -> list[int]:
        return [id_ for id_, args in self._variables.items() if args[2] in storage]

    def _pointee(self, variable: int) -> int:
        return self._module.declared[self._variables[variable][0]].args[2]

    def _mode(self, op: Op, mode: Mode) -> tuple[int, ...]:
        wanted = (self.entry_id, mode)
        return next((args[2:] for args in self._module.operands(op) if args[:2] == wanted), ())

    def _local_size_ids(self) -> tuple[int, ...]:
        for id_, decorations in self._module.decorations.items():
            if decorations.get(Decoration.BuiltIn) == (BuiltIn.WorkgroupSize,):
                op, args = self._module.declared[id_]
                if op != Op.Variable:
                    return args[2:]
        return self._mode(Op.ExecutionModeId, Mode.LocalSizeId)

    def _constants(self) -> dict[str, Constant]:
        """By name. One that local_size_x_id declares answers to a named one with the same id."""
        module, values = self._module, Evaluator(self._module)
        axes = dict(zip(self._local_size_ids(), "xyz", strict=False))
        ids = [id_ for id_, each in module.declared.items() if each.op in SPECIALIZABLE]
        found: dict[int, tuple[str, Constant]] = {}
        for id_ in sorted(ids, key=lambda id_: (not module.names.get(id_), id_ not in axes)):
            for number in module.decorations[id_].get(Decoration.SpecId, ()):
                unnamed = f"local_size_{axes[id_]}" if id_ in axes else f"constant_{number}"
                dtype = values.scalar(module.declared[id_].args[0]).dtype
                constant = Constant(number, dtype, values.value(id_))
                found.setdefault(number, (module.names.get(id_) or unnamed, constant))
        return dict(found[number] for number in sorted(found))

    def _block(self, variable: int, values: Evaluator) -> Block:
        instance = self._module.names.get(variable, "")
        kind = values.type(self._pointee(variable))
        if not isinstance(kind, Struct):
            raise UnsupportedError(
                f"{self._module.name}: {instance!r} is an array of blocks, which is not supported; "
                "declare each block with a binding of its own"
            )
        usage = self._usage
        name = self._module.names.get(self._pointee(variable), "")
        indices = {i if i == WHOLE else values.value(i) for i in usage.written.get(variable, ())}
        written = frozenset(
            member.name
            for index, member in enumerate(kind.members)
            if indices & {index, WHOLE}
            and Decoration.NonWritable
            not in self._module.member_decorations[self._pointee(variable), index]
        )
        used, read = variable in usage.used, variable in usage.read
        return Block(name, instance, kind, variable, used, read, written)

    def _slots(self, values: Evaluator) -> tuple[Slot, ...]:
        module = self._module
        for variable in self._in(Storage.UniformConstant):
            if variable in self._usage.used:
                raise UnsupportedError(
                    f"{module.name}: {module.names.get(variable, variable)!r} is an image or a "
                    "sampler, and those are not supported; pass the data in a buffer block"
                )
        found: dict[tuple[int, int, SlotKind, bool], list[Block]] = {}
        for variable in self._in(Storage.Uniform, Storage.StorageBuffer):
            block = self._block(variable, values)
            is_storage = (
                self._variables[variable][2] == Storage.StorageBuffer
                or Decoration.BufferBlock in module.decorations[self._pointee(variable)]
            )
            kind: SlotKind = "storage" if is_storage else "uniform"
            (set_,) = module.decorations[variable].get(Decoration.DescriptorSet, (0,))
            (binding,) = module.decorations[variable][Decoration.Binding]
            found.setdefault((set_, binding, kind, block.name == LOOSE_BLOCK), []).append(block)
        return tuple(Slot(*key[:3], tuple(found[key])) for key in sorted(found))
