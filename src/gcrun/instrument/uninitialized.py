"""The pass that gives variables starting contents: zeros, or poison if the host asks for it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gcrun.instrument.barriers import synchronize
from gcrun.instrument.passes import Pass
from gcrun.instrument.pointers import Pointers
from gcrun.instrument.records import Records
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.opcodes import BuiltIn, Op, StorageClass

# Infinity survives max() and a product with zero. The integer is small, in case it bounds a loop.
_FLOAT, _INTEGER = np.inf, 0x55
_PREAMBLE = (Op.Function, Op.FunctionParameter, Op.Label, Op.Variable, Op.Line, Op.NoLine)


class TrackedVariable(NamedTuple):
    id: int
    name: str
    switch: int  # the word of the record buffer that poisons it
    line: int  # where it is first used other than by a store


class Uninitialized(Pass):
    name = "uninitialized"

    def __init__(self, records: Records, pointers: Pointers, first_use: Mapping[int, int]) -> None:
        self._records = records
        self._pointers = pointers
        self._first_use = first_use
        self._declared: list[int] = []
        self._module = records.editor.module
        self._functions: dict[int, int] = {}
        self.variables: list[TrackedVariable] = []

    def _is_blank(self, variable: Instruction) -> bool:
        """Whether a variable is read, and starts with no value."""
        pointer = self._pointers.known.get(variable.result)
        is_read = pointer and pointer.kind and variable.result in self._first_use
        return bool(is_read) and variable.initializer is None

    def before(self, position: int, instruction: Instruction) -> Instruction:
        if instruction.op == Op.Variable and self._is_blank(instruction):
            self._declared.append(instruction.result)
        elif instruction.op not in _PREAMBLE:
            for variable in self._declared:
                self._fill_local(variable)
            self._declared.clear()
        return instruction

    def enter(self) -> None:
        records, editor = self._records, self._records.editor
        blank = [each for each in self._module.variables.values() if self._is_blank(each)]

        def fill(storage: StorageClass) -> None:
            for each in blank:
                if each.storage_class == storage:
                    self._fill(each.result, each.result_type, self._switch(each.result))

        fill(StorageClass.Private)
        if any(each.storage_class == StorageClass.Workgroup for each in blank):
            local = editor.built_in(BuiltIn.LocalInvocationIndex, editor.uint)
            is_first = records.test(Op.IEqual, local, editor.constant(0))
            editor.when(is_first, lambda: fill(StorageClass.Workgroup))
            synchronize(records)

    def _switch(self, variable: int) -> int:
        name = self._module.names.get(variable) or f"%{variable}"
        records = self._records
        self.variables.append(
            TrackedVariable(variable, name, records.reserve(), self._first_use[variable])
        )
        return records.test(
            Op.INotEqual, records.setting(self.variables[-1].switch), records.editor.constant(0)
        )

    def _fill_local(self, variable: int) -> None:
        """By a call, which leaves the blocks of the function that declares it as they are."""
        editor, pointer_type = self._records.editor, self._pointers.types[variable]
        if pointer_type not in self._functions:
            self._functions[pointer_type] = editor.new_id()
        poisoned = self._switch(variable)
        editor.emit(Op.FunctionCall, editor.void, self._functions[pointer_type], variable, poisoned)

    def define_functions(self) -> None:
        editor = self._records.editor
        for pointer_type, function in self._functions.items():
            with editor.function(function, pointer_type, editor.bool) as (pointer, poisoned):
                self._fill(pointer, pointer_type, poisoned)

    def _fill(self, pointer: int, pointer_type: int, poisoned: int) -> None:
        kind = self._module.declared[pointer_type]
        self._fill_part(pointer, kind.storage_class, kind.type, poisoned)

    def _fill_part(self, pointer: int, storage: int, type_id: int, poisoned: int) -> None:
        editor = self._records.editor
        kind, values = self._module.declared[type_id], self._pointers.values

        def fill_at(inner: int, index: int) -> None:
            part = editor.emit(
                Op.AccessChain, editor.type(Op.TypePointer, storage, inner), pointer, index
            )
            self._fill_part(part, storage, inner, poisoned)

        if kind.op == Op.TypeArray:
            length = editor.constant(values.count(kind))
            editor.repeat(length, functools.partial(fill_at, kind.element_type))
        elif kind.op in (Op.TypeStruct, Op.TypeMatrix):
            is_struct = kind.op == Op.TypeStruct
            inners = kind.members if is_struct else [kind.column_type] * kind.column_count
            for index, inner in enumerate(inners):
                fill_at(inner, editor.constant(index))
        elif kind.op in (Op.TypeVector, Op.TypeVectorIdEXT):
            parts = [self._number(kind.component_type, poisoned)] * values.count(kind)
            editor.do(Op.Store, pointer, editor.emit(Op.CompositeConstruct, type_id, *parts))
        else:
            editor.do(Op.Store, pointer, self._number(type_id, poisoned))

    def _number(self, type_id: int, poisoned: int) -> int:
        editor = self._records.editor
        dtype = self._pointers.values.scalar(type_id).dtype
        if dtype.kind == "b":
            return poisoned
        data = np.array(_FLOAT if dtype.kind == "f" else _INTEGER, dtype).tobytes().ljust(4, b"\0")
        poison = editor.global_value(Op.Constant, type_id, *np.frombuffer(data, np.uint32).tolist())
        return editor.emit(
            Op.Select, type_id, poisoned, poison, editor.global_value(Op.ConstantNull, type_id)
        )
