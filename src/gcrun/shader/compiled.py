"""A compiled shader, and the forms in which drivers are given it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import cachetools

from gcrun.core.errors import UnsupportedError
from gcrun.glsl import hlsl, tools
from gcrun.glsl.cache import digest
from gcrun.glsl.es import with_default_layouts
from gcrun.glsl.prints import preprocess_silently
from gcrun.glsl.source import Source
from gcrun.spirv.evaluate import Constants
from gcrun.spirv.freeze import freeze
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.interface import Interface
from gcrun.spirv.module import Module
from gcrun.spirv.notes import without_notes
from gcrun.spirv.opcodes import Capability, Decoration, Op

_PLACES = (Decoration.DescriptorSet, Decoration.Binding)
_lock = threading.Lock()
_T = TypeVar("_T")
_Method = Callable[["Shader", Constants], _T]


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
