"""Code that gives variables starting contents: zeros, or poison if the host asks for it."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from gcrun.shader.opcodes import Op
from gcrun.testing.checks.probes.pointers import Pointers
from gcrun.testing.checks.probes.recorder import Recorder

# Infinity survives max() and a product with zero. The integer is small, in case it bounds a loop.
_FLOAT, _INTEGER = np.inf, 0x55


class Variable(NamedTuple):
    id: int
    name: str
    switch: int  # the word of the probes' buffer that poisons it
    line: int  # where it is first used other than by a store


class Poisoner:
    def __init__(self, recorder: Recorder, pointers: Pointers) -> None:
        self._recorder = recorder
        self._pointers = pointers
        self._module = recorder.editor.module
        self._functions: dict[int, int] = {}
        self.variables: list[Variable] = []

    def _switch(self, variable: int, line: int) -> int:
        name = self._module.names.get(variable) or f"%{variable}"
        recorder = self._recorder
        self.variables.append(Variable(variable, name, recorder.reserve(), line))
        return recorder.test(
            Op.INotEqual, recorder.setting(self.variables[-1].switch), recorder.editor.constant(0)
        )

    def fill_global(self, variable: int, line: int) -> None:
        self._fill(variable, self._pointers.types[variable], self._switch(variable, line))

    def fill_local(self, variable: int, line: int) -> None:
        """By a call, which leaves the blocks of the function that declares it as they are."""
        editor, pointer_type = self._recorder.editor, self._pointers.types[variable]
        if pointer_type not in self._functions:
            self._functions[pointer_type] = editor.new_id()
        poisoned = self._switch(variable, line)
        editor.emit(Op.FunctionCall, editor.void, self._functions[pointer_type], variable, poisoned)

    def define_functions(self) -> None:
        editor = self._recorder.editor
        for pointer_type, function in self._functions.items():
            with editor.function(function, pointer_type, editor.bool) as (pointer, poisoned):
                self._fill(pointer, pointer_type, poisoned)

    def _fill(self, pointer: int, pointer_type: int, poisoned: int) -> None:
        _, storage, type_id = self._module.declared[pointer_type].args
        self._fill_part(pointer, storage, type_id, poisoned)

    def _fill_part(self, pointer: int, storage: int, type_id: int, poisoned: int) -> None:
        editor = self._recorder.editor
        op, args = self._module.declared[type_id]

        def fill_at(inner: int, index: int) -> None:
            part = editor.emit(
                Op.AccessChain, editor.type(Op.TypePointer, storage, inner), pointer, index
            )
            self._fill_part(part, storage, inner, poisoned)

        if op == Op.TypeArray:
            length = editor.constant(int(self._pointers.values.value(args[2])))
            editor.repeat(length, functools.partial(fill_at, args[1]))
        elif op in (Op.TypeStruct, Op.TypeMatrix):
            for index, inner in enumerate(args[1:] if op == Op.TypeStruct else [args[1]] * args[2]):
                fill_at(inner, editor.constant(index))
        elif op == Op.TypeVector:
            parts = [self._number(args[1], poisoned)] * args[2]
            editor.do(Op.Store, pointer, editor.emit(Op.CompositeConstruct, type_id, *parts))
        else:
            editor.do(Op.Store, pointer, self._number(type_id, poisoned))

    def _number(self, type_id: int, poisoned: int) -> int:
        editor = self._recorder.editor
        dtype = self._pointers.values.scalar(type_id).dtype
        if dtype.kind == "b":
            return poisoned
        data = np.array(_FLOAT if dtype.kind == "f" else _INTEGER, dtype).tobytes().ljust(4, b"\0")
        poison = editor.global_value(Op.Constant, type_id, *np.frombuffer(data, np.uint32).tolist())
        return editor.emit(
            Op.Select, type_id, poisoned, poison, editor.global_value(Op.ConstantNull, type_id)
        )
