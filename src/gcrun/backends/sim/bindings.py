"""A module's global variables, given the memory of a launch and of each batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from gcrun.backends.protocol import Descriptor, ImageView, Range, Sampling, TexelView, descriptors
from gcrun.backends.sim.batch import Batch, LaunchState
from gcrun.backends.sim.built_ins import built_in_value
from gcrun.backends.sim.instructions.chains import COHERENT, Descriptors
from gcrun.backends.sim.kinds import HANDLE, refusal
from gcrun.backends.sim.launch import Launch
from gcrun.backends.sim.memory import Memory, Pointer, Region
from gcrun.backends.sim.program import Code, Program
from gcrun.backends.sim.texels import Texels
from gcrun.backends.sim.values import Tree, Value, mapped
from gcrun.backends.sim.variables import Cell, Local
from gcrun.core.sizes import round_up
from gcrun.spirv.opcodes import Decoration, Op, StorageClass
from gcrun.spirv.slots import Block, SlotKind

_SHARED_ALIGNMENT = 16


class Globals:
    def __init__(self, program: Program, code: Code, launch: Launch, state: LaunchState) -> None:
        self._code = code
        self._interface = interface = program.interface
        self._state = state
        self._values = dict(code.constants)
        self._handles: dict[int, tuple[Tree, str, int]] = {}
        for memory in launch.addressed:
            name = f"the buffer at {memory.address:#x}"
            state.addresses.add(Region(memory, 0, len(memory.data), name), memory.address)
        needed = {each.result for each in code.variables}
        for position, slot in enumerate(interface.slots):
            for block in (each for each in slot.blocks if each.variable in needed):
                given = descriptors(launch.bindings[position])
                self._bind(block, position, given)
        if interface.push:
            self._values[interface.push.variable] = self._pointer(interface.push, launch.push)
        self._shared = [v for v in code.variables if v.storage_class == StorageClass.Workgroup]
        for each in code.variables:
            if each not in self._shared and each.result not in self._values | self._handles:
                name = StorageClass(each.storage_class).name
                raise refusal(interface.module, f"an OpVariable of the class {name}")

    def _pointer(
        self, block: Block, given: Descriptor, position: int | None = None, element: int = 0
    ) -> Pointer:
        module, type_id = self._interface.module, self._interface.element_id(block.variable)
        if isinstance(given, bytes):
            given = Range(Memory(np.frombuffer(given, np.uint8)), 0, len(given))
        assert not isinstance(given, Sampling)
        slot = None if position is None else self._interface.slots[position]
        members = block.type.members
        name = members[0].name if len(members) == 1 else block.instance or block.name
        if slot and slot.is_array:
            name = f"{slot.name}[{element}]"
        is_coherent = self._code.context.is_decorated(block.variable, *COHERENT) or all(
            any(each in module.member_decorations[type_id, index] for each in COHERENT)
            for index in range(len(members))
        )
        memory, start, size = given if isinstance(given, Range) else given.range
        region = Region(
            memory,
            start,
            size,
            name,
            block.variable,
            block.type,
            position,
            element,
            is_coherent,
            is_constant=slot is None or slot.kind is SlotKind.UNIFORM,
        )
        return self._state.addresses.add(region)

    def _bind(self, block: Block, position: int, given: list[Descriptor]) -> None:
        interface, handles = self._interface, self._state.handles
        is_array = interface.type_id(block.variable) != interface.element_id(block.variable)
        name = interface.slots[position].name
        if not block.handle:
            blocks = [self._pointer(block, each, position, at) for at, each in enumerate(given)]
            self._values[block.variable] = Descriptors(blocks, name) if is_array else blocks[0]
            return

        def numbered(found: list[Any]) -> Value:
            handles.extend(found)
            numbers = np.arange(len(handles) - len(found), len(handles), dtype=HANDLE)
            return Value(numbers[:, None] if is_array else numbers[:1])

        samplings = (each.sampling if isinstance(each, ImageView) else each for each in given)
        samplers = numbered([getattr(each, "sampler", None) for each in samplings])
        images = numbered(
            [
                Texels(self._pointer(block, each, position, at).region, each)
                for at, each in enumerate(given)
                if isinstance(each, ImageView | TexelView)
            ]
        )
        op = interface.module.declared[interface.element_id(block.variable)].op
        tree = {Op.TypeSampler: samplers, Op.TypeImage: images}.get(Op(op), (images, samplers))
        self._handles[block.variable] = (tree, name, len(given))

    def shared_bytes(self) -> int:
        """Of one workgroup."""
        values, type_id = self._code.context.values, self._interface.type_id
        return sum(values.type(type_id(each.result)).size for each in self._shared)

    def _shared_pointers(self, batch: Batch) -> dict[int, Pointer]:
        """Blocks with an explicit layout all lie in the same memory."""
        context, interface, module = self._code.context, self._interface, self._interface.module

        def home(variable: int) -> int:
            is_block = context.is_decorated(interface.type_id(variable), Decoration.Block)
            return 0 if is_block else variable

        zeroed = {
            home(id_)
            for id_, each in module.variables.items()
            if each.storage_class == StorageClass.Workgroup and each.initializer
        }
        types = {v.result: context.values.type(interface.type_id(v.result)) for v in self._shared}
        memories, pointers = {}, {}
        for id_, kind in sorted(types.items(), key=lambda each: -each[1].size):
            if home(id_) not in memories:
                size, is_zeroed = round_up(kind.size or 1, _SHARED_ALIGNMENT), home(id_) in zeroed
                total = size * len(batch.lanes.workgroups)
                data = np.full(total, 0 if is_zeroed else batch.filling, np.uint8)
                defined = np.full(total, is_zeroed) if batch.tracks else None
                memories[home(id_)] = Memory(data, defined, group_bytes=size)
            name = module.names.get(id_) or str(kind)
            region = Region(memories[home(id_)], 0, kind.size, name, id_, kind)
            pointers[id_] = batch.addresses.add(region)
        return pointers

    def of_batch(self, batch: Batch) -> dict[int, Any]:
        """The value of each global id that the code uses."""
        context, module = self._code.context, self._interface.module
        values = self._values | self._shared_pointers(batch)
        for id_, (tree, name, length) in self._handles.items():
            values[id_] = Local(mapped(lambda v: Cell(batch.mask, v), tree), name, length=length)
        for id_, built_in in self._code.built_ins.items():
            dtype = context.kinds.of(self._interface.type_id(id_)).dtype
            cell = Cell(batch.mask, built_in_value(built_in, batch.lanes, dtype))
            values[id_] = Local(cell, module.names.get(id_, ""))
        for id_, run, inputs in self._code.prologue:
            values[id_] = run(batch, *map(values.get, inputs))
        return values
