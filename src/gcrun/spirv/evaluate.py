"""The values of a module's constants and the shapes of its types, once it is specialized."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.errors import GCError
from gcrun.core.sizes import round_up
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.module import Decorations, Module
from gcrun.spirv.opcodes import Decoration, Op, StorageClass
from gcrun.spirv.types import (
    ArrayOf,
    Matrix,
    Member,
    Reference,
    Scalar,
    Struct,
    Type,
    Vector,
    alignment,
)

Number = bool | int | float
Constants = Mapping[str, Number]  # specialization constants, by name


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
    Op.ShiftLeftLogical: operator.lshift,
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
    Op.ShiftRightArithmetic: operator.rshift,
    Op.SLessThan: operator.lt,
    Op.SLessThanEqual: operator.le,
    Op.SGreaterThan: operator.gt,
    Op.SGreaterThanEqual: operator.ge,
}
_SHIFTS = (Op.ShiftLeftLogical, Op.ShiftRightLogical, Op.ShiftRightArithmetic)
_TRUE = (Op.ConstantTrue, Op.SpecConstantTrue)


class Setting(NamedTuple):
    """The value of a specialization constant, and the bytes of it that the driver gets."""

    name: str
    value: Number
    data: bytes
    is_default: bool


class _UndefinedError(Exception):
    """Why a constant has no value. That matters only if a size depends on it."""


def _wrap(value: int, bits: int, signed: bool) -> int:
    value &= (1 << bits) - 1
    return value - (1 << bits) if signed and value >> (bits - 1) else value


def _inserted(composite: Any, indexes: tuple[int, ...], part: Any) -> Any:
    if not indexes:
        return part
    if not isinstance(composite, tuple):
        raise _UndefinedError("is inserted into a null constant, which gcrun cannot evaluate")
    at = indexes[0]
    return (*composite[:at], _inserted(composite[at], indexes[1:], part), *composite[at + 1 :])


class Evaluator:
    """Looks a module's ids up, with `settings` for specialization constants by their SpecId."""

    def __init__(self, module: Module, settings: Mapping[int, Setting] | None = None) -> None:
        self._module = module
        self._settings = settings or {}
        self._values: dict[int, Any] = {}
        self._types: dict[int, Type] = {}

    def refusal(self, why: str, *ids: int, kind: type[GCError] = GCError) -> GCError:
        """An error that names the constants behind some types or values, else all that are set."""
        declared, seen, waiting = self._module.declared, set(ids), list(ids)
        while waiting:
            inputs = declared[id_].inputs if (id_ := waiting.pop()) in declared else ()
            waiting += (new := set(inputs) - seen)
            seen |= new
        behind = {each for id_ in seen if (each := self._setting(id_))}
        suspects = behind if ids else self._settings.values()
        named = sorted([each for each in suspects if not each.is_default] or behind)
        given = ", ".join(f"{each.name}={each.value}" for each in named)
        return kind(f"{self._module.name}: {f'with {given}, ' if given else ''}{why}")

    def _setting(self, id_: int) -> Setting | None:
        spec_id = self._module.decorations.get(id_, {}).get(Decoration.SpecId)
        return self._settings.get(spec_id[0]) if spec_id else None

    def value(self, id_: int) -> Any:
        """A number, or a tuple for a composite. Without recursion, as expressions can be long."""
        waiting, entered = [id_], set()
        while id_ not in self._values:
            each = self._module.declared[waiting[-1]]
            if each.result not in entered and each.op not in (Op.Constant, Op.SpecConstant):
                entered.add(each.result)
                waiting += (part for part in each.inputs if part not in self._values)
            elif waiting.pop() not in self._values:
                try:
                    self._values[each.result] = self._evaluate(each)
                except _UndefinedError as undefined:
                    self._values[each.result] = undefined.with_traceback(None)
        if isinstance(self._values[id_], _UndefinedError):
            raise self.refusal(f"a size {self._values[id_]}", id_)
        return self._values[id_]

    def _input(self, id_: int) -> Any:
        if isinstance(self._values[id_], _UndefinedError):
            raise self._values[id_]
        return self._values[id_]

    def _evaluate(self, constant: Instruction) -> Any:
        op, setting = constant.op, self._setting(constant.result)
        if op in (Op.Constant, Op.SpecConstant):
            words = constant.value
            data = setting.data if setting else struct.pack(f"<{len(words)}I", *words)
            return np.frombuffer(data, self.scalar(constant.result_type).dtype, count=1).item()
        if op in _TRUE or op in (Op.ConstantFalse, Op.SpecConstantFalse):
            return any(setting.data) if setting else op in _TRUE
        if op in (Op.ConstantComposite, Op.SpecConstantComposite):
            return tuple(map(self._input, constant.constituents))
        if op == Op.SpecConstantOp:
            return self._operate(constant.embedded)
        # It is null, undefined or replicated. One number stands for all parts but a vector's.
        part = next(map(self._input, constant.inputs), 0)
        kind = self._module.declared[constant.result_type]
        return (part,) * min(kind.component_count, 16) if kind.op == Op.TypeVector else part

    def _operate(self, operation: Instruction) -> Any:
        op = operation.op
        if op == Op.CompositeExtract:
            value = self._input(operation.composite)
            for index in operation.indexes:
                value = value[index] if isinstance(value, tuple) else value
            return value
        if op == Op.CompositeInsert:
            composite, part = self._input(operation.composite), self._input(operation.object)
            return _inserted(composite, operation.indexes, part)
        if op == Op.VectorShuffle:
            both = self._input(operation.vector_1) + self._input(operation.vector_2)
            return tuple(both[index % len(both)] for index in operation.components)
        if op == Op.Select:
            condition, choices = self._input(operation.condition), operation.inputs[1:]
            if isinstance(condition, tuple):
                return tuple(np.where(condition, *map(self._input, choices)).tolist())
            return self._input(choices[not condition])
        result, inputs = self._module.declared[operation.result_type], operation.inputs
        is_plain = result.op in (Op.TypeInt, Op.TypeBool, Op.TypeVector)
        if not is_plain or (op not in _SIGNED and op not in _UNSIGNED):
            raise _UndefinedError(f"comes from SPIR-V operation {op}, which gcrun cannot evaluate")
        kind = self.type(result.result)
        first = self.type(self._module.declared[inputs[0]].result_type)
        values = [self._input(each) for each in inputs]
        if isinstance(kind, Vector) and isinstance(first, Vector):
            lanes = zip(*values, strict=True)
            return tuple(self._apply(op, first.scalar, kind.scalar, lane) for lane in lanes)
        return self._apply(op, first, kind, values)

    def _apply(self, op: int, operand: Type, result: Type, values: Any) -> Number:
        if not isinstance(result, Scalar):
            raise ValueError("arithmetic on a composite")
        function, bits = _SIGNED.get(op) or _UNSIGNED[op], 8 * operand.size
        if op in _SHIFTS and not 0 <= values[-1] < bits:
            raise _UndefinedError(f"is shifted by {values[-1]} bits")
        try:
            value = function(*(_wrap(int(v), bits, op in _SIGNED) for v in values))
        except ZeroDivisionError:
            raise _UndefinedError("is divided by zero") from None
        if result.dtype.kind == "b":
            return bool(value)
        return _wrap(value, 8 * result.size, result.dtype.kind == "i")

    def count(self, kind: Instruction) -> int:
        """The elements of an array, a vector or a cooperative matrix."""
        if kind.op == Op.TypeVector:
            return int(kind.component_count)
        if kind.op == Op.TypeArray:
            what, sides = "an array", [kind.length]
        elif kind.op == Op.TypeVectorIdEXT:
            what, sides = "a vector", [kind.component_count]
        else:
            what, sides = "a side of a cooperative matrix", [kind.rows, kind.columns]
        for side in sides:
            if self.value(side) < 1:
                raise self.refusal(f"{what} has {self.value(side)} elements", side)
        return math.prod(int(self.value(side)) for side in sides)

    def scalar(self, id_: int) -> Scalar:
        kind = self._module.declared[id_]
        if kind.op == Op.TypeBool:
            return Scalar(np.dtype(bool))
        if kind.op not in (Op.TypeInt, Op.TypeFloat) or kind.width not in (8, 16, 32, 64):
            raise ValueError("a scalar type was expected")
        if kind.op == Op.TypeInt:
            letter = "i" if kind.signedness else "u"
        else:  # NumPy has no bfloat16 or float8, which carry an encoding: callers pass their bits
            letter = "f" if kind.floating_point_encoding is None else "u"
        return Scalar(np.dtype(f"{letter}{kind.width // 8}"))

    def type(self, id_: int, layout: Decorations | None = None) -> Type:
        """A type's layout. Where the module gives none, as in shared memory, it is std430."""
        kind = self._module.declared[id_]
        if kind.op == Op.TypeMatrix:
            return self._matrix(kind.column_type, kind.column_count, layout or {})
        if kind.op in (Op.TypeArray, Op.TypeRuntimeArray):
            element = self.type(kind.element_type, layout)
            natural = round_up(element.size, alignment(element))
            (stride,) = self._module.decorations[id_].get(Decoration.ArrayStride, (natural,))
            return ArrayOf(element, self.count(kind) if kind.op == Op.TypeArray else None, stride)
        if id_ not in self._types:
            self._types[id_] = self._same_everywhere(kind)
        return self._types[id_]

    def _same_everywhere(self, kind: Instruction) -> Type:
        """A type whose layout does not depend on the member that has it."""
        if kind.op in (Op.TypeVector, Op.TypeVectorIdEXT):
            return Vector(self.scalar(kind.component_type), self.count(kind))
        if kind.op == Op.TypeStruct:
            return self._struct(kind.result, kind.members)
        if kind.op == Op.TypePointer and kind.storage_class == StorageClass.PhysicalStorageBuffer:
            name = self._module.names.get(kind.type) or "buffer reference"
            return Reference(np.dtype(np.uint64), name, kind.type)
        return self.scalar(kind.result)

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
