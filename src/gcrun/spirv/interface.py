"""What a shader asks of its caller, read from its SPIR-V."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.images import DIMS
from gcrun.core.sizes import round_up
from gcrun.spirv.evaluate import Constants, Evaluator, Number, Setting
from gcrun.spirv.handles import HANDLE_TYPES, Handle, HandleUsage, handle_type
from gcrun.spirv.hlsl import RAW_BUFFER, STRUCTURED_BUFFER, as_written, in_own_language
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
from gcrun.spirv.slots import LOOSE_BLOCK, Block, Slot, SlotKind, outside_slot, unnamed
from gcrun.spirv.types import Member, Scalar, Struct, Type, alignment
from gcrun.spirv.usage import ATOMICS, STORES, WHOLE, Usage

SPECIALIZABLE = (Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse)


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
            self.handles = HandleUsage(module)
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
        """The least descriptors of a kind that a launch binds."""
        return sum(slot.least for slot in self.slots if slot.kind is kind)

    @cached_property
    def references(self) -> Slot | None:
        """Stands for all that buffer references lead to, if the shader has any."""
        module = self.module
        pointers = {
            each.result
            for each in module.all(Op.TypePointer, Op.TypeUntypedPointerKHR)
            if each.storage_class == StorageClass.PhysicalStorageBuffer
        }
        if not pointers:
            return None
        targets = [each.pointer for each in module.all(*STORES, *ATOMICS)]
        targets += [each.target for each in module.all(Op.CopyMemory)]
        is_written = any(module.value_types.get(each) in pointers for each in targets)
        return outside_slot("a buffer reference", is_written=is_written)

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
            for slot in self.slots:
                lengths = (self._length(block.variable, values) or 1 for block in slot.blocks)
                same &= slot.count in (0, max(lengths))
            for block in self.blocks:
                kind = self._block(block.variable, values).type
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

    def element_id(self, variable: int) -> int:
        """The same, but of one element if it is an array of descriptors."""
        kind = self.module.declared[self.type_id(variable)]
        is_array = kind.op in (Op.TypeArray, Op.TypeRuntimeArray)
        return int(kind.element_type) if is_array else kind.result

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
        module, usage, type_id = self.module, self.usage, self.element_id(variable)
        instance, used = module.names.get(variable, ""), variable in usage.used
        if module.declared[type_id].op in HANDLE_TYPES:
            return in_own_language(self._handle(variable, handle_type(module, type_id)), module)
        kind = values.type(type_id)
        if not isinstance(kind, Struct):
            raise UnsupportedError(
                f"{module.name}: {instance!r} is an array of arrays of descriptors, which Vulkan "
                "forbids; give it one dimension"
            )
        indices = {i if i == WHOLE else values.value(i) for i in usage.written.get(variable, ())}
        written = frozenset(
            member.name
            for index, member in enumerate(kind.members)
            if indices & {index, WHOLE}
            and Decoration.NonWritable not in module.member_decorations[type_id, index]
        )
        name = module.names.get(type_id, "")
        loaded = {i if i == WHOLE else values.value(i) for i in usage.read.get(variable, ())}
        unread = frozenset(m.name for i, m in enumerate(kind.members) if not loaded & {i, WHOLE})
        block = Block(name, instance, kind, variable, used, bool(loaded), written, unread)
        is_array = type_id != self.type_id(variable)
        return in_own_language(as_written(block, is_array=is_array), module)

    def _handle(self, variable: int, kind: Handle) -> Block:
        """As a block whose one member has the variable's name."""
        module, handles, used = self.module, self.handles, variable in self.usage.used
        set_, binding = self._place(variable)
        name = module.names.get(variable) or unnamed(set_, binding)
        if used and (kind.is_multisampled or kind.dim not in (*DIMS, "")):
            what = "multisampled" if kind.is_multisampled else f"a {kind.dim} image"
            raise UnsupportedError(f"{module.name}: {name!r} is {what}, which is not supported")
        kind = replace(kind, is_shadow=any(variable in each for each in handles.compared))
        written = frozenset([name] if variable in handles.written else ())
        struct = Struct("", (Member(name, kind, 0),))
        return Block("", "", struct, variable, used, variable in handles.read, written)

    def _place(self, variable: int) -> tuple[int, int]:
        """glslang gives no binding to an image that is never used."""
        (set_,) = self.module.decorations[variable].get(Decoration.DescriptorSet, (0,))
        (binding,) = self.module.decorations[variable].get(Decoration.Binding, (0,))
        return set_, binding

    def _length(self, variable: int, values: Evaluator) -> int | None:
        """Of an array of descriptors, or 0 if it has none; None if it is no array."""
        kind = self.module.declared[self.type_id(variable)]
        if kind.op == Op.TypeArray:
            return values.count(kind)
        return 0 if kind.op == Op.TypeRuntimeArray else None

    def _kind(self, block: Block) -> SlotKind:
        if handle := block.handle:
            return SlotKind.of(handle)
        is_storage = (
            self.module.variables[block.variable].storage_class == StorageClass.StorageBuffer
            or Decoration.BufferBlock in self.module.decorations[self.element_id(block.variable)]
        )
        return SlotKind.STORAGE if is_storage else SlotKind.UNIFORM

    def _apart(self, block: Block) -> int:
        """Equal for those at one binding that are one descriptor. HLSL's t0 and u0 are two."""
        if block.name in (STRUCTURED_BUFFER, RAW_BUFFER):
            module, variable = self.module, block.variable
            first = module.member_decorations[self.element_id(variable), 0]
            return Decoration.NonWritable in {*first, *module.decorations[variable]}
        return block.variable if block.handle else block.name == LOOSE_BLOCK

    def _slots(self, values: Evaluator) -> tuple[Slot, ...]:
        """Blocks at one binding share their memory. Each image or sampler is a slot of its own."""
        found: dict[tuple[int, int, SlotKind, int], list[Block]] = {}
        buffers = self._in(StorageClass.Uniform, StorageClass.StorageBuffer)
        for variable in (*buffers, *self._in(StorageClass.UniformConstant)):
            held = self.module.declared[self.element_id(variable)].op
            if variable in buffers or held in (*HANDLE_TYPES, Op.TypeArray):
                block = self._block(variable, values)
                key = (*self._place(variable), self._kind(block), self._apart(block))
                found.setdefault(key, []).append(block)
        slots = []
        for key in sorted(found):
            lengths = [self._length(block.variable, values) for block in found[key]]
            count = 0 if 0 in lengths else max(each or 1 for each in lengths)
            is_array = any(each is not None for each in lengths)
            slots.append(Slot(*key[:3], tuple(found[key]), count, is_array))
        return tuple(slots)
