"""The pass that keeps an index into an array of images or samplers inside that array.

A software driver would follow a stray one into the memory of the process itself.
"""

from __future__ import annotations

from gcrun.instrument.editor import Editor
from gcrun.shader.compiled import Shader
from gcrun.spirv.opcodes import Decoration, Op, StorageClass
from gcrun.spirv.usage import INDEXING

FIRST_LENGTH_ID = 0x7FFF_0000  # plus a slot's number: the constant that is its list's length


def with_bounded_image_indexes(shader: Shader) -> Shader:
    """An index that is out of range becomes 0."""
    editor, module = Editor(shader), shader.module
    lengths = {}
    for number, slot in enumerate(shader.interface.slots):
        if slot.handle and not slot.count:
            length = editor.global_value(Op.SpecConstant, editor.uint, 1)
            editor.decorate(length, Decoration.SpecId, FIRST_LENGTH_ID + number)
            lengths[slot.blocks[0].variable] = length
    for each in module.code:
        pointer = module.declared[module.value_types[each.base]] if each.op in INDEXING else None
        if pointer and pointer.storage_class == StorageClass.UniformConstant and each.indexes:
            index, *rest = each.indexes
            length = lengths.get(each.base) or getattr(module.declared[pointer.type], "length", 0)
            kind = module.declared[module.value_types[index]]
            is_known = index in module.declared and each.base not in lengths
            if length and kind.width == 32 and not is_known:
                fits = editor.emit(Op.ULessThan, editor.bool, index, length)
                zero = editor.constant(0, kind.result)
                bounded = editor.emit(Op.Select, kind.result, fits, index, zero)
                if Decoration.NonUniform in module.decorations[index]:
                    editor.decorate(bounded, Decoration.NonUniform)
                each = each.with_operand("indexes", bounded, *rest)
        editor.code.append(each)
    return editor.finish()
