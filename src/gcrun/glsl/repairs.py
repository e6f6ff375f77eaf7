"""Compiling GLSL that glslang lacks an extension for, or makes invalid SPIR-V of."""

from __future__ import annotations

import dataclasses
import re

from gcrun.core.errors import CompileError
from gcrun.glsl import tools
from gcrun.glsl.source import Source
from gcrun.spirv.instruction import Instruction, words_of
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Capability, Decoration, Op, Scope, StorageClass
from gcrun.spirv.slots import LOOSE_BLOCK
from gcrun.spirv.usage import ATOMICS

# A size that is given at the launch is a specialization constant.
_VARIABLE_SIZE = {
    r"#[ \t]*extension[ \t]+GL_ARB_compute_variable_group_size\b.*": "",
    r"\blocal_size_variable\b": "local_size_x_id=253, local_size_y_id=254, local_size_z_id=255",
    r"\bgl_LocalGroupSizeARB\b": "gl_WorkGroupSize",
}
_UNIFORM = re.compile(r"\buniform\b(?:\s+struct\b[^}]*)?[^;{]*")
_LOOSE = re.compile(r"(?:\blayout\s*\([^()]*\)\s*)?\buniform\b([^;{]*);")
_HANDLE = re.compile(
    r"\b(?:[iu]?(?:sampler|texture|image)(?:\dD|Cube|Buffer)\w*|sampler(?:Shadow)?)\s+\w"
)
_LOOSE_BLOCKS = (LOOSE_BLOCK, "gl_AtomicCounterBlock")
_SCOPED = (*ATOMICS, Op.AtomicLoad, Op.AtomicStore, Op.ControlBarrier, Op.MemoryBarrier)
_OWN = (StorageClass.Function, StorageClass.Private)


def to_module(source: Source, target: str) -> Module:
    if "local_size_variable" in source.text:
        for pattern, replacement in _VARIABLE_SIZE.items():
            source = dataclasses.replace(source, text=re.sub(pattern, replacement, source.text))
    module = Module(tools.to_spirv(source, target), source.name)
    # Where it accepts loose uniforms, glslang turns `sampler2D(t, s)` or `a[i]` of a function's
    # parameters into a uniform, with a name that it makes up.
    parameters = (module.declared[each.result_type] for each in module.all(Op.FunctionParameter))
    if any(_storage(each) == StorageClass.UniformConstant for each in parameters):
        if not any(name.startswith(_LOOSE_BLOCKS) for name in module.names.values()):
            module = Module(tools.to_spirv(source, target, relaxed=False), source.name)
        elif _has_undeclared_handle(module, source):
            module = _with_own_loose_block(source, target)
    return _with_device_scope(_with_readable_references(module))


def _storage(pointer: Instruction) -> int | None:
    return getattr(pointer, "storage_class", None)


def _has_undeclared_handle(module: Module, source: Source) -> bool:
    declarations = _UNIFORM.findall(tools.preprocess(source, vulkan=True))
    declared = set(re.findall(r"\w+", " ".join(declarations)))
    return any(
        re.split(r"\W", module.names.get(id_, ""))[0] not in declared
        for id_, each in module.variables.items()
        if each.storage_class == StorageClass.UniformConstant
    )


def _with_own_loose_block(source: Source, target: str) -> Module:
    """Compiled with the loose uniforms gathered in a block, where the first of them stood."""
    text = tools.preprocess(source, vulkan=True)
    found = [each for each in _LOOSE.finditer(text) if not _HANDLE.search(each[1])]
    members = " ".join(re.sub(r"=.*", "", " ".join(each[1].split())) + ";" for each in found)
    for each in reversed(found):
        block = f"layout(std140) uniform gc_Loose {{ {members} }};" * (each is found[0])
        text = text[: each.start()] + block + "\n" * each[0].count("\n") + text[each.end() :]
    try:
        data = tools.to_spirv(dataclasses.replace(source, text=text), target, relaxed=False)
    except CompileError:
        raise CompileError(
            f"{source.name}: glslang cannot compile these loose uniforms together with a function "
            "that combines or indexes its sampler parameters; put the uniforms in a block"
        ) from None
    module = Module(data, source.name)
    renamed = (
        each.with_operand("name", *words_of(LOOSE_BLOCK))
        if each.op == Op.Name and each.name == "gc_Loose"
        else each
        for each in module.instructions
    )
    return Module(module.assemble(renamed), source.name)


def _with_device_scope(module: Module) -> Module:
    """Under Vulkan's memory model, glslang may use the device scope without declaring it."""
    declared = {each.capability for each in module.all(Op.Capability)}
    needed = Capability.VulkanMemoryModelDeviceScope
    if Capability.VulkanMemoryModel not in declared or needed in declared:
        return module
    scopes = (module.declared.get(each.memory) for each in module.all(*_SCOPED))
    if not any(
        each and each.op == Op.Constant and each.value == (Scope.Device,) for each in scopes
    ):
        return module
    data = module.assemble([Instruction(Op.Capability, (needed,)), *module.instructions])
    return Module(data, module.name)


def _with_readable_references(module: Module) -> Module:
    """glslang marks a variable that holds a writeonly buffer reference as unreadable itself."""
    marked = {
        id_
        for id_, decorations in module.decorations.items()
        if Decoration.NonReadable in decorations
        and _storage(module.declared[module.value_types[id_]]) in _OWN
    }
    if not marked:
        return module
    kept = (
        each
        for each in module.instructions
        if each.op != Op.Decorate
        or each.decoration != Decoration.NonReadable
        or each.target not in marked
    )
    return Module(module.assemble(kept), module.name)
