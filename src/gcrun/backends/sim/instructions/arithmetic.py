"""SPIR-V's own arithmetic, comparisons and logic."""

from __future__ import annotations

import functools
from operator import itemgetter
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.instructions.formulas import (
    Function,
    bits_of,
    dot,
    exact,
    forbidden_wraps,
    formula,
    fused,
    outside,
    product,
    summed,
)
from gcrun.backends.sim.operation import BUILDERS, Builder, Operation, Run, builds
from gcrun.backends.sim.values import Value, as_signed, as_unsigned, rearranged
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Op


def _integers(function: Function) -> Builder:
    """For an operation whose bits do not depend on signs, though a decoration may forbid wraps."""

    def build(operation: Operation) -> Run:
        hazards = forbidden_wraps(operation, function)
        is_mixed = len({operation.kind_of(each).dtype for each in operation.inputs}) > 1
        return formula(function, hazards, reads=as_unsigned if is_mixed else None)(operation)

    return build


def _across(op: int) -> Builder:
    """For an operation that combines the components of a vector, two at a time."""

    def build(operation: Operation) -> Run:
        combine = BUILDERS[op](operation)

        def run(batch: Batch, vector: Value) -> Any:
            parts = (rearranged(itemgetter(at), vector) for at in range(len(vector.data)))
            return functools.reduce(functools.partial(combine, batch), parts)

        return run

    return build


def _absorbing(builder: Builder, absorbing: int) -> Builder:
    """For an operation whose result one operand can settle alone, as 0 does in a product."""

    def build(operation: Operation) -> Run:
        plain = builder(operation)

        def run(batch: Batch, a: Value, b: Value) -> Any:
            value = plain(batch, a, b)
            if value.undefined is None:
                return value
            settles = [
                (each.data == np.array(absorbing).astype(each.data.dtype)) & (each.marks == 0)
                for each in (a, b)
            ]
            return Value(value.data, np.where(settles[0] | settles[1], 0, value.undefined))

        return run

    return build


