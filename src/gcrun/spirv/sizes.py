"""Checking the sizes that a module's types take once its specialization constants are set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Decoration, Op, Scope
from gcrun.spirv.types import ArrayOf, Struct, Type

MAX_TYPE_BYTES = 2**32 - 1  # offsets have 32 bits
MAX_PRIVATE_BYTES = 512 * 1024  # a software driver keeps them on a thread's stack
_MATRIX_SHARERS = {Scope.Subgroup: 32, Scope.Workgroup: 128}  # invocations, roughly


def check_sizes(module: Module, values: Evaluator) -> None:
    """Refuse a length below 1 and a size past its limit, naming the constants behind it."""
    sizes = Counter[int]()
    for each in module.types:
        op, id_ = each.op, each.result
        if op in (Op.TypeInt, Op.TypeFloat, Op.TypeBool):
            sizes[id_] = 4 if op == Op.TypeBool else each.width // 8
        elif op in (Op.TypeVector, Op.TypeVectorIdEXT):
            sizes[id_] = sizes[each.component_type] * values.count(each)
        elif op == Op.TypeMatrix:
            sizes[id_] = sizes[each.column_type] * each.column_count
        elif op == Op.TypeStruct:
            sizes[id_] = sum(sizes[member] for member in each.members)
        elif op == Op.TypeArray:
            stride = module.decorations[id_].get(Decoration.ArrayStride, ())
            sizes[id_] = max((sizes[each.element_type], *stride)) * values.count(each)
        elif op in (Op.TypeCooperativeMatrixKHR, Op.TypeCooperativeMatrixNV):
            _, scope, *_ = each.inputs
            sharers = _MATRIX_SHARERS.get(values.value(scope), 1)
            sizes[id_] = sizes[each.component_type] * values.count(each) // sharers
        if sizes[id_] > MAX_TYPE_BYTES:
            why = f"a type takes {sizes[id_]} bytes, over the limit of {MAX_TYPE_BYTES}"
            raise values.refusal(why, id_)
    held = module.private_types
    total = sum(sizes[id_] * count for id_, count in held.items())
    largest = max(held, key=sizes.__getitem__, default=0)
    if (needed := max(total, sizes[largest])) > MAX_PRIVATE_BYTES:
        raise values.refusal(
            f"each invocation holds {needed} bytes in variables and values of its own, over the "
            f"limit of {MAX_PRIVATE_BYTES}; keep large arrays in a buffer",
            largest,
        )


def overlaps(kind: Type, name: str) -> Iterator[str]:
    """Offsets and strides are fixed when a shader is compiled, so an array may outgrow them."""
    if isinstance(kind, Struct):
        for member, following in pairwise(sorted(kind.members, key=lambda each: each.offset)):
            if member.offset + member.type.size > following.offset:
                yield f"{member.name!r} runs into {following.name!r}"
        for member in kind.members:
            yield from overlaps(member.type, member.name)
    elif isinstance(kind, ArrayOf):
        if kind.element.size > kind.stride:
            yield f"the elements of {name!r} overlap"
        yield from overlaps(kind.element, name)


def moves(kind: Type, compiled: Type, name: str) -> Iterator[str]:
    """What a driver that lays a type out afresh would put elsewhere than in `compiled`."""
    if isinstance(kind, Struct) and isinstance(compiled, Struct) and kind.members:
        for member, before, following in zip(
            kind.members, compiled.members, kind.members[1:], strict=False
        ):
            if member != before:
                yield f"the size of {member.name!r} moves {following.name!r}"
        yield from moves(kind.members[-1].type, compiled.members[-1].type, kind.members[-1].name)
    elif (
        isinstance(kind, ArrayOf)
        and isinstance(compiled, ArrayOf)
        and kind.element != compiled.element
    ):
        yield f"the elements of {name!r} change their size"
