"""Checking the sizes that a module's types take once its specialization constants are set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from gcrun.core.errors import UnsupportedError
from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Decoration, Op, Scope, StorageClass
from gcrun.spirv.types import ArrayOf, Struct, Type

MAX_TYPE_BYTES = 2**32 - 1  # offsets have 32 bits
MAX_PRIVATE_BYTES = 512 * 1024  # a software driver keeps them on a thread's stack
# Mesa's compiler takes these apart number by number, in a time that grows with the square.
MAX_SOFTWARE_PRIVATE_NUMBERS = 16384
MAX_SOFTWARE_COPIED_NUMBERS = 2048
_SMALL_COPY = 64
_MATRIX_SHARERS = {Scope.Subgroup: 32, Scope.Workgroup: 128}  # invocations, roughly


def _sizes(module: Module, values: Evaluator, *, in_bytes: bool) -> Counter[int]:
    """The size of each type, in bytes or in numbers."""
    sizes = Counter[int]()
    for each in module.types:
        op, id_ = each.op, each.result
        if op in (Op.TypeInt, Op.TypeFloat, Op.TypeBool):
            sizes[id_] = 1 if not in_bytes else 4 if op == Op.TypeBool else each.width // 8
        elif op in (Op.TypeVector, Op.TypeVectorIdEXT):
            sizes[id_] = sizes[each.component_type] * values.count(each)
        elif op == Op.TypeMatrix:
            sizes[id_] = sizes[each.column_type] * each.column_count
        elif op == Op.TypeStruct:
            sizes[id_] = sum(sizes[member] for member in each.members)
        elif op == Op.TypeArray:
            stride = module.decorations[id_].get(Decoration.ArrayStride, ()) if in_bytes else ()
            sizes[id_] = max((sizes[each.element_type], *stride)) * values.count(each)
        elif op in (Op.TypeCooperativeMatrixKHR, Op.TypeCooperativeMatrixNV):
            _, scope, *_ = each.inputs
            sharers = _MATRIX_SHARERS.get(values.value(scope), 1)
            sizes[id_] = sizes[each.component_type] * values.count(each) // sharers
        if sizes[id_] > MAX_TYPE_BYTES:
            why = f"a type takes {sizes[id_]} bytes, over the limit of {MAX_TYPE_BYTES}"
            raise values.refusal(why, id_)
    return sizes


def check_sizes(module: Module, values: Evaluator) -> None:
    """Refuse a length below 1 and a size past its limit, naming the constants behind it."""
    sizes, held = _sizes(module, values, in_bytes=True), module.private_types
    total = sum(sizes[id_] * count for id_, count in held.items())
    largest = max(held, key=sizes.__getitem__, default=0)
    if (needed := max(total, sizes[largest])) > MAX_PRIVATE_BYTES:
        raise values.refusal(
            f"each invocation holds {needed} bytes in variables and values of its own, over the "
            f"limit of {MAX_PRIVATE_BYTES}; keep large arrays in a buffer",
            largest,
        )


def check_for_software(module: Module, values: Evaluator) -> None:
    """Refuse what a software driver would compile for minutes, in this process."""
    sizes, held, read = (
        _sizes(module, values, in_bytes=False),
        Counter(module.private_types),
        Counter[int](),
    )
    for each in module.all(Op.Load, Op.CopyMemory):
        pointer = module.declared[
            module.value_types[each.pointer if each.op == Op.Load else each.source]
        ]
        if pointer.op == Op.TypePointer:
            is_own = pointer.storage_class in (StorageClass.Private, StorageClass.Function)
            (held if is_own else read)[pointer.type] += 1
    for kinds, limit, what, advice in (
        (read, MAX_SOFTWARE_COPIED_NUMBERS, "copies whole arrays", "copy them in a loop"),
        (held, MAX_SOFTWARE_PRIVATE_NUMBERS, "holds local arrays", "keep them in a buffer"),
    ):
        large = {id_: sizes[id_] * (n or 1) for id_, n in kinds.items() if sizes[id_] > _SMALL_COPY}
        if (total := sum(large.values())) > limit:
            why = (
                f"it {what} or structs of {total} numbers in all, over the limit of {limit} on a "
                f"software driver, which would take minutes to compile that; {advice}"
            )
            raise values.refusal(why, *large, kind=UnsupportedError)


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
