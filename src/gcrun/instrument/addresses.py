"""The pass that keeps buffer references inside their buffers.

On a software driver a stray reference would reach the memory of the process itself. So there an
address is a row of a table in its high word, and an offset in its low one. Each access looks its
row up. One that would leave the buffer goes to a spare buffer, that of row 0, instead.
"""

from __future__ import annotations

import functools

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.instrument.editor import Editor
from gcrun.shader.compiled import Shader
from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.opcodes import Op, StorageClass
from gcrun.spirv.usage import ATOMICS, LOADS, STORES

ROWS = 1 << 18
ROW_WORDS = 4
_LOW, _HIGH, _SIZE, _ZERO = range(ROW_WORDS)
_OPERANDS = dict.fromkeys(LOADS | STORES | ATOMICS, ("pointer",)) | {
    Op.CopyMemory: ("target", "source")
}


def table_row(real_address: int, size: int) -> Array:
    high, low = divmod(real_address, 1 << 32)
    return np.array([low, high, size, 0], np.uint32).view(np.uint8)


def with_address_table(shader: Shader, values: Evaluator) -> Shader:
    """The shader with one more slot, the last, for the table."""
    editor, module = Editor(shader), shader.module
    table = editor.word_buffer("gc_addresses")
    # Lavapipe loads from an address that all lanes share even when none of them is active, as
    # after a list's last node. It takes the result of an atomic to differ between lanes.
    own_zero = editor.variable(editor.uint, StorageClass.Private)
    for each in module.code:
        for name in _OPERANDS.get(each.op, ()):
            kind = module.declared[module.value_types[pointer := getattr(each, name)]]
            if kind.storage_class == StorageClass.PhysicalStorageBuffer:
                size = values.type(kind.type).size if kind.op == Op.TypePointer else 1
                real = _real(editor, table, own_zero, pointer, size)
                each = each.with_operand(name, editor.emit(Op.Bitcast, kind.result, real))
        editor.code.append(each)
    with editor.around_entry() as call_entry:
        word, zero = editor.word(table, editor.constant(_ZERO)), editor.constant(0)
        taken = editor.emit(Op.AtomicExchange, editor.uint, word, editor.atomic_scope, zero, zero)
        editor.do(Op.Store, own_zero, taken)
        call_entry()
    return editor.finish()


def _real(editor: Editor, table: int, own_zero: int, pointer: int, size: int) -> int:
    """The two words of the address that an access of `size` bytes really goes to."""
    number, test = (functools.partial(_emit, editor, each) for each in (editor.uint, editor.bool))
    pair, zero = editor.type(Op.TypeVector, editor.uint, 2), editor.constant(0)

    def cell(row: int, column: int) -> int:
        start = number(Op.IMul, row, editor.constant(ROW_WORDS))
        return number(Op.Load, editor.word(table, number(Op.IAdd, start, editor.constant(column))))

    words = editor.emit(Op.Bitcast, pair, pointer)
    offset, row = (number(Op.CompositeExtract, words, half) for half in (0, 1))
    row = number(Op.Select, test(Op.ULessThan, row, editor.constant(ROWS)), row, zero)
    end = number(Op.IAdd, offset, editor.constant(size))
    fits = test(Op.ULessThanEqual, end, cell(row, _SIZE))
    fits = test(Op.LogicalAnd, fits, test(Op.ULessThan, offset, end))
    offset, row = (number(Op.Select, fits, each, zero) for each in (offset, row))
    low = number(Op.IAdd, cell(row, _LOW), number(Op.IAdd, offset, number(Op.Load, own_zero)))
    carry = number(Op.Select, test(Op.ULessThan, low, offset), editor.constant(1), zero)
    return editor.emit(Op.CompositeConstruct, pair, low, number(Op.IAdd, cell(row, _HIGH), carry))


def _emit(editor: Editor, type_id: int, op: Op, *operands: int) -> int:
    return editor.emit(op, type_id, *operands)
