"""Adding variables and code to a shader."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from functools import cached_property

from gcrun.core.errors import UnsupportedError
from gcrun.shader.compiled import Shader
from gcrun.spirv.builder import Builder
from gcrun.spirv.instruction import Instruction, words_of
from gcrun.spirv.opcodes import BuiltIn, Decoration, MemoryModel, Op, Scope, StorageClass
from gcrun.spirv.slots import SlotKind

_LAST_SET = 2**32 - 1


class Editor(Builder):
    """A Builder for a shader, which also adds variables, buffers and control flow."""

    def __init__(self, shader: Shader) -> None:
        super().__init__(module := shader.module)
        self.shader = shader
        self._interface: list[int] = []
        self._removed: set[int] = set()
        self._inputs: dict[BuiltIn, int] = {}
        self.bool = self.type(Op.TypeBool)
        self.void = self.type(Op.TypeVoid)
        self.buffer_class = (
            StorageClass.StorageBuffer if module.version >= (1, 3) else StorageClass.Uniform
        )

    def variable(self, pointee: int, storage: StorageClass, *initial: int) -> int:
        pointer = self.type(Op.TypePointer, storage, pointee)
        result = self.global_value(Op.Variable, pointer, storage, *initial)
        if storage == StorageClass.Input or self.module.version >= (1, 4):
            self._interface.append(result)
        return result

    def undecorate(self, decoration: Decoration) -> None:
        """Take a decoration off everything in the module."""
        self._removed.add(decoration)

    def built_in(self, which: BuiltIn, type_id: int) -> int:
        """Load an input of the given type, declaring it unless the module does."""
        for variable, decorations in self.module.decorations.items():
            if decorations.get(Decoration.BuiltIn) == (which,):
                self._interface.append(variable)
                pointee = self.shader.interface.type_id(variable)
                value = self.emit(Op.Load, pointee, variable)
                return value if pointee == type_id else self.emit(Op.Bitcast, type_id, value)
        if which not in self._inputs:
            self._inputs[which] = self.variable(type_id, StorageClass.Input)
            self.decorate(self._inputs[which], Decoration.BuiltIn, which)
        return self.emit(Op.Load, type_id, self._inputs[which])

    @cached_property
    def free_binding(self) -> int:
        taken = {
            slot.binding for slot in self.shader.interface.slots if slot.kind is SlotKind.STORAGE
        }
        return next(number for number in itertools.count() if number not in taken)

    @cached_property
    def atomic_scope(self) -> int:
        """The widest scope that needs no further feature."""
        (model,) = self.module.all(Op.MemoryModel)
        is_vulkan = model.memory_model == MemoryModel.Vulkan
        return self.constant(Scope.QueueFamily if is_vulkan else Scope.Device)

    def word_buffer(self, name: str) -> int:
        """Declare `buffer name { uint name[]; }`, which becomes the last slot."""
        words = self._declare(Op.TypeRuntimeArray, self.uint)
        block = self._declare(Op.TypeStruct, words)
        variable = self.variable(block, self.buffer_class)
        is_modern = self.buffer_class == StorageClass.StorageBuffer
        last_set = max((slot.set for slot in self.shader.interface.slots), default=0)
        if last_set == _LAST_SET:
            raise UnsupportedError(f"{self.module.name} leaves no set free after set {last_set}")
        self.decorate(words, Decoration.ArrayStride, 4)
        self.decorate(block, Decoration.Block if is_modern else Decoration.BufferBlock)
        self.decorate_member(block, 0, Decoration.Offset, 0)
        self.decorate(variable, Decoration.DescriptorSet, last_set + 1)
        self.decorate(variable, Decoration.Binding, self.free_binding)
        self._names.append(Instruction(Op.Name, (block, *words_of(name))))
        self._names.append(Instruction(Op.MemberName, (block, 0, *words_of(name))))
        return variable

    def word(self, buffer: int, index: int) -> int:
        """A pointer to an element of a `word_buffer`."""
        pointer = self.type(Op.TypePointer, self.buffer_class, self.uint)
        return self.emit(Op.AccessChain, pointer, buffer, self.constant(0), index)

    def when(self, condition: int, body: Callable[[], object]) -> None:
        inside, after = self.new_id(), self.new_id()
        self.do(Op.SelectionMerge, after, 0)
        self.do(Op.BranchConditional, condition, inside, after)
        self.do(Op.Label, inside)
        body()
        self.do(Op.Branch, after)
        self.do(Op.Label, after)

    def repeat(self, count: int, body: Callable[[int], object]) -> int:
        """A loop that gives `body` each index below `count`. Returns how many rounds it made."""
        before, header, inside, step, after, following = (self.new_id() for _ in range(6))
        self.do(Op.Branch, before)
        self.do(Op.Label, before)
        self.do(Op.Branch, header)
        self.do(Op.Label, header)
        index = self.emit(Op.Phi, self.uint, self.constant(0), before, following, step)
        more = self.emit(Op.ULessThan, self.bool, index, count)
        self.do(Op.LoopMerge, after, step, 0)
        self.do(Op.BranchConditional, more, inside, after)
        self.do(Op.Label, inside)
        body(index)
        self.do(Op.Branch, step)
        self.do(Op.Label, step)
        self.do(Op.IAdd, self.uint, following, index, self.constant(1))
        self.do(Op.Branch, header)
        self.do(Op.Label, after)
        return index

    @contextlib.contextmanager
    def function(self, id_: int, *parameter_types: int) -> Iterator[list[int]]:
        """Define a void function whose body the `with` block emits, given the parameters."""
        self.do(
            Op.Function, self.void, id_, 0, self.type(Op.TypeFunction, self.void, *parameter_types)
        )
        parameters = [self.emit(Op.FunctionParameter, each) for each in parameter_types]
        self.do(Op.Label, self.new_id())
        yield parameters
        self.do(Op.Return)
        self.do(Op.FunctionEnd)

    @contextlib.contextmanager
    def around_entry(self) -> Iterator[Callable[[], object]]:
        """Define a new entry function. The `with` block is given the call to the one in `code`."""
        entry, inner = self.shader.interface.entry_id, self.new_id()
        for position, each in enumerate(self.code):
            if each.op == Op.Function and each.result == entry:
                self.code[position] = each.with_operand("result", inner)
        with self.function(entry):
            yield lambda: self.emit(Op.FunctionCall, self.void, inner)

    def finish(self, es_text: Callable[[], str] | None = None) -> Shader:
        head = [
            self._with_interface(each)
            for each in self.module.instructions[: self.module.code_start]
            if each.op not in (Op.Decorate, Op.MemberDecorate)
            or each.decoration not in self._removed
        ]
        return Shader(self.build(head), self.shader.source, es_text)

    def _with_interface(self, each: Instruction) -> Instruction:
        if each.op != Op.EntryPoint or each.entry_point != self.shader.interface.entry_id:
            return each
        return each.with_operand("interface", *dict.fromkeys([*each.interface, *self._interface]))
