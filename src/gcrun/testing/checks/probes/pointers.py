"""Where each pointer of a module leads."""

from __future__ import annotations

from typing import NamedTuple

from gcrun.shader.editor import Editor
from gcrun.shader.evaluate import Evaluator
from gcrun.shader.opcodes import Op, Storage
from gcrun.shader.types import ArrayOf, Matrix, Scalar, Struct, Type, Vector

INDEXING = (Op.AccessChain, Op.InBoundsAccessChain)


class Step(NamedTuple):
    """One index of an access chain. `length` is None for an array as long as its buffer."""

    position: int  # among the chain's operands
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
    steps: tuple[Step, ...] = ()


class Pointers:
    """Follows the code in order: call `see` on each instruction before asking about it."""

    def __init__(self, editor: Editor, values: Evaluator) -> None:
        self._module = module = editor.module
        self.values = values
        self.known: dict[int, Pointer] = {}
        self.types = {id_: each.args[0] for id_, each in module.declared.items()}
        for args in module.operands(Op.Variable):
            self._declare(args)

    def _declare(self, args: tuple[int, ...]) -> None:
        op, pointer = self._module.declared.get(args[0], (0, ()))
        if op == Op.TypePointer and pointer[1] not in (Storage.Input, Storage.UniformConstant):
            name = self._module.names.get(args[1], "")
            self.known[args[1]] = Pointer(args[1], pointer[1], self.layout(pointer[2]), name)

    def layout(self, type_id: int) -> Type | None:
        try:
            return self.values.type(type_id)
        except (KeyError, ValueError):
            return None

    def constant(self, id_: int) -> int | None:
        declared = self._module.declared.get(id_)
        is_constant = declared and declared.op not in (Op.Variable, Op.Undef)
        return int(self.values.value(id_)) if is_constant else None

    def see(self, op: int, args: tuple[int, ...]) -> None:
        if len(args) > 1 and op != Op.Line and self._module.is_type(args[0]):
            self.types[args[1]] = args[0]
        if op in (Op.Variable, Op.FunctionParameter):
            self._declare(args)
        elif op == Op.CopyObject and args[2] in self.known:
            self.known[args[1]] = self.known[args[2]]
        elif op in INDEXING and args[2] in self.known:
            self.known[args[1]] = self._follow(self.known[args[2]]._replace(steps=()), args)

    def _follow(self, pointer: Pointer, args: tuple[int, ...]) -> Pointer:
        row_stride = 0  # between the components of a column of a row-major matrix
        for position, index in enumerate(args[3:], 3):
            kind, name = pointer.kind, pointer.name
            if kind is None or isinstance(kind, Scalar):
                return pointer._replace(kind=None)
            if isinstance(kind, Struct):
                member = kind.members[self.constant(index) or 0]
                pointer = pointer._replace(
                    kind=member.type,
                    name=f"{name}.{member.name}".lstrip("."),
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
                steps=(*pointer.steps, Step(position, stride, length, name)),
            )
        if row_stride and isinstance(pointer.kind, Vector):
            return pointer._replace(
                kind=ArrayOf(pointer.kind.scalar, pointer.kind.count, row_stride)
            )
        return pointer
