"""The pass for mediump values that do not fit in 16 bits."""

from __future__ import annotations

import numpy as np

from gcrun.instrument.passes import Pass
from gcrun.instrument.pointers import Pointers
from gcrun.instrument.records import Description, Records, invocations
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Decoration, Op
from gcrun.spirv.types import Matrix, Scalar, Vector

HALF_OVERFLOW = np.float32(65520)  # the first to round to F16's infinity
_OVERFLOW, _INFINITY = int(HALF_OVERFLOW.view(np.uint32)), 0x7F800000
_NOT_VALUES = (Op.Phi, Op.Variable, Op.Function, Op.FunctionParameter, Op.Undef)
_PACKS = range(54, 59)  # of GLSL.std.450
_RANGES = {"f": "±65504", "i": "-32768 to 32767", "u": "0 to 65535"}


def describe_overflow(scalar: Scalar, name: str | None, bits: int, count: int) -> Description:
    value = np.uint32(bits).view(scalar.dtype)
    what = f"{name}, a mediump {scalar}," if name else f"a mediump {scalar}"
    return Description(
        f"{what} reaches {value:.10g}; a phone may hold it in 16 bits, where it overflows "
        f"({_RANGES[scalar.dtype.kind]}). Make it highp ({invocations(count)})",
        name,
    )


def is_relaxed(instruction: Instruction, module: Module) -> bool:
    """Whether its result may be held in 16 bits. A pack relaxes only its floats, not its word."""
    if instruction.op == Op.ExtInst and instruction.instruction in _PACKS:
        return False
    return Decoration.RelaxedPrecision in module.decorations.get(instruction.result, ())


def relaxed_scalar(instruction: Instruction, module: Module, pointers: Pointers) -> Scalar | None:
    """What the result is made of, if those are 32-bit numbers that may be held in 16."""
    is_value = instruction.result_type and instruction.op not in _NOT_VALUES
    if not is_value or not is_relaxed(instruction, module):
        return None
    kind = pointers.layout(instruction.result_type)
    scalar = kind.scalar if isinstance(kind, Vector | Matrix) else kind
    return scalar if isinstance(scalar, Scalar) and scalar.dtype.itemsize == 4 else None


def loaded_name(instruction: Instruction, pointers: Pointers) -> str | None:
    source = pointers.known.get(instruction.pointer) if instruction.op == Op.Load else None
    return source.name if source else None


class PrecisionPass(Pass):
    name = "mediump"

    def __init__(self, records: Records, pointers: Pointers) -> None:
        self._records, self._pointers = records, pointers

    def after(self, instruction: Instruction) -> None:
        """Probe the result of an instruction, if it has relaxed precision."""
        records, pointers, result = self._records, self._pointers, instruction.result
        editor, module = records.editor, records.editor.module
        if (scalar := relaxed_scalar(instruction, module, pointers)) is None:
            return
        kind, name = pointers.layout(instruction.result_type), loaded_name(instruction, pointers)
        probe = records.probe(
            "mediump", lambda hit: describe_overflow(scalar, name, hit.lowest, hit.invocations)
        )
        scalar_id, shape = instruction.result_type, []
        if isinstance(kind, Matrix):
            scalar_id, shape = module.declared[scalar_id].column_type, [kind.columns]
        if not isinstance(kind, Scalar):
            shape.append(pointers.values.count(module.declared[scalar_id]))
            scalar_id = module.declared[scalar_id].component_type
        for place in np.ndindex(*shape):
            value = editor.emit(Op.CompositeExtract, scalar_id, result, *place) if place else result
            bits = value if scalar.dtype.kind == "u" else records.math(Op.Bitcast, value)
            if scalar.dtype.kind == "f":
                size = records.math(Op.BitwiseAnd, bits, editor.constant(0x7FFFFFFF))
                above = records.math(Op.ISub, size, editor.constant(_OVERFLOW))
                too_large = records.test(
                    Op.ULessThan, above, editor.constant(_INFINITY - _OVERFLOW)
                )
            else:
                moved = records.math(
                    Op.IAdd, bits, editor.constant(0x8000 * (scalar.dtype.kind == "i"))
                )
                too_large = records.test(Op.UGreaterThan, moved, editor.constant(0xFFFF))
            records.report("mediump", too_large, probe, bits, bits)
