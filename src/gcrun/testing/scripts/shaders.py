"""Building the shader of a pipeline from GLSL, HLSL, SPIR-V assembly or hexadecimal."""

from __future__ import annotations

import contextlib
import posixpath
import re
from pathlib import Path

from gcrun.backends.info import DeviceInfo
from gcrun.core.errors import CompileError, GCError, UnsupportedError
from gcrun.glsl import tools
from gcrun.glsl.joining import join
from gcrun.shader.compiled import Shader
from gcrun.shader.compiler import DEFAULT_TARGET, TARGETS, compile_for_device, load_spirv
from gcrun.spirv.entries import with_one_entry
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import ExecutionModel, Op
from gcrun.spirv.workgroup_layouts import with_one_workgroup_block, without_workgroup_layouts
from gcrun.testing.scripts.model import Script, ScriptShader, ShaderChoice

_COUNTER = re.compile(r"\batomic_uint\b")
_FOR_OPENGL = re.compile(  # in glslang's words
    r"not allowed when (using )?(generating SPIR-V|GLSL for Vulkan)|compatibility profile"
    r"|extension not supported: GL_(ARB|NV|AMD|INTEL|MESA|OES)_|non-es profile with version 420"
)
_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*")([^"\n]+)', re.M)
_LAYOUT = re.compile(r"\blayout\s*\(([^()]*)\)")
_NEED_SPIRV_1_4 = ("VK_KHR_spirv_1_4", "VK_KHR_workgroup_memory_explicit_layout")
_CHANGES_RESULTS = "--graphics-robust-access"


def build_shader(script: Script, choice: ShaderChoice, info: DeviceInfo) -> Shader:
    """Errors name the script's own lines."""
    (written, entry, passes), name = choice, script.name
    if isinstance(written.body, bytes):
        shader = _load(written.body, name, entry)
    elif written.language == "assembly":
        text = "\n" * written.line + written.body
        shader = _assemble(text, name, entry, _versions(script, written, info))
    else:
        shader = _compile(script, written, entry, info)
    if info.backend == "gles" and _CHANGES_RESULTS not in passes:  # it takes source, so no passes
        return Shader(
            shader.module, shader.source, lambda: _without_sets(shader.es_text()), is_from_user=True
        )
    return load_spirv(tools.optimize(shader.spirv, name, passes), name) if passes else shader


def _without_sets(text: str) -> str:
    """Scripts name descriptor sets, which GLES lacks. Its backend numbers all bindings anew."""

    def without_set(layout: re.Match[str]) -> str:
        kept = [each for each in layout[1].split(",") if each.partition("=")[0].strip() != "set"]
        return f"layout({','.join(kept)})" if kept else ""

    return _LAYOUT.sub(without_set, text)


def _compile(script: Script, written: ScriptShader, entry: str | None, info: DeviceInfo) -> Shader:
    assert isinstance(written.body, str)
    name, target = script.name, info.spirv_target
    if written.version:
        target = min(target, *(each for each, most in TARGETS.items() if most >= written.version))
    source = join(
        "\n" * written.line + _with_whole_paths(script, written.file, written.body),
        name,
        path=Path(name),
        includes={path: _with_whole_paths(script, path, t) for path, t in script.files.items()},
        language=written.language,
        entry_point=entry,
    )
    # glslang would move a counter into a block of its own, at a binding that the script may use.
    if _COUNTER.search(source.text) and _COUNTER.search(tools.preprocess(source, vulkan=True)):
        raise UnsupportedError(f"{name} uses OpenGL's atomic_uint; use atomicAdd on a buffer")
    try:
        return compile_for_device(source, name, target, info.backend)
    except CompileError as error:
        if _FOR_OPENGL.search(str(error)):
            raise UnsupportedError(f"the shader is written for OpenGL: {error}") from None
        raise


def _with_whole_paths(script: Script, path: str, text: str) -> str:
    """One of a script's files includes another by the path from its own folder."""

    def whole(include: re.Match[str]) -> str:
        wanted = posixpath.normpath(posixpath.join(posixpath.dirname(path), include[2]))
        return include[1] + wanted if wanted in script.files else include[0]

    return _INCLUDE.sub(whole, text)


def _versions(script: Script, written: ScriptShader, info: DeviceInfo) -> list[tuple[int, int]]:
    """Those of SPIR-V that assembly may be in. It does not say, and its script often does not."""
    if written.version:
        return [written.version]
    vulkan = max((each.vulkan for each in script.requirements if each.vulkan), default=None)
    target = f"vulkan1.{min(vulkan[1], 3)}" if vulkan else min(DEFAULT_TARGET, info.spirv_target)
    oldest = TARGETS[target][1]
    if any(each.feature in _NEED_SPIRV_1_4 for each in script.requirements):
        oldest = max(oldest, 4)
    return [(1, minor) for minor in range(oldest, (oldest if vulkan else 6) + 1)]


def _assemble(text: str, name: str, entry: str | None, versions: list[tuple[int, int]]) -> Shader:
    """In the first of the versions that it is valid in."""
    if re.search(r"^[ \t]*OpCapability[ \t]+Kernel\b", text, re.M):
        raise UnsupportedError(f"{name} holds an OpenCL kernel, which is not supported")
    errors = []
    for major, minor in versions:
        try:
            return _load(tools.assemble(text, name, f"spv{major}.{minor}"), name, entry)
        except UnsupportedError:
            raise
        except GCError as error:
            errors.append(error)
    raise min(errors, key=lambda error: bool(re.search(r"SPIR-V( version)? 1\.", str(error))))


def _load(data: bytes, name: str, entry: str | None) -> Shader:
    entries = [(e.execution_model, e.name) for e in Module(data, name).all(Op.EntryPoint)]
    if entry is None and (ExecutionModel.GLCompute, "main") in entries:
        entry = "main"
    data = with_one_entry(data, name, entry)
    try:
        return load_spirv(data, name)
    except GCError as error:
        if "None-10684" not in str(error):
            raise
    module = Module(data, name)
    with contextlib.suppress(GCError):
        return load_spirv(with_one_workgroup_block(module), name)
    return load_spirv(without_workgroup_layouts(module), name)
