"""Building the shader of a script from GLSL, SPIR-V assembly or hexadecimal."""

from __future__ import annotations

import re
from pathlib import Path

from gcrun.core.errors import CompileError, GCError, UnsupportedError
from gcrun.glsl import tools
from gcrun.glsl.source import join
from gcrun.shader.compiler import DEFAULT_TARGET, Shader, compile_for_device, load_spirv
from gcrun.spirv.opcodes import Op
from gcrun.testing.scripts.model import Script

_OF_AN_ENTRY = (Op.EntryPoint, Op.ExecutionMode, Op.ExecutionModeId)
_COUNTER = re.compile(r"\batomic_uint\b")
_FOR_OPENGL = re.compile(  # in glslang's words
    r"not allowed when (using )?(generating SPIR-V|GLSL for Vulkan)|compatibility profile"
    r"|extension not supported: GL_(ARB|NV|AMD|INTEL|MESA|OES)_|non-es profile with version 420"
)
_NEED_SPIRV_1_4 = ("VK_KHR_spirv_1_4", "VK_KHR_workgroup_memory_explicit_layout")


def build_shader(script: Script, newest_target: str) -> Shader:
    """Errors name the script's own lines."""
    assert script.shader is not None
    language, body = script.shader
    if isinstance(body, bytes):
        return load_spirv(body, script.name)
    if language == "glsl":
        return _compile(body, script.name, newest_target)
    if re.search(r"^[ \t]*OpCapability[ \t]+Kernel\b", body, re.M):
        raise UnsupportedError(f"{script.name} holds an OpenCL kernel, which is not supported")
    target = _assembly_target(script) or min(DEFAULT_TARGET, newest_target)
    return load_spirv(tools.assemble(body, script.name, target), script.name)


def _compile(text: str, name: str, newest_target: str) -> Shader:
    source = join(text, name, path=Path(name))
    # glslang would move a counter into a block of its own, at a binding that the script may use.
    if _COUNTER.search(source.text) and _COUNTER.search(tools.preprocess(source, vulkan=True)):
        raise UnsupportedError(f"{name} uses OpenGL's atomic_uint; use atomicAdd on a buffer")
    try:
        return compile_for_device(source, name, newest_target)
    except CompileError as error:
        if _FOR_OPENGL.search(str(error)):
            raise UnsupportedError(f"the shader is written for OpenGL: {error}") from None
        raise


def _assembly_target(script: Script) -> str | None:
    """Assembly does not say which SPIR-V it is, so that follows from what the script requires."""
    version = max((each.vulkan for each in script.requirements if each.vulkan), default=None)
    extended = any(each.feature in _NEED_SPIRV_1_4 for each in script.requirements)
    if extended and (version is None or version < (1, 2)):
        return "vulkan1.1spv1.4"
    if version is None:
        return None
    return f"vulkan1.{min(version[1], 3)}"  # Vulkan 1.4 takes no newer SPIR-V than 1.3


def with_entry_point(shader: Shader, name: str | None) -> Shader:
    """The shader with `name` as its only entry point."""
    if name in (None, shader.interface.entry_point):
        return shader
    module = shader.module
    entries = {each.name: each.entry_point for each in module.all(Op.EntryPoint)}
    if name not in entries:
        raise GCError(f"the shader has no entry point {name!r}, only {', '.join(entries)}")
    kept = [
        each
        for each in module.instructions
        if each.op not in _OF_AN_ENTRY or each.entry_point == entries[name]
    ]
    return load_spirv(module.assemble(kept), shader.name)
