"""An instruction on its way to becoming a Python function, and the table of those that can."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from gcrun.backends.sim.kinds import Kinds
from gcrun.backends.sim.observer import Site
from gcrun.backends.sim.values import Tree
from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.interface import Interface
from gcrun.spirv.module import Decorations
from gcrun.spirv.opcodes import Decoration, ExecutionMode, Op, Scope

Run: TypeAlias = Callable[..., Any]  # takes the Batch and the operands, and returns the result


@dataclass(frozen=True)
class Place:
    """What the way to a pointer into memory says of it, beyond its type."""

    layout: Decorations = field(default_factory=dict)  # of the member that it lies in
    matrix: int = 0  # the type of the matrix whose column it is
    is_coherent: bool = False


class Context:
    """What all instructions of a specialized module share."""

    def __init__(
        self, interface: Interface, values: Evaluator, subgroup_size: int, mediump_bits: int
    ) -> None:
        self.module = module = interface.module
        self.written = interface.usage.written.keys()  # the global variables
        self.values = values
        self.mediump_bits = mediump_bits
        self.subgroup_size = subgroup_size
        self.kinds = Kinds(module, values, subgroup_size)
        self.fast_math = {  # the default FPFastMathMode of each type of float
            each.parameters[0]: int(values.value(each.parameters[1]))
            for each in module.all(Op.ExecutionModeId)
            if each.entry_point == interface.entry_id
            and each.mode == ExecutionMode.FPFastMathDefault
        }
        self.uniform_ids = {
            each.target
            for each in module.all(Op.DecorateId)
            if each.decoration == Decoration.UniformId
            and values.value(each.parameters[0]) != Scope.Invocation
        }
        self.places: dict[int, Place] = {}
        self.inputs = [each.inputs for each in module.code]
        self.users = defaultdict[int, list[Instruction]](list)
        for each, inputs in zip(module.code, self.inputs, strict=True):
            for id_ in inputs:
                self.users[id_].append(each)

    @cached_property
    def definitions(self) -> dict[int, Instruction]:
        return {each.result: each for each in self.module.code}

    def is_decorated(self, id_: int, *decorations: int) -> bool:
        own = self.module.decorations.get(id_, ())
        return any(each in own for each in decorations)

    def is_of_subgroup(self, barrier: Instruction) -> bool:
        return int(self.values.value(barrier.execution)) == Scope.Subgroup

    def type_of(self, id_: int) -> Instruction:
        return self.module.declared[self.module.value_types[id_]]


class Operation:
    """`inputs` are the ids whose values the function will get."""

    def __init__(self, context: Context, site: Site, instruction: Instruction) -> None:
        self.context = context
        self.site = site
        self.instruction = instruction
        inputs = context.inputs[site.position] if site.position >= 0 else instruction.inputs
        self.inputs = inputs[1:] if instruction.op == Op.ExtInst else inputs

    @property
    def kind(self) -> Tree:
        """Of the result."""
        return self.context.kinds.of(self.instruction.result_type)

    def kind_of(self, id_: int) -> Tree:
        return self.context.kinds.of(self.context.module.value_types[id_])

    def constant(self, id_: int) -> int:
        return int(self.context.values.value(id_))


Builder: TypeAlias = Callable[[Operation], Run]
BUILDERS: dict[int, Builder] = {}


def builds(*ops: int) -> Callable[[Builder], Builder]:
    def register(builder: Builder) -> Builder:
        BUILDERS.update(dict.fromkeys(ops, builder))
        return builder

    return register
