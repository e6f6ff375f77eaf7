"""From a path, GLSL or HLSL text or SPIR-V to a Shader."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import cachetools

from gcrun.core.errors import GCError, UnsupportedError
from gcrun.glsl import hlsl, repairs, tools
from gcrun.glsl.cache import digest
from gcrun.glsl.es import with_default_layouts
from gcrun.glsl.prints import preprocess_silently
from gcrun.glsl.source import Source, join
from gcrun.glsl.text import MAX_SOURCE_BYTES, decode, read_limited, too_large
from gcrun.spirv.entries import with_one_entry
from gcrun.spirv.evaluate import Constants
from gcrun.spirv.freeze import freeze
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.interface import Interface
from gcrun.spirv.limits import check_module
from gcrun.spirv.module import Module, is_spirv
from gcrun.spirv.notes import without_notes
from gcrun.spirv.opcodes import Capability, Decoration, Op

# Each target environment, and the newest SPIR-V that it takes.
TARGETS = {
    "vulkan1.0": (1, 0),
    "vulkan1.1": (1, 3),
    "vulkan1.2": (1, 5),
    "vulkan1.3": (1, 6),
    "vulkan1.4": (1, 6),
}
DEFAULT_TARGET = "vulkan1.1"
_PLACES = (Decoration.DescriptorSet, Decoration.Binding)
_lock = threading.Lock()
_CODE = re.compile(r"[\r\n{]|#version|^$")

ShaderSource = str | os.PathLike[str] | bytes | bytearray | memoryview
_T = TypeVar("_T")
_Method = Callable[["Shader", Constants], _T]
Folders = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def _for_recent_constants(method: _Method[_T]) -> _Method[_T]:
    """The shader checks ask the same at every launch."""
    recent = cachetools.LRUCache[tuple[object, str], _T](64)
    return cachetools.cached(recent, lambda shader, given: (shader, repr(given)), _lock)(method)


class Shader:
    """A compiled shader. It belongs to no device.

    `module` has line numbers, which `source.line` turns into the author's. A shader that
    `is_from_user` is validated for each set of constants; gcrun's own are spared that time.
    """

    def __init__(
        self,
        module: Module,
        source: Source | None,
        es_text: Callable[[], str] | None = None,
        *,
        is_from_user: bool = False,
    ) -> None:
        self.is_from_user = is_from_user
        self.name = module.name
        self.module = module
        self.source = source
        self.interface = Interface(module)
        self._make_es_text = es_text or self._preprocess
        self._es_text: str | None = None

    def __repr__(self) -> str:
        return f"<Shader {self.name}>"

    @property
    def stays_in_bounds(self) -> bool:
        """Whether it is a built-in shader that promises to need no bounds checks."""
        source = None if self.is_from_user else self.source
        return source is not None and "#pragma gcrun in_bounds" in source.text

    @cached_property
    def subgroup_sizes(self) -> list[int]:
        """Those that HLSL's [WaveSize] allows, if the code depends on the size."""
        capabilities = {each.capability for each in self.module.all(Op.Capability)}
        if self.source and self.source.is_hlsl and Capability.GroupNonUniform in capabilities:
            return hlsl.wave_sizes(self.source, self.interface.entry_point)
        return []

    @cached_property
    def spirv(self) -> bytes:
        return self.module.assemble(self.module.without_source())

    @cached_property
    def digest(self) -> str:
        """Changes whenever the code does, on either backend."""
        return digest(self.spirv, self.source.text if self.source else "")

    @cached_property
    def flat_spirv(self) -> bytes:
        """The SPIR-V with `interface.slots[i]` at set 0, binding i."""
        return self.module.assemble(self._renumbered())

    @_for_recent_constants
    def frozen_spirv(self, constants: Constants) -> bytes:
        """`flat_spirv` with the constants set, as far as a validator needs their values."""
        with self.module.reading():
            values = self.interface.evaluator(constants)
            return self.module.assemble(freeze(self.module, self._renumbered(), values))

    @_for_recent_constants
    def validate(self, constants: Constants) -> None:
        """Refuse what a Vulkan driver would be given, if it is not valid."""
        data, version = self.frozen_spirv(constants), self.module.version
        if why := tools.objection(data, self.name, version, required=self.source is None):
            values = self.interface.evaluator(constants)
            raise values.refusal(f"its SPIR-V is not valid for Vulkan; {why}")

    def es_text(self) -> str:
        """The source for a GLES driver: preprocessed without VULKAN, with default layouts."""
        if self._es_text is None:
            self._es_text = self._make_es_text()
        return self._es_text

    def _preprocess(self) -> str:
        if self.source is None or self.source.is_hlsl:
            raise UnsupportedError(
                f"{self.name} is {'HLSL' if self.source else 'SPIR-V'}, and a GLES driver takes "
                "only source in GLSL ES; pass that, or use a Vulkan device"
            )
        return with_default_layouts(preprocess_silently(self.source))

    def _renumbered(self) -> list[Instruction]:
        """A set or binding may also come from a decoration group, so all old ones are dropped."""
        slots = self.interface.slots
        numbers = {block.variable: i for i, slot in enumerate(slots) for block in slot.blocks}
        others = self.module.variables.keys() - numbers.keys()
        added = [
            Instruction(Op.Decorate, (variable, *decoration))
            for variable, number in numbers.items()
            for decoration in ((Decoration.DescriptorSet, 0), (Decoration.Binding, number))
        ]
        kept = []
        for each in without_notes(self.module):
            if each.op == Op.Decorate and each.decoration in _PLACES and each.target not in others:
                kept += added
                added = []
            else:
                kept.append(each)
        return kept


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
        tools.validate(module.assemble(module.instructions), name, module.version)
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
