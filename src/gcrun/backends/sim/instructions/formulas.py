"""Instructions that are a formula of their operands, with the cases that are undefined."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.kinds import Kind
from gcrun.backends.sim.operation import Builder, Operation, Run
from gcrun.backends.sim.values import Tree, Value, any_part, as_signed, as_unsigned, computed
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Decoration

Function = Callable[..., Any]
Hazards = Mapping[str, Function]  # by its description, the test of the operands for each case


def conformed(data: Array, dtype: np.dtype[Any]) -> Array:
    """An integer keeps its bits, and anything else its value."""
    if data.dtype == dtype:
        return data
    if data.dtype.kind in "iu" and dtype.kind in "iu" and data.itemsize == dtype.itemsize:
        return data.view(dtype)
    return data.astype(dtype)


def formula(
    function: Function,
    hazards: Hazards | None = None,
    *,
    reads: Callable[[Array], Array] | None = None,
    mixes: bool = False,
    kind: Tree = None,
) -> Builder:
    """`reads` turns each operand's data into what the function takes, as `as_signed` does.

    Each component of the result depends on the same component of the operands, or with `mixes` on
    all of them. For a struct the function returns a tuple. `kind` replaces the result's own.
    """

    def build(operation: Operation) -> Run:
        site, result = operation.site, kind or operation.kind
        cases = tuple((hazards or {}).items())

        def run(batch: Batch, *operands: Value) -> Any:
            arrays = [reads(each.data) if reads else each.data for each in operands]
            marks = [any_part(each) if mixes else each.undefined for each in operands]

            def finish(data: Array, kind: Kind) -> Value:
                value = computed(conformed(data, kind.dtype), *marks)
                for why, test in cases if batch.tracks else ():
                    value = batch.marked(value, test(*arrays), site, why)
                return value

            if type(result) is tuple:
                return tuple(map(finish, function(*arrays), result))
            return finish(function(*arrays), result)

        if cases or reads or len(operation.inputs) != 2 or type(result) is tuple:
            return run
        dtype = result.dtype

        def run_quickly(batch: Batch, a: Value, b: Value) -> Any:
            if a.undefined is not None or b.undefined is not None:
                return run(batch, a, b)
            data = function(a.data, b.data)
            return Value(data if data.dtype is dtype else conformed(data, dtype))

        return run_quickly

    return build


def product(function: Function) -> Builder:
    """For a product of vectors or matrices, each of whose components needs only some factors."""

    def build(operation: Operation) -> Run:
        plain = formula(function, mixes=True)(operation)

        def run(batch: Batch, a: Value, b: Value) -> Any:
            value = plain(batch, a, b)
            if value.undefined is None:
                return value
            reached = np.isnan(function(*(np.where(each.marks, np.nan, 1) for each in (a, b))))
            return Value(value.data, value.undefined * reached)

        return run

    return build


def exact(array: Array) -> Array:
    """In a type that has room for sums and products."""
    return array.astype(np.int64 if array.itemsize < 4 else object)


def outside(numbers: Array, dtype: np.dtype[Any]) -> Array:
    return np.asarray((numbers < np.iinfo(dtype).min) | (numbers > np.iinfo(dtype).max), bool)


def forbidden_wraps(operation: Operation, function: Function) -> Hazards:
    """The overflows of a function of integers that the instruction's decorations rule out."""

    def wraps(view: Function, *arrays: Array) -> Array:
        return outside(function(*(exact(view(each)) for each in arrays)), view(arrays[0]).dtype)

    views = {Decoration.NoSignedWrap: as_signed, Decoration.NoUnsignedWrap: as_unsigned}
    return {
        f"an overflow, which {decoration.name} rules out": functools.partial(wraps, view)
        for decoration, view in views.items()
        if operation.context.is_decorated(operation.instruction.result, decoration)
    }


def summed(array: Array, axis: int = 0) -> Array:
    """In the array's own precision."""
    total: Array = np.add.reduce(array, axis, array.dtype)
    return total


def dot(a: Array, b: Array) -> Array:
    return summed(a * b)


def fused(a: Array, b: Array, c: Array) -> Array:
    """a * b + c, with the product not rounded."""
    result: Array = a.astype(np.longdouble if a.itemsize == 8 else np.float64) * b + c
    return result


def bits_of(array: Array) -> int:
    return 8 * array.itemsize
