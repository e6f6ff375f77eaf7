"""A module's types as the shapes of values, and as the places of their numbers in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from gcrun.backends.sim.values import MARK, Tree, Value, mapped
from gcrun.core.errors import UnsupportedError
from gcrun.core.sizes import ceil_div
from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.module import Decorations, Module
from gcrun.spirv.opcodes import Op
from gcrun.spirv.types import ArrayOf, Matrix, Struct

ADDRESS = np.dtype(np.uint64)
HANDLE = np.dtype(np.int32)  # an image or a sampler, by its place among the launch's descriptors
POINTERS = (Op.TypePointer, Op.TypeUntypedPointerKHR)
ARRAYS = (Op.TypeArray, Op.TypeRuntimeArray)
_BFLOAT16 = 0  # of FPEncoding


def refusal(module: Module, what: str) -> UnsupportedError:
    return UnsupportedError(f"{module.name} uses {what}, which the simulator cannot run")


def name_of(op: int) -> str:
    return next((f"Op{each.name}" for each in Op if each == op), f"the SPIR-V instruction {op}")


@dataclass(frozen=True)
class Kind:
    """Of a Value: its type of number, and its shape less the lanes."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()

    def filled(self, byte: int = 0, mark: int = 0) -> Value:
        shape = (*self.shape, 1)
        number = np.frombuffer(bytes([byte * (self.dtype.kind != "b")]) * 8, self.dtype, 1)
        return Value(np.full(shape, number), np.full(shape, mark, MARK) if mark else None)


@dataclass(frozen=True)
class Step:
    """From a composite in memory to its parts. `length` is None for an unsized array."""

    part: int
    stride: int
    length: int | None


class Kinds:
    """Each lane holds a share of a cooperative matrix, so kinds depend on the subgroup's size."""

    def __init__(self, module: Module, values: Evaluator, subgroup_size: int) -> None:
        self._module = module
        self._values = values
        self._subgroup_size = subgroup_size
        self._known: dict[int, Tree] = {}

    def of(self, type_id: int) -> Tree:
        """A tree of Kind."""
        if type_id not in self._known:
            self._known[type_id] = self._find(self._module.declared[type_id])
        return self._known[type_id]

    def _find(self, each: Instruction) -> Tree:
        op = each.op
        if op == Op.TypeFloat and each.floating_point_encoding is not None:
            if each.floating_point_encoding != _BFLOAT16:
                raise refusal(self._module, f"an OpTypeFloat of {each.width} bits with an encoding")
            return Kind(np.dtype(ml_dtypes.bfloat16))
        if op in (Op.TypeBool, Op.TypeInt, Op.TypeFloat):
            return Kind(self._values.scalar(each.result).dtype)
        if op in POINTERS:
            return Kind(ADDRESS)
        if op in (Op.TypeImage, Op.TypeSampler):
            return Kind(HANDLE)
        if op == Op.TypeSampledImage:
            return (Kind(HANDLE), Kind(HANDLE))
        if op == Op.TypeVoid:
            return ()
        if op == Op.TypeStruct:
            return tuple(map(self.of, each.members))
        part, length = self.parts(each.result)
        return mapped(lambda kind: Kind(kind.dtype, (length or 0, *kind.shape)), self.of(part))

    def parts(self, type_id: int) -> tuple[int, int | None]:
        """The type and number of the parts of a composite that is no struct."""
        each = self._module.declared[type_id]
        if each.op == Op.TypeRuntimeArray:
            return each.element_type, None
        if each.op == Op.TypeMatrix:
            return each.column_type, each.column_count
        if each.op == Op.TypeCooperativeMatrixKHR:
            return each.component_type, ceil_div(self._values.count(each), self._subgroup_size)
        if each.op in (Op.TypeArray, Op.TypeVector, Op.TypeVectorIdEXT):
            return each.inputs[0], self._values.count(each)
        raise refusal(self._module, name_of(each.op))

    def member(self, struct_id: int, index: int) -> tuple[int, int, Decorations]:
        """The type, the offset and the decorations of a struct's member."""
        layout = self._values.type(struct_id)
        assert isinstance(layout, Struct)
        member = self._module.declared[struct_id].members[index]
        decorations = self._module.member_decorations[struct_id, index]
        return member, layout.members[index].offset, decorations

    def step(self, type_id: int, layout: Decorations, matrix: int) -> Step:
        """`layout` is that of the enclosing member, and `matrix` the type around a column, or 0."""
        part, length = self.parts(type_id)
        placed = self._values.type(matrix or type_id, layout)
        if isinstance(placed, ArrayOf):
            return Step(part, placed.stride, length)
        if isinstance(placed, Matrix):
            is_far = placed.row_major == bool(matrix)
            return Step(part, placed.stride if is_far else placed.scalar.size, length)
        return Step(part, self._values.type(part).size, length)

    def offsets(self, type_id: int, layout: Decorations, matrix: int = 0) -> Tree:
        """A tree like the kind's, with an array of the offset of each number."""
        each = self._module.declared[type_id]
        if each.op == Op.TypeStruct:
            members = (self.member(type_id, index) for index in range(len(each.members)))
            return tuple(
                mapped(np.asarray(offset).__add__, self.offsets(member, own))
                for member, offset, own in members
            )
        if each.op in (Op.TypeBool, Op.TypeInt, Op.TypeFloat, *POINTERS):
            return np.zeros((), np.int64)
        step = self.step(type_id, layout, matrix)
        starts = np.arange(step.length or 0) * step.stride
        inner = self.offsets(step.part, layout, type_id if each.op == Op.TypeMatrix else 0)
        return mapped(lambda offsets: np.add.outer(starts, offsets), inner)
