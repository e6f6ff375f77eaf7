"""A module with its specialization constants made plain ones, as a driver reads it."""

from __future__ import annotations

import contextlib
import struct

from gcrun.core.errors import GCError
from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.interface import SPECIALIZABLE
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Decoration, Op


def freeze(module: Module, instructions: list[Instruction], values: Evaluator) -> list[Instruction]:
    """With a plain constant for each specialized integer or bool that has a defined value.

    Negative ones stay as they are: code may index with one in a branch that it never takes.
    """
    frozen = {}
    for each in module.all(*SPECIALIZABLE, Op.SpecConstantOp):
        kind, head = module.declared[each.result_type], (each.result_type, each.result)
        with contextlib.suppress(GCError):
            if kind.op == Op.TypeBool:
                op = Op.ConstantTrue if values.value(each.result) else Op.ConstantFalse
                frozen[each.result] = Instruction(op, head)
            elif kind.op == Op.TypeInt and (value := values.value(each.result)) >= 0:
                words = struct.unpack("<2I", struct.pack("<Q", value))[: 1 + (kind.width > 32)]
                frozen[each.result] = Instruction(Op.Constant, (*head, *words))
    return [
        frozen.get(each.result, each)
        for each in instructions
        if each.op != Op.Decorate
        or each.target not in frozen
        or each.decoration != Decoration.SpecId
    ]
