"""The pass for mediump values that do not fit in 16 bits."""

from __future__ import annotations

import functools

import numpy as np

from gcrun.instrument.passes import Pass
from gcrun.instrument.pointers import Pointers
from gcrun.instrument.records import Description, Hit, Records, invocations
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.opcodes import Decoration, Op
from gcrun.spirv.types import Matrix, Scalar, Vector

_OVERFLOW, _INFINITY = 0x477FF000, 0x7F800000  # 65520 is the first to round to F16's infinity
_NOT_VALUES = (Op.Phi, Op.Variable, Op.Function, Op.FunctionParameter, Op.Undef)
_RANGES = {"f": "±65504", "i": "-32768 to 32767", "u": "0 to 65535"}


def _describe(scalar: Scalar, name: str | None, hit: Hit) -> Description:
    value = np.uint32(hit.value).view(scalar.dtype)
    what = f"{name}, a mediump {scalar}," if name else f"a mediump {scalar}"
    return Description(
        f"{what} reaches {value:.10g}; a phone may hold it in 16 bits, where it overflows "
        f"({_RANGES[scalar.dtype.kind]}). Make it highp ({invocations(hit)})",
        name,
    )


class PrecisionPass(Pass):
    name = "mediump"

    def __init__(self, records: Records, pointers: Pointers) -> None:
        self._records, self._pointers = records, pointers

    def after(self, instruction: Instruction) -> None:
        """Probe the result of an instruction, if it has relaxed precision."""
        records, pointers, result = self._records, self._pointers, instruction.result
        editor, module = records.editor, records.editor.module
        is_relaxed = Decoration.RelaxedPrecision in module.decorations.get(result, ())
        if not is_relaxed or not instruction.result_type or instruction.op in _NOT_VALUES:
            return
        kind = pointers.layout(instruction.result_type)
        if not isinstance(kind, Scalar | Vector | Matrix):
            return
        scalar = kind if isinstance(kind, Scalar) else kind.scalar
        if scalar.dtype.itemsize != 4:
            return
        source = pointers.known.get(instruction.pointer) if instruction.op == Op.Load else None
        describe = functools.partial(_describe, scalar, source and source.name)
        probe = records.probe("mediump", describe)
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
