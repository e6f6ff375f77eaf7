"""What a module promises of an instruction: no NaNs, no infinities, or one value for all lanes."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.operation import Operation, Run
from gcrun.backends.sim.values import Value, as_unsigned, leaves, mapped
from gcrun.spirv.opcodes import Decoration, Op

_NOT_NAN, _NOT_INF, _FAST = 1, 2, 16  # of FPFastMathMode
_RULED_OUT = {
    "a NaN, which NotNaN rules out": (_NOT_NAN | _FAST, np.isnan),
    "an infinity, which NotInf rules out": (_NOT_INF | _FAST, np.isinf),
}
# Conversions, arithmetic and comparisons. What only moves floats about is left alone.
_COMPUTING = {*range(Op.ConvertFToU, Op.FUnordGreaterThanEqual + 1), Op.ExtInst, Op.FmaKHR} - {
    *(Op.Bitcast, Op.Select)
}


def _float_type(operation: Operation, id_: int) -> int | None:
    """Of a float, or of the components of a vector or a matrix of them."""
    context = operation.context
    if id_ not in context.module.value_types:
        return None
    kind = context.type_of(id_)
    while kind.op in (Op.TypeVector, Op.TypeMatrix):
        kind = context.module.declared[kind.inputs[0]]
    return kind.result if kind.op == Op.TypeFloat else None


def _fast_math(operation: Operation) -> int | None:
    """The instruction's FPFastMathMode, or None if the module does not say."""
    context, each = operation.context, operation.instruction
    for flags in context.module.decorations.get(each.result, {}).get(Decoration.FPFastMathMode, ()):
        return flags
    if each.op not in _COMPUTING or not context.fast_math:
        return None
    types = {_float_type(operation, id_) for id_ in (*operation.inputs, each.result)}
    chosen = (flags for type_id, flags in context.fast_math.items() if type_id in types)
    return functools.reduce(operator.or_, chosen, 0)


def keeps_nonfinite(operation: Operation) -> bool:
    """Unless a module says so, Vulkan lets a device assume that there are no NaNs or infinities."""
    flags = _fast_math(operation)
    return flags is not None and not flags & (_NOT_NAN | _NOT_INF | _FAST)


def _finite(operation: Operation, run: Run) -> Run:
    flags, site = _fast_math(operation) or 0, operation.site
    tests = {why: test for why, (bits, test) in _RULED_OUT.items() if flags & bits}
    if not tests:
        return run
    ids = (*operation.inputs, operation.instruction.result)
    floats = [at for at, id_ in enumerate(ids) if _float_type(operation, id_)]

    def spoiled(batch: Batch, value: Value, *operands: Any) -> Value:
        for why, test in tests.items():
            for at in floats:
                found = test((*operands, value)[at].data)
                if found.shape[:-1] != value.data.shape[:-1]:
                    found = found.reshape(-1, found.shape[-1]).any(0)
                value = batch.marked(value, found, site, why)
        return value

    def run_finite(batch: Batch, *operands: Any) -> Any:
        result = run(batch, *operands)
        if not batch.tracks:
            return result
        return mapped(lambda value: spoiled(batch, value, *operands), result)

    return run_finite


def _uniform(operation: Operation, run: Run) -> Run:
    context, result = operation.context, operation.instruction.result
    if result not in context.uniform_ids and not context.is_decorated(result, Decoration.Uniform):
        return run
    why = "a value that is declared uniform differs within a subgroup"

    def run_uniform(batch: Batch, *operands: Any) -> Any:
        result = run(batch, *operands)
        for value in leaves(result) if batch.listeners.misuse else ():
            if isinstance(value, Value):
                differs = batch.differs_in_subgroup(as_unsigned(value.data))
                batch.misuse(differs, operation.site, why)
        return result

    return run_uniform


def held_to_promises(operation: Operation, run: Run) -> Run:
    return _uniform(operation, _finite(operation, run))
