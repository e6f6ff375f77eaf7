"""The values of a module's constants and the shapes of its types, once it is specialized."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.sizes import round_up
from gcrun.shader.opcodes import Decoration, Op, Storage
from gcrun.shader.spirv import Decorations, Module
from gcrun.shader.types import (
    ArrayOf,
    Matrix,
    Member,
    Scalar,
    Struct,
    Type,
    Vector,
    alignment,
)

Number = bool | int | float


def _truncating_divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# Operations on the operands read as unsigned, and as signed.
_UNSIGNED: dict[int, Callable[..., Any]] = {
    Op.UConvert: int,
    Op.IAdd: operator.add,
    Op.ISub: operator.sub,
    Op.IMul: operator.mul,
    Op.UDiv: operator.floordiv,
    Op.UMod: operator.mod,
    Op.ShiftLeftLogical: lambda a, b: a << min(b, 64),
    Op.ShiftRightLogical: operator.rshift,
    Op.BitwiseOr: operator.or_,
    Op.BitwiseXor: operator.xor,
    Op.BitwiseAnd: operator.and_,
    Op.Not: operator.invert,
    Op.LogicalOr: operator.or_,
    Op.LogicalAnd: operator.and_,
    Op.LogicalNot: operator.not_,
    Op.LogicalEqual: operator.eq,
    Op.LogicalNotEqual: operator.ne,
    Op.IEqual: operator.eq,
    Op.INotEqual: operator.ne,
    Op.ULessThan: operator.lt,
    Op.ULessThanEqual: operator.le,
    Op.UGreaterThan: operator.gt,
    Op.UGreaterThanEqual: operator.ge,
}
_SIGNED: dict[int, Callable[..., Any]] = {
    Op.SConvert: int,
    Op.SNegate: operator.neg,
    Op.SDiv: _truncating_divide,
    Op.SRem: lambda a, b: a - b * _truncating_divide(a, b),
    Op.SMod: operator.mod,
    Op.ShiftRightArithmetic: lambda a, b: a >> (b & 63),
    Op.SLessThan: operator.lt,
    Op.SLessThanEqual: operator.le,
    Op.SGreaterThan: operator.gt,
    Op.SGreaterThanEqual: operator.ge,
}


def _wrap(value: int, bits: int, signed: bool) -> int:
    value &= (1 << bits) - 1
    return value - (1 << bits) if signed and value >> (bits - 1) else value


class Evaluator:
    """Looks a module's ids up, with `overrides` for specialization constants by their SpecId."""

    def __init__(self, module: Module, overrides: Mapping[int, Number] | None = None) -> None:
        self._module = module
        self._overrides = overrides or {}
        self._values: dict[int, Any] = {}
        self._types: dict[int, Type] = {}

    def value(self, id_: int) -> Any:
        """A number, or a tuple for a composite."""
        if id_ not in self._values:
            self._values[id_] = self._evaluate(id_)
        return self._values[id_]

    def _evaluate(self, id_: int) -> Any:
        op, (type_id, _, *rest) = self._module.declared[id_]
        spec_id = self._module.decorations[id_].get(Decoration.SpecId)
        if spec_id and spec_id[0] in self._overrides:
            return self._overrides[spec_id[0]]
        if op in (Op.ConstantTrue, Op.SpecConstantTrue, Op.ConstantFalse, Op.SpecConstantFalse):
            return op in (Op.ConstantTrue, Op.SpecConstantTrue)
        if op in (Op.Constant, Op.SpecConstant):
            data = struct.pack(f"<{len(rest)}I", *rest)
            return np.frombuffer(data, self.scalar(type_id).dtype, count=1).item()
        if op in (Op.ConstantComposite, Op.SpecConstantComposite):
            return tuple(self.value(part) for part in rest)
        kind = self.type(type_id)
        if op == Op.SpecConstantOp:
            return self._operate(kind, rest[0], rest[1:])
        return (0,) * kind.count if isinstance(kind, Vector) else 0

    def _operate(self, result: Type, op: int, operands: list[int]) -> Any:
        if op == Op.CompositeExtract:
            value = self.value(operands[0])
            for index in operands[1:]:
                value = value[index]
            return value
        if op == Op.VectorShuffle:
            both = self.value(operands[0]) + self.value(operands[1])
            return tuple(both[index] for index in operands[2:])
        if op == Op.Select:
            condition = self.value(operands[0])
            if isinstance(condition, tuple):
                return tuple(np.where(condition, *map(self.value, operands[1:])).tolist())
            return self.value(operands[1 if condition else 2])
        if op not in _SIGNED and op not in _UNSIGNED:
            raise UnsupportedError(
                f"{self._module.name}: a size is computed with SPIR-V operation {op}, "
                "which gcrun cannot evaluate"
            )
        first = self.type(self._module.declared[operands[0]].args[0])
        values = [self.value(operand) for operand in operands]
        if isinstance(result, Vector) and isinstance(first, Vector):
            lanes = zip(*values, strict=True)
            return tuple(self._apply(op, first.scalar, result.scalar, lane) for lane in lanes)
        return self._apply(op, first, result, values)

    def _apply(self, op: int, operand: Type, result: Type, values: Any) -> Number:
        if not isinstance(result, Scalar):
            raise ValueError("arithmetic on a composite")
        function = _SIGNED.get(op) or _UNSIGNED[op]
        try:
            value = function(*(_wrap(int(v), 8 * operand.size, op in _SIGNED) for v in values))
        except ZeroDivisionError:
            raise GCError(
                f"{self._module.name}: with these constants, a size is divided by zero"
            ) from None
        if result.dtype.kind == "b":
            return bool(value)
        return _wrap(value, 8 * result.size, result.dtype.kind == "i")

    def scalar(self, id_: int) -> Scalar:
        op, args = self._module.declared[id_]
        if op == Op.TypeBool:
            return Scalar(np.dtype(bool))
        if op not in (Op.TypeInt, Op.TypeFloat) or args[1] not in (8, 16, 32, 64):
            raise ValueError("a scalar type was expected")
        if op == Op.TypeInt:
            return Scalar(np.dtype(f"{'i' if args[2] else 'u'}{args[1] // 8}"))
        # NumPy has no bfloat16 or float8, which carry an encoding: callers pass their bits.
        return Scalar(np.dtype(f"{'u' if len(args) > 2 else 'f'}{args[1] // 8}"))

    def type(self, id_: int, layout: Decorations | None = None) -> Type:
        """A type's layout. Where the module gives none, as in shared memory, it is std430."""
        op, args = self._module.declared[id_]
        if op == Op.TypeVector:
            return Vector(self.scalar(args[1]), args[2])
        if op == Op.TypeMatrix:
            return self._matrix(args[1], args[2], layout or {})
        if op in (Op.TypeArray, Op.TypeRuntimeArray):
            element = self.type(args[1], layout)
            natural = round_up(element.size, alignment(element))
            (stride,) = self._module.decorations[id_].get(Decoration.ArrayStride, (natural,))
            length = int(self.value(args[2])) if op == Op.TypeArray else None
            if length is not None and length < 1:
                raise GCError(
                    f"{self._module.name}: with these constants, an array has {length} elements"
                )
            return ArrayOf(element, length, stride)
        if op == Op.TypeStruct:
            if id_ not in self._types:
                self._types[id_] = self._struct(id_, args[1:])
            return self._types[id_]
        if op == Op.TypePointer and args[1] not in tuple(Storage):
            return Scalar(np.dtype(np.uint64))  # a buffer reference
        return self.scalar(id_)

    def _matrix(self, column_id: int, columns: int, layout: Decorations) -> Matrix:
        column = self.type(column_id)
        if not isinstance(column, Vector):
            raise ValueError("a matrix of something other than vectors")
        (stride,) = layout.get(Decoration.MatrixStride, (alignment(column),))
        return Matrix(column.scalar, columns, column.count, stride, Decoration.RowMajor in layout)

    def _struct(self, id_: int, member_ids: tuple[int, ...]) -> Struct:
        members = []
        end = 0
        for index, member_id in enumerate(member_ids):
            layout = self._module.member_decorations[id_, index]
            kind = self.type(member_id, layout)
            (offset,) = layout.get(Decoration.Offset) or (round_up(end, alignment(kind)),)
            name = self._module.member_names.get((id_, index)) or f"member_{index}"
            members.append(Member(name, kind, offset))
            end = offset + kind.size
        return Struct(self._module.names.get(id_) or "struct", tuple(members))