def _truncated_quotient(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b


def _wide_product(a: Array, b: Array) -> tuple[Array, Array]:
    wide = object if a.itemsize == 8 else np.dtype(f"{a.dtype.kind}8")
    return a * b, (a.astype(wide) * b.astype(wide) >> bits_of(a)).astype(a.dtype)


_BY_ZERO = {"an integer division by zero": lambda a, b: b == 0}
_QUOTIENT = _BY_ZERO | {
    "the most negative integer divided by -1": lambda a, b: (a == np.iinfo(a.dtype).min) & (b == -1)
}
_REMAINDER = _BY_ZERO | {"a remainder with a negative operand": lambda a, b: (a < 0) | (b < 0)}
_FLOAT_REMAINDER = {"a remainder of a division by zero": lambda a, b: b == 0}

BUILDERS.update(
    {
        Op.SNegate: _integers(np.negative),
        Op.IAdd: _integers(np.add),
        Op.ISub: _integers(np.subtract),
        Op.IMul: _absorbing(_integers(np.multiply), 0),
        Op.UDiv: formula(np.floor_divide, _BY_ZERO, reads=as_unsigned),
        Op.UMod: formula(lambda a, b: a - a // b * b, _BY_ZERO, reads=as_unsigned),
        Op.SDiv: formula(_truncated_quotient, _QUOTIENT, reads=as_signed),
        Op.SRem: formula(np.fmod, _REMAINDER, reads=as_signed),
        Op.SMod: formula(np.mod, _REMAINDER, reads=as_signed),
        Op.IAddCarry: formula(lambda a, b: (a + b, a + b < a), reads=as_unsigned),
        Op.ISubBorrow: formula(lambda a, b: (a - b, a < b), reads=as_unsigned),
        Op.UMulExtended: formula(_wide_product, reads=as_unsigned),
        Op.SMulExtended: formula(_wide_product, reads=as_signed),
        Op.FNegate: formula(np.negative),
        Op.FAdd: formula(np.add),
        Op.FSub: formula(np.subtract),
        Op.FMul: formula(np.multiply),
        Op.FDiv: formula(np.divide),
        Op.FRem: formula(lambda a, b: a - b * np.trunc(a / b), _FLOAT_REMAINDER),
        Op.FMod: formula(lambda a, b: a - b * np.floor(a / b), _FLOAT_REMAINDER),
        Op.FmaKHR: formula(fused),
        Op.VectorTimesScalar: formula(np.multiply),
        Op.MatrixTimesScalar: formula(np.multiply),
        Op.VectorTimesMatrix: product(lambda v, m: summed(m * v, 1)),
        Op.MatrixTimesVector: product(lambda m, v: summed(m * v[:, None])),
        Op.MatrixTimesMatrix: product(lambda a, b: summed(a * b[:, :, None], 1)),
        Op.OuterProduct: product(lambda a, b: a * b[:, None]),
        Op.Dot: formula(dot, mixes=True),
        Op.Any: _across(Op.LogicalOr),
        Op.All: _across(Op.LogicalAnd),
        Op.IsNan: formula(np.isnan),
        Op.IsInf: formula(np.isinf),
        Op.LogicalEqual: formula(np.equal),
        Op.LogicalNotEqual: formula(np.not_equal),
        Op.LogicalOr: _absorbing(formula(np.logical_or), 1),
        Op.LogicalAnd: _absorbing(formula(np.logical_and), 0),
        Op.LogicalNot: formula(np.logical_not),
        Op.IEqual: _integers(np.equal),
        Op.INotEqual: _integers(np.not_equal),
    }
)


def _unordered(opposite: Function) -> Builder:
    return formula(lambda a, b: ~opposite(a, b))


def _differ(a: Array, b: Array) -> Any:
    return (a < b) | (a > b)


for _name, _test, _opposite in (
    ("Equal", np.equal, _differ),
    ("NotEqual", _differ, np.equal),
    ("LessThan", np.less, np.greater_equal),
    ("GreaterThan", np.greater, np.less_equal),
    ("LessThanEqual", np.less_equal, np.greater),
    ("GreaterThanEqual", np.greater_equal, np.less),
):
    BUILDERS[Op[f"FOrd{_name}"]] = formula(_test)
    BUILDERS[Op[f"FUnord{_name}"]] = _unordered(_opposite)
    if "Than" in _name:
        BUILDERS[Op[f"U{_name}"]] = formula(_test, reads=as_unsigned)
        BUILDERS[Op[f"S{_name}"]] = formula(_test, reads=as_signed)


@builds(Op.SDot, Op.UDot, Op.SUDot, Op.SDotAccSat, Op.UDotAccSat, Op.SUDotAccSat)
def _integer_dot(operation: Operation) -> Run:
    signs = Op(operation.instruction.op).name.partition("Dot")[0].replace("S", "i").lower()
    is_packed = operation.instruction.packed_vector_format is not None
    result = np.dtype(f"{signs[0]}{operation.kind.dtype.itemsize}")

    def factor(array: Array, sign: str) -> Array:
        if is_packed:
            return np.ascontiguousarray(array).view(f"{sign}1").reshape(-1, 4).T.astype(np.int64)
        return exact(array.view(f"{sign}{array.itemsize}"))

    def products(a: Array, b: Array) -> Array:
        terms: Array = factor(a, signs[0]) * factor(b, signs[-1])
        return terms

    def overflows(a: Array, b: Array, start: Array) -> Any:  # in any order of the additions
        terms = products(a, b)
        gains, losses = summed(np.maximum(terms, 0)), summed(np.minimum(terms, 0))
        return outside(gains, result) | outside(losses, result)

    def wrapped(a: Array, b: Array) -> Any:
        total = summed(products(a, b))
        return (total % 2**64).astype(np.uint64) if total.dtype == object else total

    def saturated(a: Array, b: Array, start: Array) -> Any:
        start = start.view(result).astype(object if start.itemsize > 4 else int)
        total = summed(products(a, b)) + start
        return np.clip(total, np.iinfo(result).min, np.iinfo(result).max).astype(result)

    if len(operation.inputs) == 2:
        return formula(wrapped, mixes=True)(operation)
    hazards = {"a dot product that overflows before it is accumulated": overflows}
    return formula(saturated, hazards, mixes=True)(operation)
