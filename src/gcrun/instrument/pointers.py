"""Where each pointer of a module leads."""

from __future__ import annotations

from typing import NamedTuple

from gcrun.core.errors import GCError
from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.hlsl import wraps_buffer
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Op, StorageClass
from gcrun.spirv.types import ArrayOf, Matrix, Scalar, Struct, Type, Vector
from gcrun.spirv.usage import INDEXING

_BLOCKS = (StorageClass.Uniform, StorageClass.StorageBuffer)


class ChainIndex(NamedTuple):
    """One index of an access chain. `length` is None for an array as long as its buffer."""

    position: int  # among the chain's indexes
    stride: int
    length: int | None
    name: str  # of what it indexes


class Pointer(NamedTuple):
    """Its byte offset in `root` is `offset` plus each of `terms`, an index's id and its stride."""

    root: int
    storage: int
    kind: Type | None  # None for types without a layout, such as cooperative matrices
    name: str
    offset: int = 0
    terms: tuple[tuple[int, int], ...] = ()
    steps: tuple[ChainIndex, ...] = ()


class Pointers:
    """`known` has those that lead into a variable or a parameter by access chains alone."""

    def __init__(self, module: Module, values: Evaluator) -> None:
        self._module = module
        self.values = values
        self.known: dict[int, Pointer] = {}
        self.types = module.value_types
        for each in module.instructions:
            if each.op in (Op.Variable, Op.FunctionParameter):
                self._declare(each)
            elif each.op == Op.CopyObject and each.operand in self.known:
                self.known[each.result] = self.known[each.operand]
            elif each.op in INDEXING and each.base in self.known:
                base = self.known[each.base]._replace(steps=())
                self.known[each.result] = self._follow(base, each.indexes)

    def _declare(self, variable: Instruction) -> None:
        id_, pointer = variable.result, self._module.declared[variable.result_type]
        unwatched = (
            StorageClass.Input,
            StorageClass.UniformConstant,
            StorageClass.PhysicalStorageBuffer,
        )
        if pointer.op != Op.TypePointer or pointer.storage_class in unwatched:
            return
        held = self._module.declared[pointer.type].op
        if pointer.storage_class not in _BLOCKS or held == Op.TypeStruct:  # no array of descriptors
            name = self._module.names.get(id_, "")
            self.known[id_] = Pointer(id_, pointer.storage_class, self.layout(pointer.type), name)

    def layout(self, type_id: int) -> Type | None:
        try:
            return self.values.type(type_id)
        except (KeyError, ValueError):
            return None

    def constant(self, id_: int) -> int | None:
        declared = self._module.declared.get(id_)
        is_constant = declared and declared.op not in (Op.Variable, Op.Undef)
        try:
            return int(self.values.value(id_)) if is_constant else None
        except GCError:  # undefined with these constants, so it is probed like any other value
            return None

    def _follow(self, pointer: Pointer, indexes: tuple[int, ...]) -> Pointer:
        row_stride = 0  # between the components of a column of a row-major matrix
        for position, index in enumerate(indexes):
            kind, name = pointer.kind, pointer.name
            if kind is None or isinstance(kind, Scalar):
                return pointer._replace(kind=None)
            if isinstance(kind, Struct):
                member = kind.members[self.constant(index) or 0]
                pointer = pointer._replace(
                    kind=member.type,
                    name=name if wraps_buffer(kind) else f"{name}.{member.name}".lstrip("."),
                    offset=pointer.offset + member.offset,
                )
                continue
            inner: Type
            if isinstance(kind, ArrayOf):
                inner, stride, length = kind.element, kind.stride, kind.length
            elif isinstance(kind, Matrix):
                inner, length = Vector(kind.scalar, kind.rows), kind.columns
                stride = kind.scalar.size if kind.row_major else kind.stride
                row_stride = kind.stride if kind.row_major else 0
            else:
                inner, stride, length = kind.scalar, row_stride or kind.scalar.size, kind.count
            pointer = pointer._replace(
                kind=inner,
                name=f"{name}[]",
                terms=(*pointer.terms, (index, stride)),
                steps=(*pointer.steps, ChainIndex(position, stride, length, name)),
            )
        if row_stride and isinstance(pointer.kind, Vector):
            return pointer._replace(
                kind=ArrayOf(pointer.kind.scalar, pointer.kind.count, row_stride)
            )
        return pointer
