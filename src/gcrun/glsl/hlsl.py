"""Compiling HLSL with glslang, and correcting what that gets wrong without a word."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Iterator

from gcrun.core.errors import CompileError, GCError
from gcrun.glsl import tools
from gcrun.glsl.source import Source
from gcrun.spirv.entries import choose
from gcrun.spirv.handles import handle_type
from gcrun.spirv.hlsl import RAW_BUFFER
from gcrun.spirv.instruction import Instruction, words_of
from gcrun.spirv.limits import check_structs
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import GroupOperation, ImageFormat, Op
from gcrun.spirv.usage import ATOMICS

_ENTRY = re.compile(r"\[\s*numthreads\s*\([^{};]*?\bvoid\s+(\w+)\s*\(")
_RAW_BUFFER = re.compile(r"ByteAddressBuffer\s+(\w+)")
_NUMTHREADS = re.compile(r"\bnumthreads(?=\s*\()", re.I)  # glslang ignores it in another case
_UNITY_KERNEL = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+kernel[ \t]+(\w+)(.*)", re.M)
_PUSHED_STRUCT = re.compile(r"(\[\[vk::push_constant\]\]\s*)(\w+)(?=\s+\w+\s*[;:])")
# glslang makes invalid code of the first two, and none at all of the third.
_INTRINSICS = {
    "ldexp": "(x, e) ((x) * exp2(e))",
    "mad": "(a, b, c) ((a) * (b) + (c))",
    "InterlockedCompareStore": "(at, old, new) InterlockedCompareExchange(at, old, new, gc_found)",
}
# glslang gives remainders and prefix sums the meaning that they have in GLSL.
_REMAINDERS: dict[int, int] = {Op.SMod: Op.SRem, Op.FMod: Op.FRem}
_PREFIXES = [Op[f"GroupNonUniform{each}"] for each in ("IAdd", "FAdd", "IMul", "FMul")]
_ADVICE = (
    "glslang compiles most of HLSL up to shader model 6.0. For newer code, such as templates, "
    "pass the SPIR-V that dxc -spirv or slangc makes of it"
)


def to_module(source: Source, target: str) -> Module:
    """That of the source's entry point, whose line numbers are those of `source.text`."""
    text = _PUSHED_STRUCT.sub(r"\1ConstantBuffer<\2>", _NUMTHREADS.sub("numthreads", source.text))
    source = _with_kernel_defines(dataclasses.replace(source, text=text))
    code = tools.preprocess(source)
    check_structs(code, source.name)
    entries = dict.fromkeys(_ENTRY.findall(code))
    if not entries:
        raise GCError(f"{source.name} is not a compute shader: no function has [numthreads]")
    entry = choose(entries, source.entry_point, source.name)
    preamble = "static uint gc_found;\n" + "".join(
        f"#define {name}{macro}\n"
        for name, macro in _INTRINSICS.items()
        if not re.search(rf"\b(?!return\b|else\b)\w+[ \t]+{name}\s*\(", text)  # the shader's own
    )
    source = dataclasses.replace(source, text=f"{preamble}#line 1\n{source.text}")
    try:
        module = Module(tools.hlsl_to_spirv(source, target, entry), source.name)
    except CompileError as error:
        raise CompileError(f"{error}\n{_ADVICE}") from None
    ids = itertools.count(module.bound)
    corrected = list(_corrected(module, set(_RAW_BUFFER.findall(code)), ids))
    return Module(module.assemble(corrected, next(ids)), source.name)


def _with_kernel_defines(source: Source) -> Source:
    """Unity's `#pragma kernel NAME A B=1` names an entry point, and the defines to give it."""
    kernels = dict(_UNITY_KERNEL.findall(source.text))
    if not any(map(str.strip, kernels.values())):
        return source
    entry = choose(kernels, source.entry_point, source.name)
    pairs = (word.partition("=") for word in kernels[entry].split())
    rows = "".join(f"#define {name} {value or 1}\n" for name, _, value in pairs)
    return dataclasses.replace(source, text=f"{rows}#line 1\n{source.text}", entry_point=entry)


def _corrected(module: Module, raw_names: set[str], ids: Iterator[int]) -> Iterator[Instruction]:
    """Also tells ByteAddressBuffers apart as DXC does, and gives images with atomics a format."""
    declared = module.declared
    raw = [each for id_, each in module.variables.items() if module.names.get(id_) in raw_names]
    held = [declared[module.pointee(each)] for each in raw]
    raw_types = {getattr(each, "element_type", each.result) for each in held}
    texels = module.all(Op.ImageTexelPointer)
    atomic_types = {declared[module.value_types[each.image]].type for each in texels}
    for each in module.instructions:
        if each.op == Op.Name and each.target in raw_types:
            yield Instruction(Op.Name, (each.target, *words_of(RAW_BUFFER)))
        elif each.result in atomic_types:
            is_signed = handle_type(module, each.result).dtype.kind == "i"
            yield each.with_operand("image_format", ImageFormat["R32i" if is_signed else "R32ui"])
        elif each.op in ATOMICS:
            yield from _with_types_matched(module, each, ids)
        elif each.op in _PREFIXES and each.operation == GroupOperation.InclusiveScan:
            yield each.with_operand("operation", GroupOperation.ExclusiveScan)
        else:
            yield Instruction(_REMAINDERS.get(each.op, each.op), each.args)


def _with_types_matched(
    module: Module, atomic: Instruction, ids: Iterator[int]
) -> Iterator[Instruction]:
    """glslang does not convert an int that is given to a ByteAddressBuffer's atomics."""
    kind = module.declared[module.value_types[atomic.pointer]].type
    for name in ("value", "comparator"):
        if (value := getattr(atomic, name, None)) and module.value_types[value] != kind:
            yield Instruction(Op.Bitcast, (kind, cast := next(ids), value))
            atomic = atomic.with_operand(name, cast)
    if atomic.result_type == kind:
        yield atomic
    else:
        yield Instruction(atomic.op, (kind, found := next(ids), *atomic.args[2:]))
        yield Instruction(Op.Bitcast, (atomic.result_type, atomic.result, found))
