"""The cooperative matrices that a module declares, and the products that it takes of them."""

from __future__ import annotations

from typing import NamedTuple

from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Op


class CooperativeMatrix(NamedTuple):
    id: int
    element: str | None  # NumPy's name; None for bfloat16 and 8-bit floats, which it lacks
    scope: int
    rows: int
    columns: int
    use: int


def matrix_types(module: Module, values: Evaluator) -> dict[int, CooperativeMatrix]:
    found = {}
    for each in module.all(Op.TypeCooperativeMatrixKHR):
        component = module.declared[each.component_type]
        is_encoded = component.op == Op.TypeFloat and component.floating_point_encoding is not None
        element = None if is_encoded else values.scalar(each.component_type).dtype.name
        shape = map(values.value, (each.scope, each.rows, each.columns, each.use))
        found[each.result] = CooperativeMatrix(each.result, element, *shape)
    return found


def products(module: Module) -> set[tuple[int, int, int]]:
    """The types of the two factors and of the result of each multiplication."""
    return {
        (module.value_types[each.a], module.value_types[each.b], each.result_type)
        for each in module.all(Op.CooperativeMatrixMulAddKHR)
    }
