"""Describing what glslang, DXC and Slang make of HLSL as its author wrote it.

They wrap each buffer in a block, and make up names for the wrappers, each in its own way.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from gcrun.spirv.handles import Handle
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Op
from gcrun.spirv.slots import Block
from gcrun.spirv.types import ArrayOf, Matrix, Struct, Type, Vector

STRUCTURED_BUFFER = "StructuredBuffer"
RAW_BUFFER = "ByteAddressBuffer"

_LANGUAGES = (5, 11)  # HLSL and Slang, as OpSource numbers them
_WRAPPED_MEMBERS = ("@data", "@count", "__member0")  # glslang's and Slang's
_DXC_WRAPPER = re.compile(r"type\.(\w*StructuredBuffer\.|\w*ByteAddressBuffer$|ACSBuffer\.)")
_COUNTER = re.compile(r"(.+)@count|counter\.var\.(.+)|(.+)\.counter")
_SLANG_CBUFFER = re.compile(r"SLANG_ParameterGroup_|(Global|EntryPoint)Params_[a-z]")


def wraps_buffer(kind: Struct) -> bool:
    """Whether it is a block whose one member has no name in the source."""
    names = [each.name for each in kind.members]
    return len(names) == 1 and (names[0] in _WRAPPED_MEMBERS or bool(_DXC_WRAPPER.match(kind.name)))


def as_written(block: Block, *, is_array: bool) -> Block:
    """A buffer becomes a block with one member of its name; a cbuffer's members become global."""
    kind = _with_members(block.type, _unwrapped)
    instance, members = block.instance, kind.members
    if instance and wraps_buffer(kind):
        name = _COUNTER.sub(r"\1\2\3_counter", instance).removesuffix(".elements")
        return replace(
            block,
            name=RAW_BUFFER if block.name.endswith(RAW_BUFFER) else STRUCTURED_BUFFER,
            instance=name if is_array else "",
            type=Struct(name, (replace(members[0], name=name),)),
            written=frozenset([name] if block.written else ()),
        )
    if instance and (block.name == f"type.{instance}" or _SLANG_CBUFFER.match(block.name)):
        return replace(block, name=instance, instance="", type=kind)
    return replace(block, type=kind)


def in_own_language(block: Block, module: Module) -> Block:
    """With types that messages call float3 and not vec3, if the module was made of HLSL."""
    is_hlsl = any(each.source_language in _LANGUAGES for each in module.all(Op.Source))
    return replace(block, type=_with_members(block.type, _in_hlsl)) if is_hlsl else block


def _in_hlsl(kind: Type) -> Type:
    if isinstance(kind, ArrayOf):
        return replace(kind, element=_in_hlsl(kind.element))
    if isinstance(kind, Struct):
        return _with_members(kind, _in_hlsl)
    return replace(kind, in_hlsl=True) if isinstance(kind, Vector | Matrix | Handle) else kind


def _with_members(kind: Struct, change: Callable[[Type], Type]) -> Struct:
    return Struct(kind.name, tuple(replace(m, type=change(m.type)) for m in kind.members))


def _unwrapped(kind: Type) -> Type:
    """Without the structs that Slang puts around arrays and matrices."""
    if isinstance(kind, ArrayOf):
        return replace(kind, element=_unwrapped(kind.element))
    if not isinstance(kind, Struct):
        return kind
    kind = _with_members(kind, _unwrapped)
    only = kind.members[0].type if [each.offset for each in kind.members] == [0] else None
    if isinstance(only, ArrayOf) and kind.name.startswith("_Array_"):
        return only
    if (
        kind.name.startswith("_MatrixStorage_")
        and isinstance(only, ArrayOf)
        and isinstance(vector := only.element, Vector)
        and only.length
    ):
        # SPIR-V's columns are HLSL's rows.
        if "ColMajor" in kind.name:
            return Matrix(vector.scalar, vector.count, only.length, only.stride, row_major=True)
        return Matrix(vector.scalar, only.length, vector.count, only.stride)
    return kind
