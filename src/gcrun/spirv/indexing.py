"""Giving arrays of descriptors what glslang cannot say of them in HLSL."""

from __future__ import annotations

from collections.abc import Collection

from gcrun.spirv.builder import Builder
from gcrun.spirv.handles import HANDLE_TYPES, handle_type
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Capability, Decoration, Op
from gcrun.spirv.slots import SlotKind
from gcrun.spirv.usage import INDEXING

_EXTENSION = "SPV_EXT_descriptor_indexing"
_PASSES_ON = (*INDEXING, Op.Load, Op.SampledImage, Op.Image, Op.ImageTexelPointer, Op.CopyObject)
_CAPABILITIES = {
    SlotKind.STORAGE_IMAGE: Capability.StorageImageArrayNonUniformIndexing,
    SlotKind.UNIFORM_TEXELS: Capability.UniformTexelBufferArrayNonUniformIndexing,
    SlotKind.STORAGE_TEXELS: Capability.StorageTexelBufferArrayNonUniformIndexing,
}


def _arrays(module: Module) -> dict[int, int]:
    """By the variable of each array of descriptors, the type of its elements."""
    return {
        id_: held.element_type
        for id_, each in module.variables.items()
        if Decoration.Binding in module.decorations[id_]
        and (held := module.declared[module.pointee(each)]).op
        in (Op.TypeArray, Op.TypeRuntimeArray)
    }


def with_unsized_arrays(module: Module, names: Collection[str]) -> Module:
    """The arrays of descriptors with these names lose the length that they were given."""
    arrays = {id_: kind for id_, kind in _arrays(module).items() if module.names.get(id_) in names}
    builder = Builder(module)
    for id_, element in arrays.items():
        variable, array = module.variables[id_], builder.type(Op.TypeRuntimeArray, element)
        pointer = builder.type(Op.TypePointer, variable.storage_class, array)
        builder.redeclare(variable.with_operand("result_type", pointer))
        builder.require(Capability.RuntimeDescriptorArray, _EXTENSION)
    builder.code += module.code
    head = module.instructions[: module.code_start]
    return builder.build(each for each in head if each.result not in arrays)


def with_nonuniform_indices(module: Module) -> Module:
    """Any index into an array of descriptors, unless it is a constant, may differ between lanes.

    The module's functions are inlined already.
    """
    arrays, builder, marked = _arrays(module), Builder(module), set[int]()
    for each in module.code:
        if each.op in INDEXING and each.base in arrays and each.indexes[0] not in module.declared:
            builder.require(Capability.ShaderNonUniform, _EXTENSION)
            builder.require(_capability(module, arrays[each.base]))
        elif each.op not in _PASSES_ON or marked.isdisjoint(each.inputs):
            continue
        if module.declared[each.result_type].op in (Op.TypePointer, *HANDLE_TYPES):
            marked.add(each.result)
            builder.decorate(each.result, Decoration.NonUniform)
    builder.code += module.code
    return builder.build()


def _capability(module: Module, element: int) -> Capability:
    """The only blocks of which glslang can index an array are ConstantBuffers."""
    if module.declared[element].op not in HANDLE_TYPES:
        return Capability.UniformBufferArrayNonUniformIndexing
    kind = SlotKind.of(handle_type(module, element))
    return _CAPABILITIES.get(kind, Capability.SampledImageArrayNonUniformIndexing)
