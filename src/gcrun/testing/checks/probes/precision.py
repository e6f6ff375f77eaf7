"""Probes for mediump values that do not fit in 16 bits."""

from __future__ import annotations

import functools

import numpy as np

from gcrun.shader.opcodes import Decoration, Op
from gcrun.shader.types import Matrix, Scalar, Vector
from gcrun.testing.checks.probes.pointers import Pointers
from gcrun.testing.checks.probes.recorder import Alarm, Description, Recorder, invocations

_OVERFLOW, _INFINITY = 0x477FF000, 0x7F800000  # 65520 is the first to round to F16's infinity
_NOT_VALUES = (Op.Phi, Op.Variable, Op.Function, Op.FunctionParameter, Op.Line, Op.Undef)
_RANGES = {"f": "±65504", "i": "-32768 to 32767", "u": "0 to 65535"}


def _describe(scalar: Scalar, name: str | None, alarm: Alarm) -> Description:
    value = np.uint32(alarm.value).view(scalar.dtype)
    what = f"{name}, a mediump {scalar}," if name else f"a mediump {scalar}"
    return Description(
        f"{what} reaches {value:.10g}; a phone may hold it in 16 bits, where it overflows "
        f"({_RANGES[scalar.dtype.kind]}). Make it highp ({invocations(alarm)})",
        name,
    )


def probe_precision(recorder: Recorder, pointers: Pointers, op: int, args: tuple[int, ...]) -> None:
    """Probe the result of an instruction, if it has relaxed precision."""
    editor, module = recorder.editor, recorder.editor.module
    if len(args) < 2 or op in _NOT_VALUES or not module.is_type(args[0]):
        return
    kind = pointers.layout(args[0])
    is_relaxed = Decoration.RelaxedPrecision in module.decorations.get(args[1], ())
    if not is_relaxed or not isinstance(kind, Scalar | Vector | Matrix):
        return
    scalar = kind if isinstance(kind, Scalar) else kind.scalar
    if scalar.dtype.itemsize != 4:
        return
    source = pointers.known.get(args[2]) if op == Op.Load else None
    site = recorder.site("mediump", functools.partial(_describe, scalar, source and source.name))
    scalar_id, shape = args[0], []
    while module.declared[scalar_id].op in (Op.TypeVector, Op.TypeMatrix):
        _, scalar_id, count = module.declared[scalar_id].args
        shape.append(count)
    for place in np.ndindex(*shape):
        value = editor.emit(Op.CompositeExtract, scalar_id, args[1], *place) if place else args[1]
        bits = value if scalar.dtype.kind == "u" else recorder.math(Op.Bitcast, value)
        if scalar.dtype.kind == "f":
            size = recorder.math(Op.BitwiseAnd, bits, editor.constant(0x7FFFFFFF))
            above = recorder.math(Op.ISub, size, editor.constant(_OVERFLOW))
            too_large = recorder.test(Op.ULessThan, above, editor.constant(_INFINITY - _OVERFLOW))
        else:
            moved = recorder.math(
                Op.IAdd, bits, editor.constant(0x8000 * (scalar.dtype.kind == "i"))
            )
            too_large = recorder.test(Op.UGreaterThan, moved, editor.constant(0xFFFF))
        recorder.alarm("mediump", too_large, site, bits, bits)
