"""Describing what glslang, DXC and Slang make of HLSL as its author wrote it.

They wrap each buffer in a block, and make up names for the wrappers, each in its own way.
"""

from __future__ import annotations

import re
from dataclasses import replace

from gcrun.spirv.slots import Block
from gcrun.spirv.types import ArrayOf, Matrix, Struct, Type, Vector

STRUCTURED_BUFFER = "StructuredBuffer"
RAW_BUFFER = "ByteAddressBuffer"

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
    kind = _with_plain_members(block.type)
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


def _with_plain_members(kind: Struct) -> Struct:
    return Struct(kind.name, tuple(replace(m, type=_unwrapped(m.type)) for m in kind.members))


def _unwrapped(kind: Type) -> Type:
    """Without the structs that Slang puts around arrays and matrices."""
    if isinstance(kind, ArrayOf):
        return replace(kind, element=_unwrapped(kind.element))
    if not isinstance(kind, Struct):
        return kind
    kind = _with_plain_members(kind)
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
