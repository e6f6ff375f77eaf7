"""Compiling HLSL with glslang."""

from __future__ import annotations

import dataclasses
import re

from gcrun.core.errors import CompileError, GCError
from gcrun.glsl import hlsl_repairs, tools
from gcrun.glsl.source import Source
from gcrun.spirv.entries import choose, with_unused_apart
from gcrun.spirv.indexing import with_nonuniform_indices, with_unsized_arrays
from gcrun.spirv.limits import check_structs
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Op

_ENTRY = re.compile(r"\[\s*numthreads\s*\([^{};]*?\bvoid\s+(\w+)\s*\(")
_RAW_BUFFER = re.compile(r"ByteAddressBuffer\s+(\w+)")
_UNSIZED = re.compile(r"(\w+)\s*\[\s*\]\s*[:;,]")
_WAVE_SIZE = r"(?i:\bWaveSize)\s*\(([\d\s,]+)\)[^{{}};]*?\bvoid\s+{entry}\s*\("
_NUMTHREADS = re.compile(r"\bnumthreads(?=\s*\()", re.I)  # glslang ignores it in another case
_UNITY_KERNEL = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+kernel[ \t]+(\w+)(.*)", re.M)
_PUSHED_STRUCT = re.compile(r"(\[\[vk::push_constant\]\]\s*)(\w+)(?=\s+\w+\s*[;:])")
_SIZED_TYPE = re.compile(r"\b(?:float|u?int)32_t(?:[1-4](?:x[1-4])?)?\b")
_NONUNIFORM = "NonUniformResourceIndex"
_INTRINSICS = {
    # glslang makes invalid code of these, or none at all.
    "ldexp": "(x, e) ((x) * exp2(e))",
    "mad": "(a, b, c) ((a) * (b) + (c))",
    "InterlockedCompareStore": "(at, old, new) InterlockedCompareExchange(at, old, new, gc_found)",
    # It would fold constants as GLSL's mod does.
    "fmod": "(a, b) fmod(a, (gc_found = 0, b))",
    # It does not know these.
    "select": "(c, a, b) ((c) ? (a) : (b))",
    _NONUNIFORM: "(i) (i)",
}
_LEGALIZE = ("--legalize-hlsl", "--preserve-spec-constants")
_ADVICE = (
    "glslang compiles most of HLSL up to shader model 6.0. For newer code, such as templates or "
    "arrays of buffers, pass the SPIR-V that dxc -spirv or slangc makes of it"
)


def to_module(source: Source, target: str) -> Module:
    """That of the source's entry point, whose line numbers are those of `source.text`."""
    source, code = _prepared(source)
    check_structs(code, source.name)
    entries = dict.fromkeys(_ENTRY.findall(code))
    if not entries:
        raise GCError(f"{source.name} is not a compute shader: no function has [numthreads]")
    entry = choose(entries, source.entry_point, source.name)
    preamble = "static uint gc_found;\n" + "".join(
        f"#define {name}{macro}\n"
        for name, macro in _INTRINSICS.items()
        if not _defines(name, source.text)
    )
    for name in sorted(set(_SIZED_TYPE.findall(code))):
        if not re.search(rf"(?:typedef[ \t]+\w+|define)[ \t]+{name}\b", source.text):
            preamble += f"#define {name} {name.replace('32_t', '')}\n"

    def translate(macros: str = "") -> Module:
        given = dataclasses.replace(source, text=f"{preamble}{macros}#line 1\n{source.text}")
        try:
            return Module(tools.hlsl_to_spirv(given, target, entry), source.name)
        except CompileError as error:
            raise CompileError(f"{error}\n{_ADVICE}") from None

    module = translate()
    if hlsl_repairs.has_matrix_products(module) and not _defines("mul", source.text):
        module = hlsl_repairs.with_elementwise_products(translate(hlsl_repairs.MARKED_MUL))
    # Legalizing folds constants, so the arithmetic must be right by then. It also inlines every
    # function, after which each access names its resource.
    module = hlsl_repairs.with_counter_parameters(hlsl_repairs.with_arithmetic(module))
    module = with_unsized_arrays(module, _UNSIZED.findall(code))
    data = tools.optimize(module.assemble(module.instructions), source.name, _LEGALIZE)
    module = hlsl_repairs.with_resources(Module(data, source.name), _RAW_BUFFER.findall(code))
    columns = (module.declared[each.column_type] for each in module.all(Op.TypeMatrix))
    if any(module.declared[each.component_type].op != Op.TypeFloat for each in columns):
        raise CompileError(
            f"{source.name}: glslang cannot compile matrices of integers or bools\n{_ADVICE}"
        )
    return with_unused_apart(with_nonuniform_indices(module) if _NONUNIFORM in code else module)


def wave_sizes(source: Source, entry: str) -> list[int]:
    """The subgroup sizes that the entry point's [WaveSize] allows, the preferred one first."""
    if "wavesize" not in source.text.lower():
        return []
    match = re.search(_WAVE_SIZE.format(entry=re.escape(entry)), _prepared(source)[1])
    given = [int(each) for each in re.findall(r"\d+", match[1])] if match else []
    bounds = given[:2] or [0]
    return [*given[2:], *(2**n for n in range(8) if bounds[0] <= 2**n <= bounds[-1])]


def _defines(function: str, text: str) -> bool:
    """Whether the shader has a function or a macro of its own by that name."""
    return bool(re.search(rf"\b(?!return\b|else\b)\w+[ \t]+{function}\s*\(", text))


def _prepared(source: Source) -> tuple[Source, str]:
    """The source as glslang must be given it, and the same preprocessed."""
    text = _PUSHED_STRUCT.sub(r"\1ConstantBuffer<\2>", _NUMTHREADS.sub("numthreads", source.text))
    source = _with_kernel_defines(dataclasses.replace(source, text=text))
    return source, tools.preprocess(source)


def _with_kernel_defines(source: Source) -> Source:
    """Unity's `#pragma kernel NAME A B=1` names an entry point, and the defines to give it."""
    kernels = dict(_UNITY_KERNEL.findall(source.text))
    if not any(map(str.strip, kernels.values())):
        return source
    entry = choose(kernels, source.entry_point, source.name)
    pairs = (word.partition("=") for word in kernels[entry].split())
    rows = "".join(f"#define {name} {value or 1}\n" for name, _, value in pairs)
    return dataclasses.replace(source, text=f"{rows}#line 1\n{source.text}", entry_point=entry)
