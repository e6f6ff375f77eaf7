"""A shader's program, and where each of its inputs goes."""

from __future__ import annotations

import ctypes
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gcrun.backends.gles import api
from gcrun.backends.gles.gl import GL
from gcrun.backends.gles.linking import link, resources
from gcrun.backends.gles.numbering import IMAGE_KINDS
from gcrun.backends.gles.source import DriverSource
from gcrun.backends.gles.uniforms import LooseUniforms
from gcrun.core.errors import UnsupportedError
from gcrun.glsl.es import counter_binding
from gcrun.spirv.slots import Slot, SlotKind

if TYPE_CHECKING:
    from gcrun.shader.compiled import Shader


@dataclass(frozen=True)
class Unit:
    """An image unit, or else a texture unit."""

    number: int
    is_storage: bool
    is_writable: bool = field(default=False, compare=False)


# A buffer target with a binding number, a unit, loose uniforms, or None for what is not used.
Point: TypeAlias = tuple[int, int] | Unit | LooseUniforms | None


class _Kind(NamedTuple):
    """GL's names for a kind of slot."""

    max_bindings: int
    barrier: int
    target: int = 0
    interface: int = 0


_STORAGE = _Kind(
    api.MAX_SHADER_STORAGE_BUFFER_BINDINGS,
    api.SHADER_STORAGE_BARRIER_BIT,
    api.SHADER_STORAGE_BUFFER,
    api.SHADER_STORAGE_BLOCK,
)
_UNIFORM = _Kind(
    api.MAX_UNIFORM_BUFFER_BINDINGS, api.UNIFORM_BARRIER_BIT, api.UNIFORM_BUFFER, api.UNIFORM_BLOCK
)
_COUNTERS = _Kind(
    api.MAX_ATOMIC_COUNTER_BUFFER_BINDINGS,
    api.ATOMIC_COUNTER_BARRIER_BIT,
    api.ATOMIC_COUNTER_BUFFER,
)
_IMAGE = _Kind(api.MAX_IMAGE_UNITS, api.SHADER_IMAGE_ACCESS_BARRIER_BIT)
_TEXTURE = _Kind(api.MAX_COMBINED_TEXTURE_IMAGE_UNITS, api.TEXTURE_FETCH_BARRIER_BIT)


def _kind(slot: Slot) -> _Kind:
    if slot.handle:
        return _IMAGE if slot.kind in IMAGE_KINDS else _TEXTURE
    if slot.kind is SlotKind.UNIFORM:
        return _UNIFORM
    return _STORAGE if counter_binding(slot) is None else _COUNTERS


class GlesProgram:
    """Made on the driver's thread. Once dropped, on any thread, its name goes into `dropped`.

    There is a point for each descriptor, and a last one for the push constants if `has_push`.
    """

    def __init__(self, gl: GL, shader: Shader, source: DriverSource, dropped: deque[int]) -> None:
        interface = source.interface
        self.slots = interface.slots
        self.has_uniform_blocks = any(_kind(s) is _UNIFORM and not s.loose for s in self.slots)
        self.has_only_plain_blocks = not any(s.handle or s.is_array for s in self.slots)
        # The barrier bits that it needs after an earlier dispatch, but for its uniform blocks.
        self.readers = api.SHADER_STORAGE_BARRIER_BIT
        self.points: list[Point] = []
        self._handles: dict[str, range] = {}  # their positions among the points
        for position, slot in enumerate(self.slots):
            if slot.handle:
                self._handles[slot.name] = range(len(self.points), len(self.points) + slot.count)
            if slot.kind is not SlotKind.UNIFORM:
                self.readers |= _kind(slot).barrier
            self.points += _points(gl, slot, source.bindings.get(position), shader.name)
        self.has_push = source.params_binding is not None or interface.push is not None
        if source.params_binding is not None:
            self.points.append((api.UNIFORM_BUFFER, source.params_binding))
        elif interface.push:  # with #ifdef VULKAN, the same names may be loose uniforms here
            self.points.append(LooseUniforms(gl, interface.push.type))

        self.name = link(gl, source.text, shader.name, shader.source)
        weakref.finalize(self, dropped.append, self.name)
        for stray in self._connect(gl):
            raise UnsupportedError(
                f"{shader.name} uses {stray!r} on GLES, but does not declare it in the same way "
                "where VULKAN is defined, so no argument can reach it"
            )
        self._check_counters(gl, shader.name)

    def _connect(self, gl: GL) -> Iterator[str]:
        """Match what the driver says the program uses with the points; yield what is left over."""
        loose = [point for point in self.points if isinstance(point, LooseUniforms)]
        free_unit = 0
        for name, (location, count) in resources(
            gl, self.name, api.UNIFORM, api.LOCATION, api.ARRAY_SIZE
        ):
            if positions := self._handles.get(name.removesuffix("[0]")):
                if self.points[positions[0]] is None:
                    units = range(free_unit, free_unit := free_unit + min(count, len(positions)))
                    for position, number in zip(positions, units, strict=False):
                        self.points[position] = Unit(number, is_storage=False)
                    numbers = (ctypes.c_int * len(units))(*units)
                    gl.ProgramUniform1iv(self.name, location, len(units), numbers)
                continue
            is_loose = location >= 0 and not name.startswith("gl_")
            if is_loose and not any(each.claim(name, location, count) for each in loose):
                yield name
        for kind in (_STORAGE, _UNIFORM):
            for name, (binding,) in resources(gl, self.name, kind.interface, api.BUFFER_BINDING):
                if (kind.target, binding) not in self.points:
                    yield name

    def _check_counters(self, gl: GL, shader_name: str) -> None:
        blocks = [slot.blocks[0] for slot in self.slots if _kind(slot) is _COUNTERS]
        offsets = {each.name: each.offset for block in blocks for each in block.type.members}
        for name, (offset,) in resources(gl, self.name, api.UNIFORM, api.OFFSET) if blocks else ():
            if offsets.get(name.partition("[")[0], offset) != offset and "][" not in name:
                raise UnsupportedError(
                    f"{shader_name}: glslang and the GLES driver put the counter {name!r} at "
                    f"different offsets; declare it with offset = {offset}"
                )


def _points(gl: GL, slot: Slot, first: int | None, shader_name: str) -> list[Point]:
    """Samplers get their units later, and only if the driver finds them used."""
    kind = _kind(slot)
    if slot.loose:
        return [LooseUniforms(gl, slot.blocks[0].type)]
    if first is None and (first := counter_binding(slot)) is None:
        return [None] * slot.count
    if first + slot.count > (count := gl.integer(kind.max_bindings)):
        what = "atomic counter" if kind is _COUNTERS else slot.kind.replace("_", " ")
        span = f" to {first + slot.count - 1}" * (slot.count > 1)
        raise UnsupportedError(
            f"{shader_name}: {slot.name!r} has binding = {first}{span}, and this GLES driver's "
            f"{what} bindings end at {count - 1}; renumber it, or use a Vulkan device"
        )
    numbers = range(first, first + slot.count)
    if kind is _IMAGE:
        return [Unit(each, is_storage=True, is_writable=slot.writable) for each in numbers]
    return [(kind.target, each) for each in numbers]
