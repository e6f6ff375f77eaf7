"""Compiling HLSL, with glslang's front end for it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

from gcrun.core.errors import CompileError, GCError
from gcrun.glsl import tools
from gcrun.glsl.source import Source
from gcrun.spirv.entries import choose
from gcrun.spirv.hlsl import RAW_BUFFER
from gcrun.spirv.instruction import Instruction, words_of
from gcrun.spirv.limits import check_structs
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import GroupOperation, Op

_ENTRY = re.compile(r"\[\s*numthreads\s*\([^{};]*?\bvoid\s+(\w+)\s*\(")
_NUMTHREADS = re.compile(r"\bnumthreads(?=\s*\()", re.I)
_RAW_BUFFER = re.compile(r"ByteAddressBuffer\s+(\w+)")
_NARROW_TYPE = re.compile(r"\b(?:float|u?int)16_t")
# glslang gives these the meaning that they have in GLSL.
_LDEXP = "#define ldexp(x, e) ((x) * exp2(e))"
_REMAINDERS: dict[int, int] = {Op.SMod: Op.SRem, Op.FMod: Op.FRem}
_PREFIXES = [Op[f"GroupNonUniform{each}"] for each in ("IAdd", "FAdd", "IMul", "FMul")]
_ADVICE = (
    "glslang compiles most of HLSL up to shader model 6.0. For newer code, such as templates, "
    "pass the SPIR-V that dxc -spirv or slangc makes of it"
)


def to_module(source: Source, target: str) -> Module:
    """That of the source's entry point, whose line numbers are those of `source.text`."""
    # The first line is empty. glslang ignores [NumThreads], and would run one invocation.
    source = dataclasses.replace(source, text=_LDEXP + _NUMTHREADS.sub("numthreads", source.text))
    text = tools.preprocess(source)
    check_structs(text, source.name)
    entries = dict.fromkeys(_ENTRY.findall(text))
    if not entries:
        raise GCError(f"{source.name} is not a compute shader: no function has [numthreads]")
    flags = ["-e", choose(entries, source.entry_point, source.name)]
    flags += ["--hlsl-enable-16bit-types"] if _NARROW_TYPE.search(text) else []
    try:
        # As in Direct3D, RWTexture2D<float4> takes any format. But atomics need a declared one.
        module = Module(tools.hlsl_to_spirv(source, target, [*flags, "--nsf"]), source.name)
        if module.all(Op.ImageTexelPointer):
            module = Module(tools.hlsl_to_spirv(source, target, flags), source.name)
    except CompileError as error:
        raise CompileError(f"{error}\n{_ADVICE}") from None
    corrected = _corrected(module, set(_RAW_BUFFER.findall(text)))
    return Module(module.assemble(corrected), source.name)


def _corrected(module: Module, raw_names: set[str]) -> Iterator[Instruction]:
    """With HLSL's remainders and prefix sums, and ByteAddressBuffers told apart as DXC does."""
    raw = [each for id_, each in module.variables.items() if module.names.get(id_) in raw_names]
    held = [module.declared[module.pointee(each)] for each in raw]
    types = {getattr(each, "element_type", each.result) for each in held}
    for each in module.instructions:
        if each.op == Op.Name and each.target in types:
            yield Instruction(Op.Name, (each.target, *words_of(RAW_BUFFER)))
        elif each.op in _PREFIXES and each.operation == GroupOperation.InclusiveScan:
            yield each.with_operand("operation", GroupOperation.ExclusiveScan)
        else:
            yield Instruction(_REMAINDERS.get(each.op, each.op), each.args)
