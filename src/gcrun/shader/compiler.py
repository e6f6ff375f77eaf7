"""From a path, GLSL or HLSL text or SPIR-V to a Shader."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import cachetools

from gcrun.core.errors import GCError
from gcrun.glsl import hlsl, repairs, tools
from gcrun.glsl.cache import digest
from gcrun.glsl.joining import join
from gcrun.glsl.source import Source
from gcrun.glsl.text import MAX_SOURCE_BYTES, decode, read_limited, too_large
from gcrun.shader.compiled import Shader
from gcrun.spirv.entries import with_one_entry
from gcrun.spirv.limits import check_module
from gcrun.spirv.module import Module, is_spirv
from gcrun.spirv.notes import names_a_counter

# Each target environment, and the newest SPIR-V that it takes.
TARGETS = {
    "vulkan1.0": (1, 0),
    "vulkan1.1": (1, 3),
    "vulkan1.2": (1, 5),
    "vulkan1.3": (1, 6),
    "vulkan1.4": (1, 6),
}
DEFAULT_TARGET = "vulkan1.1"
_lock = threading.Lock()
_CODE = re.compile(r"[\r\n{]|#version|^$")

ShaderSource = str | os.PathLike[str] | bytes | bytearray | memoryview
Folders = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


_shaders = cachetools.LRUCache[str, Shader](512)


@cachetools.cached(_shaders, key=lambda key, _: key, lock=_lock)
def _remembered(key: str, build: Callable[[], Shader]) -> Shader:
    return build()


def _load(source: ShaderSource) -> tuple[bytes | str, Path | None]:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), None
    # Unlike Path.is_file, os.path.isfile accepts any string.
    if isinstance(source, str) and _CODE.search(source) and not os.path.isfile(source):  # noqa: PTH113
        return source, None
    if not isinstance(source, str | os.PathLike):
        raise GCError(f"a shader is a path, GLSL text or SPIR-V bytes, not {type(source).__name__}")
    return read_limited(Path(source)), Path(source)


def load_spirv(data: bytes, name: str) -> Shader:
    """A shader from SPIR-V that was made elsewhere, and so is validated first."""
    if len(data) > MAX_SOURCE_BYTES:
        raise too_large(name)

    def build() -> Shader:
        module = Module(data, name)
        check_module(module)
        # DXC declares a counter after its buffer, which spirv-val refuses. No driver gets the note.
        checked = [each for each in module.instructions if not names_a_counter(each)]
        tools.validate(module.assemble(checked), name, module.version)
        return Shader(module, None, is_from_user=True)

    return _remembered(digest(name, data), build)


def compile_source(
    source: Source, target: str = DEFAULT_TARGET, *, is_from_user: bool = False
) -> Shader:
    if target not in TARGETS:
        raise GCError(f"{target!r} is not a known target; choose from {', '.join(TARGETS)}")

    def build() -> Shader:
        if source.is_hlsl:
            module = hlsl.to_module(source, target)
        else:
            module = repairs.to_module(source, target)
        check_module(module)
        return Shader(module, source, is_from_user=is_from_user)

    options = repr((target, is_from_user, source.is_hlsl, source.entry_point))
    written = "\n".join(line.text for line in source.lines)  # with the comments that waive findings
    return _remembered(digest(source.name, source.text, written, options), build)


def read_shader(
    source: ShaderSource,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Folders = (),
    includes: Mapping[str, str] | None = None,
    name: str | None = None,
    entry_point: str | None = None,
    language: str | None = None,
) -> tuple[Source | bytes, str]:
    """Source joined with its includes and defines, or SPIR-V, and what messages call it."""
    data, path = _load(source)
    label = name or (str(path) if path else "<shader>")
    if defines is not None and not isinstance(defines, Mapping):
        raise GCError(f"defines must be a dictionary such as {{'WG': 64}}, not {defines!r}")
    if not isinstance(entry_point, str | None):
        raise GCError(f"entry_point must be the name of a function, not {entry_point!r}")
    if isinstance(data, bytes) and (is_spirv(data) or (path and path.suffix == ".spv")):
        if defines:
            raise GCError(f"{label} is SPIR-V, so defines cannot apply; pass the GLSL")
        if len(data) > MAX_SOURCE_BYTES:
            raise too_large(label)
        return with_one_entry(data, label, entry_point), label
    folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else list(include_dirs)
    joined = join(
        decode(data, label),
        label,
        path=path,
        defines=defines,
        include_dirs=folders if path else [*folders, Path()],
        includes=includes,
        language=language,
        entry_point=entry_point,
    )
    return joined, label


def compile_shader(
    source: ShaderSource,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Folders = (),
    includes: Mapping[str, str] | None = None,
    name: str | None = None,
    entry_point: str | None = None,
    language: str | None = None,
    target: str = DEFAULT_TARGET,
) -> Shader:
    """Compile a shader, or fetch it from the cache. `includes` holds generated files by name."""
    body, label = read_shader(
        source,
        defines=defines,
        include_dirs=include_dirs,
        includes=includes,
        name=name,
        entry_point=entry_point,
        language=language,
    )
    return load_spirv(body, label) if isinstance(body, bytes) else compile_source(body, target)


def compile_for_device(
    body: Source | bytes, label: str, newest_target: str, backend: str = ""
) -> Shader:
    """A user's shader for a device that takes `newest_target`. GLSL ES is the same for all."""
    if isinstance(body, bytes):
        return load_spirv(body, label)
    if backend == "gles" and body.lacks_version:
        body = body.with_version("310 es")
    target = min(DEFAULT_TARGET, newest_target) if body.is_es else newest_target
    return compile_source(body, target, is_from_user=True)
