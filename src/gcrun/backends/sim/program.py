"""A specialized shader, made ready for the interpreter."""

from __future__ import annotations

import math
import struct
from functools import cached_property
from typing import Any

import numpy as np

from gcrun.backends.sim import instructions  # noqa: F401
from gcrun.backends.sim.built_ins import BUILT_INS, OF_SUBGROUPS
from gcrun.backends.sim.flow import read_functions
from gcrun.backends.sim.functions import Function, build, compile_function
from gcrun.backends.sim.kinds import refusal
from gcrun.backends.sim.observer import Site
from gcrun.backends.sim.operation import Context, Run
from gcrun.backends.sim.values import Value, leaves
from gcrun.shader.compiled import Shader
from gcrun.spirv.evaluate import Constants
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.interface import Interface
from gcrun.spirv.opcodes import BuiltIn, Decoration, Op, StorageClass

_ANY_SUBGROUP_SIZE = 32
_REGISTER_BYTES = 16  # roughly
_NUMBERS = (
    *(Op.Constant, Op.ConstantTrue, Op.ConstantFalse),
    *(Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse),
)
_OF_SUBGROUPS = frozenset(
    op for op in Op if op.name.startswith(("GroupNonUniform", "Subgroup", "CooperativeMatrix"))
)


class Code:
    """The functions that the entry point reaches, and what they need from outside.

    `constants` are known now. `prologue` computes the other globals for each batch, in order, but
    for the `variables` that a launch provides.
    """

    def __init__(self, context: Context, entry: int) -> None:
        self.context = context
        self.entry = entry
        self.functions: dict[int, Function] = {}
        sources, waiting = read_functions(context.module), [entry]
        while waiting:
            if (id_ := waiting.pop()) not in self.functions:
                function = self.functions[id_] = compile_function(context, sources[id_])
                ends = (block.end.instruction for block in function.blocks)
                waiting += (each.function for each in ends if each.op == Op.FunctionCall)
        blocks = (block for each in self.functions.values() for block in each.blocks)
        self.sites = [site for block in blocks for site in block.sites]
        self.ops = {site.instruction.op for site in self.sites}
        barriers = [s.instruction for s in self.sites if s.instruction.op == Op.ControlBarrier]
        self.has_subgroup_barriers = any(map(context.is_of_subgroup, barriers))
        self.has_workgroup_barriers = not all(map(context.is_of_subgroup, barriers))
        self.constants: dict[int, Any] = {}
        self.prologue: list[tuple[int, Run, list[int]]] = []
        self.variables: list[Instruction] = []
        self.built_ins: dict[int, int] = {}
        for each in self._needed():
            self._declare(each)

    def _needed(self) -> list[Instruction]:
        needed = {id_ for each in self.functions.values() for id_ in each.globals}
        declared = self.context.module.declared
        for each in reversed(declared.values()):
            if each.result in needed:
                needed.update(each.inputs)
        return [each for each in declared.values() if each.result in needed and each.result_type]

    def _declare(self, each: Instruction) -> None:
        context, module = self.context, self.context.module
        if each.op in _NUMBERS:
            self.constants[each.result] = Value(self._number(each))
        elif each.result not in module.variables or each.storage_class == StorageClass.Private:
            instruction = each.embedded if each.op == Op.SpecConstantOp else each
            run, inputs = build(context, Site(-1, 0, instruction), instruction)
            if "Constant" in Op(instruction.op).name and self.constants.keys() >= set(inputs):
                self.constants[each.result] = run(None, *map(self.constants.get, inputs))
            else:
                self.prologue.append((each.result, run, inputs))
        elif each.storage_class == StorageClass.Input:
            (built_in,) = module.decorations[each.result].get(Decoration.BuiltIn, (None,))
            if built_in not in BUILT_INS:
                name = "block" if built_in is None else BuiltIn(built_in).name
                raise refusal(module, f"the built-in {name}")
            self.built_ins[each.result] = built_in
        else:
            self.variables.append(each)

    def _number(self, each: Instruction) -> Any:
        dtype, values = self.context.kinds.of(each.result_type).dtype, self.context.values
        if each.op == Op.Constant:  # by its bits, which keeps a NaN's
            return np.frombuffer(struct.pack(f"<{len(each.value)}I", *each.value), dtype, 1)
        return np.array([values.value(each.result)], values.scalar(each.result_type).dtype).view(
            dtype
        )

    @cached_property
    def lane_bytes(self) -> int:
        """About how much memory the values and variables of one invocation take."""
        module, kinds = self.context.module, self.context.kinds
        held = module.private_types.elements()
        parts = (kind for type_id in held for kind in leaves(kinds.of(type_id)))
        total = sum(math.prod(kind.shape) * (kind.dtype.itemsize + 2) for kind in parts)
        return total + _REGISTER_BYTES * sum(each.registers for each in self.functions.values())


class Program:
    """Raises UnsupportedError, with its name, for an instruction that the simulator cannot run.

    With `mediump_bits=16`, each result that has relaxed precision is cut to 16 bits.
    """

    def __init__(self, shader: Shader, constants: Constants, *, mediump_bits: int = 32) -> None:
        self.shader = shader
        self.constants = constants
        self.interface: Interface = shader.interface.specialized(constants)
        self.local_size = self.interface.local_size(constants)
        self._mediump_bits = mediump_bits
        self._codes: dict[int, Code] = {}
        code = self.code(_ANY_SUBGROUP_SIZE)
        self.sites = code.sites  # of all that the entry point reaches
        self.uses_subgroups = code.has_subgroup_barriers or not (
            _OF_SUBGROUPS.isdisjoint(code.ops) and OF_SUBGROUPS.isdisjoint(code.built_ins.values())
        )

    def code(self, subgroup_size: int) -> Code:
        module = self.shader.module
        size = subgroup_size if module.all(Op.TypeCooperativeMatrixKHR) else _ANY_SUBGROUP_SIZE
        if size not in self._codes:
            values = self.interface.evaluator(self.constants)
            with module.reading():
                context = Context(self.interface, values, size, self._mediump_bits)
                self._codes[size] = Code(context, self.interface.entry_id)
        return self._codes[size]
