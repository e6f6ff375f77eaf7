"""Building the shader of a script from GLSL, SPIR-V assembly or hexadecimal."""

from __future__ import annotations

from pathlib import Path

from gcrun.core.errors import GCError
from gcrun.shader import tools
from gcrun.shader.compiler import Shader, compile_for_device, load_spirv
from gcrun.shader.opcodes import Op
from gcrun.shader.source import join
from gcrun.shader.spirv import text_of
from gcrun.testing.scripts.parser import ASSEMBLY, GLSL, WORDS, Script

_OF_AN_ENTRY = {Op.EntryPoint: 1, Op.ExecutionMode: 0, Op.ExecutionModeId: 0}


def build_shader(script: Script, path: Path, target: str) -> Shader:
    """Errors name the script's own lines."""
    rows: list[str] = []
    for section in script.shaders:
        rows += [""] * (section.line - len(rows)) + section.rows
    text, first = "\n".join(rows) + "\n", script.shaders[0]
    if first.title == GLSL:
        return compile_for_device(join(text, script.name, path=path), script.name, target)
    if first.title == ASSEMBLY:
        return load_spirv(tools.assemble(text, script.name), script.name)
    width = 4 if first.title == WORDS else 1
    data = bytearray()
    for line, words in first.statements(script.name):
        try:
            data += b"".join(int(word, 16).to_bytes(width, "little") for word in words)
        except (ValueError, OverflowError):
            raise GCError(
                f"{script.name}:{line}: expected {8 * width}-bit hexadecimal numbers"
            ) from None
    return load_spirv(bytes(data), script.name)


def with_entry_point(shader: Shader, name: str | None) -> Shader:
    """The shader with `name` as its only entry point."""
    if name in (None, shader.interface.entry_point):
        return shader
    module = shader.module
    entries = {text_of(args[2:]): args[1] for args in module.operands(Op.EntryPoint)}
    if name not in entries:
        raise GCError(f"the shader has no entry point {name!r}, only {', '.join(entries)}")
    kept = [
        each
        for each in module.instructions
        if each.op not in _OF_AN_ENTRY or each.args[_OF_AN_ENTRY[Op(each.op)]] == entries[name]
    ]
    return load_spirv(module.assemble(kept), shader.name)
