"""Cooperative matrices.

Which lane holds which element is up to the device. Here lane l of a subgroup of n holds the
elements l, l + n, l + 2n and so on, counted row by row. Subgroups of 32 hold them as NVIDIA's do:
in blocks of 8x8, of which each lane has two neighbours in a row, or for B in a column.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.instructions.formulas import conformed, outside
from gcrun.backends.sim.instructions.pointers import transfer_of
from gcrun.backends.sim.kinds import refusal
from gcrun.backends.sim.memory import Pointer
from gcrun.backends.sim.observer import Use
from gcrun.backends.sim.operation import Operation, Run, builds
from gcrun.backends.sim.values import Value, as_signed, as_unsigned, rearranged, widened
from gcrun.core.dtypes import Array
from gcrun.core.sizes import ceil_div
from gcrun.spirv.opcodes import CooperativeMatrixUse, Op

_ROW_MAJOR, _COLUMN_MAJOR = 0, 1
_SIGNED_RESULT, _SATURATING = 8, 16  # of CooperativeMatrixOperands, after a bit each for A, B and C
_FULL_ALIGNMENT = 16
_ELEMENTWISE = {Op.CompositeConstruct, *range(Op.ConvertFToU, Op.MatrixTimesScalar + 1)}


def _sides(operation: Operation, type_id: int) -> tuple[int, int]:
    kind = operation.context.module.declared[type_id]
    return operation.constant(kind.rows), operation.constant(kind.columns)


def _held(operation: Operation, type_id: int) -> Array:
    """For each part of a share and each lane, the element's number. Spare ones come last."""
    (rows, columns), size = _sides(operation, type_id), operation.context.subgroup_size
    numbers = np.arange(ceil_div(rows * columns, size) * size)
    if size != 32 or rows % 8 or columns % 8:
        return numbers.reshape(-1, size)
    blocks = numbers.reshape(rows // 8, 8, columns // 8, 8).transpose(2, 0, 1, 3)
    use = operation.constant(operation.context.module.declared[type_id].use)
    blocks = blocks.mT if use == CooperativeMatrixUse.MatrixBKHR else blocks
    return blocks.reshape(-1, size, 2).mT.reshape(-1, size)


def _check_whole_subgroups(batch: Batch, operation: Operation) -> None:
    if batch.listeners.misuse and not batch.mask.is_full:
        subgroup = batch.lanes.subgroup
        present = np.bincount(subgroup, batch.mask.on)[subgroup]
        why = "only part of a subgroup reaches a cooperative matrix operation"
        batch.misuse(present < batch.lanes.subgroup_size, operation.site, why)


def in_whole_subgroups(operation: Operation, run: Run) -> Run:
    """For an ordinary instruction, if it fills, converts or computes a cooperative matrix."""
    each = operation.instruction
    kind = operation.context.type_of(each.result) if each.op in _ELEMENTWISE else None
    if kind is None or kind.op != Op.TypeCooperativeMatrixKHR:
        return run
    has_scalar = each.op in (Op.CompositeConstruct, Op.MatrixTimesScalar)
    why = "the number that fills or scales a cooperative matrix differs within a subgroup"

    def run_checked(batch: Batch, *operands: Value) -> Any:
        _check_whole_subgroups(batch, operation)
        if has_scalar and batch.listeners.misuse:
            differs = batch.differs_in_subgroup(as_unsigned(operands[-1].data))
            batch.misuse(differs, operation.site, why)
        return run(batch, *operands)

    return run_checked


@builds(Op.CooperativeMatrixLengthKHR)
def _length(operation: Operation) -> Run:
    length = operation.context.kinds.parts(operation.inputs.pop())[1]
    value = Value(np.array([length], operation.kind.dtype))
    return lambda batch: value


@builds(Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR)
def _transfer(operation: Operation) -> Run:
    context, each, site = operation.context, operation.instruction, operation.site
    is_load = each.op == Op.CooperativeMatrixLoadKHR
    type_id = each.result_type if is_load else context.module.value_types[each.object]
    kind, (rows, columns) = context.kinds.of(type_id), _sides(operation, type_id)
    layout, size = operation.constant(each.memory_layout), kind.dtype.itemsize
    if layout not in (_ROW_MAJOR, _COLUMN_MAJOR) or each.stride is None:
        raise refusal(context.module, f"Op{Op(each.op).name} with the memory layout {layout}")
    pointee = context.type_of(each.pointer)
    unit = context.values.type(pointee.type).size if pointee.op == Op.TypePointer else size
    transfer = transfer_of(operation, each.pointer, 4 + is_load, is_cooperative=True)
    operation.inputs = [each.pointer, each.stride, *([] if is_load else [each.object])]

    # A matrix with fewer elements than the subgroup has lanes repeats its last.
    elements = _held(operation, type_id)
    row, column = np.divmod(np.minimum(elements, rows * columns - 1), columns)
    major, minor = (row, column) if layout == _ROW_MAJOR else (column, row)
    alignment = min(_FULL_ALIGNMENT, size * (columns if layout == _ROW_MAJOR else rows))

    def check(batch: Batch, pointer: Value, step: Array) -> None:
        _check_whole_subgroups(batch, operation)
        start = pointer.offsets if isinstance(pointer, Pointer) else as_signed(pointer.data)
        why = "the place or stride of a cooperative matrix differs within a subgroup"
        batch.misuse(batch.differs_in_subgroup(start) | batch.differs_in_subgroup(step), site, why)
        why = f"the place or stride of a cooperative matrix is no multiple of {alignment} bytes"
        batch.misuse((start | step) % alignment != 0, site, why)
        if not is_load:
            batch.misuse(step == 0, site, "a cooperative matrix is stored with a stride of 0")

    def run(batch: Batch, pointer: Value, stride: Value, stored: Value | None = None) -> Any:
        batch.use(stride.undefined, site, Use.INDEX)
        step, own = as_unsigned(stride.data).astype(np.int64) * unit, batch.lanes.in_subgroup
        if batch.listeners.misuse:
            check(batch, pointer, step)
        if len(step) == 1:
            parts = (major * step + minor * size).take(own, 1)
        else:
            parts = major.take(own, 1) * step + minor.take(own, 1) * size
        if stored is None:
            return transfer.load(batch, pointer, parts, kind.dtype)
        if elements.size > rows * columns:
            first = batch.lanes.index - own + np.minimum(own, rows * columns - 1)
            stored = rearranged(lambda array: widened(array, len(own))[:, first], stored)
        return transfer.store(batch, pointer, parts, stored)

    return run


def _whole(batch: Batch, sides: tuple[int, int], order: Array, shares: Array) -> Array:
    """From the lanes' shares to (subgroups, rows, columns)."""
    by_subgroup = widened(shares, batch.lanes.count).reshape(
        len(shares), -1, batch.lanes.subgroup_size
    )
    flat = by_subgroup.swapaxes(0, 1).reshape(by_subgroup.shape[1], -1)
    return flat[:, order[: sides[0] * sides[1]]].reshape(-1, *sides)


def _shares(held: Array, whole: Array) -> Array:
    by_subgroup = whole.reshape(len(whole), -1).take(held, 1, mode="clip")
    return by_subgroup.swapaxes(0, 1).reshape(len(held), -1)


@builds(Op.CooperativeMatrixMulAddKHR)
def _multiply_add(operation: Operation) -> Run:
    types, dtype = operation.context.module.value_types, operation.kind.dtype
    sides = [_sides(operation, types[each]) for each in operation.inputs]
    held = [_held(operation, types[each]) for each in operation.inputs]
    orders = [each.argsort(None) for each in held]
    flags = operation.instruction.cooperative_matrix_operands or 0
    limited = np.dtype(f"{'i' if flags & _SIGNED_RESULT else 'u'}{dtype.itemsize}")

    def numbers(at: int, array: Array) -> Array:
        if dtype.kind not in "iu":
            return array.astype(np.float32 if dtype.itemsize < 8 else np.float64)
        return (as_signed(array) if flags >> at & 1 else as_unsigned(array)).astype(np.int64)

    def run(batch: Batch, *operands: Value) -> Value:
        _check_whole_subgroups(batch, operation)
        whole = functools.partial(_whole, batch)
        a, b, c = (
            whole(sides[at], orders[at], numbers(at, v.data)) for at, v in enumerate(operands)
        )
        product = a @ b
        total = product + c
        if flags & _SATURATING:
            total = np.clip(total, np.iinfo(limited).min, np.iinfo(limited).max)
        value = Value(_shares(held[2], conformed(total, dtype)))
        if any(each.undefined is not None for each in operands):
            a, b, c = (whole(sides[at], orders[at], v.marks) for at, v in enumerate(operands))
            marks = np.maximum(np.maximum(a.max(2, keepdims=True), b.max(1, keepdims=True)), c)
            value.undefined = _shares(held[2], marks)
        if flags & _SATURATING and batch.tracks:
            overflows = _shares(held[2], outside(product, limited))
            why = "a matrix product that overflows before it is accumulated"
            value = batch.marked(value, overflows, operation.site, why)
        return value

    return run
