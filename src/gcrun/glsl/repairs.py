"""Compiling GLSL that glslang lacks an extension for, or makes invalid SPIR-V of."""

from __future__ import annotations

import dataclasses
import re

from gcrun.glsl import tools
from gcrun.glsl.source import Source
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Decoration, Op, StorageClass

# A size that is given at the launch is a specialization constant.
_VARIABLE_SIZE = {
    r"#[ \t]*extension[ \t]+GL_ARB_compute_variable_group_size\b.*": "",
    r"\blocal_size_variable\b": "local_size_x_id=253, local_size_y_id=254, local_size_z_id=255",
    r"\bgl_LocalGroupSizeARB\b": "gl_WorkGroupSize",
}
_OWN = (StorageClass.Function, StorageClass.Private)


def to_module(source: Source, target: str) -> Module:
    if "local_size_variable" in source.text:
        for pattern, replacement in _VARIABLE_SIZE.items():
            source = dataclasses.replace(source, text=re.sub(pattern, replacement, source.text))
    module = Module(tools.to_spirv(source, target), source.name)
    # glslang marks a variable that holds a writeonly buffer reference as unreadable itself.
    marked = {
        id_
        for id_, decorations in module.decorations.items()
        if Decoration.NonReadable in decorations
        and getattr(module.declared[module.value_types[id_]], "storage_class", None) in _OWN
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
    return Module(module.assemble(kept), source.name)
