"""Building pipelines, through the cache on disk, and asking the driver about them."""

from __future__ import annotations

import json
import math
import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gcrun.backends import disk_cache
from gcrun.backends.info import DeviceInfo
from gcrun.backends.statistics import Statistics
from gcrun.backends.vulkan import _native
from gcrun.backends.vulkan.adapter import Adapter
from gcrun.instrument.image_indexes import FIRST_LENGTH_ID
from gcrun.spirv.features import required_features
from gcrun.spirv.slots import SlotKind

if TYPE_CHECKING:
    from gcrun.shader.compiled import Shader
    from gcrun.spirv.evaluate import Constants

_CACHE_HEADER_BYTES = 32  # all that a driver returns if it keeps nothing
_TYPES = {kind: number for number, kind in enumerate(SlotKind)}
_SEES_SUBGROUPS = re.compile(r"subgroup|cooperative_?matrix", re.IGNORECASE)


class PipelineDescription(NamedTuple):
    """All that a pipeline is built from, in the order that `_native.Program` takes it."""

    spirv: bytes
    entry_point: str
    slots: list[tuple[int, int, bool]]  # each type, count and whether it is written
    push_bytes: int
    constants: dict[int, bytes]
    required_subgroup_size: int  # 0: the driver's choice
    full_subgroups: bool
    no_bounds_checks: bool


class VulkanProgram(_native.Program):
    description: PipelineDescription
    uniform_slots: list[int]
    takes_only_ranges: bool  # and bytes for its uniform blocks
    resized: dict[tuple[int, ...], VulkanProgram]
    known_statistics: Statistics | None = None


class Programs:
    def __init__(self, adapter: Adapter, context: _native.Context, info: DeviceInfo) -> None:
        self._controls_subgroup_size = adapter.controls_subgroup_size
        self._identity = adapter.compiler_identity
        self._context = context
        self._info = info
        self._has_statistics = "pipelineExecutableInfo" in info.features
        # NVIDIA checks every access unless told not to, with about seven instructions each.
        self._can_skip_bounds_checks = info.is_gpu and "pipelineRobustness" in info.features

    def build(
        self, shader: Shader, constants: Constants, subgroup_size: int | None
    ) -> VulkanProgram:
        program = self._build(self._describe(shader, constants, subgroup_size))
        slots = shader.interface.slots
        program.has_references = shader.interface.references is not None
        program.uniform_slots = [at for at, s in enumerate(slots) if s.kind is SlotKind.UNIFORM]
        program.takes_only_ranges = not (
            program.has_references or any(slot.handle or slot.is_array for slot in slots)
        )
        program.resized = {}
        return program

    def with_counts(self, program: VulkanProgram, counts: tuple[int, ...]) -> VulkanProgram:
        """For so many descriptors at each slot. An array with no length gets one only now."""
        pairs = zip(program.description.slots, counts, strict=True)
        slots = [(kind, count, is_written) for (kind, _, is_written), count in pairs]
        if slots == program.description.slots:
            return program
        if counts not in program.resized:
            lengths = {FIRST_LENGTH_ID + at: np.uint32(n).tobytes() for at, n in enumerate(counts)}
            constants = program.description.constants | ({} if self._info.is_gpu else lengths)
            description = program.description._replace(slots=slots, constants=constants)
            program.resized[counts] = self._build(description)
            program.resized[counts].has_references = program.has_references
        return program.resized[counts]

    def _build(self, description: PipelineDescription) -> VulkanProgram:
        key = self._key("pipeline", description)
        cached = disk_cache.load(key)
        # GEMM will ask for its statistics, and this saves it a second build.
        examine = not cached and description.no_bounds_checks and self._has_statistics
        examine = examine and not disk_cache.load(self._key("statistics", description))
        program = VulkanProgram(self._context, *description, cached, examine)
        if examine:
            program.known_statistics = self._examine(program, description)
        # A driver adds to the data if it could not use what it was given.
        if len(data := program.cache_data()) > max(len(cached), _CACHE_HEADER_BYTES):
            disk_cache.store(key, data)
        program.description = description
        return program

    def statistics(self, program: VulkanProgram) -> Statistics:
        """From a second build, since a driver need not cache a pipeline that keeps statistics."""
        if self._has_statistics and program.known_statistics is None:
            description = program.description
            if text := disk_cache.load(self._key("statistics", description)):
                program.known_statistics = json.loads(text)
            else:
                again = _native.Program(self._context, *description, b"", True)
                program.known_statistics = self._examine(again, description)
        return program.known_statistics or {}

    def _examine(self, program: _native.Program, description: PipelineDescription) -> Statistics:
        statistics = program.statistics()
        disk_cache.store(self._key("statistics", description), json.dumps(statistics).encode())
        return statistics

    def _key(self, kind: str, description: PipelineDescription) -> bytes:
        return repr((kind, self._identity, description[1:])).encode() + description.spirv

    def _describe(
        self, shader: Shader, constants: Constants, subgroup_size: int | None
    ) -> PipelineDescription:
        interface = shader.interface.specialized(constants)
        values = {
            each.id: each.setting(name, constants[name]).data
            for name, each in interface.constants.items()
            if name in constants
        }
        local_size = interface.local_size(constants)
        size = subgroup_size or self._pinned_subgroup_size(shader, math.prod(local_size))
        return PipelineDescription(
            shader.flat_spirv,
            interface.entry_point,
            [(_TYPES[slot.kind], slot.least, slot.writable) for slot in interface.slots],
            interface.push.size if interface.push else 0,
            values,
            size if self._controls_subgroup_size else 0,
            size > 0 and "computeFullSubgroups" in self._info.features and not local_size[0] % size,
            self._can_skip_bounds_checks and shader.stays_in_bounds,
        )

    def _pinned_subgroup_size(self, shader: Shader, invocations: int) -> int:
        """From SPIR-V 1.6 on a driver may choose any size, so ask for the one that `info` gives."""
        info = self._info
        if shader.module.version < (1, 6) or len(info.subgroup_sizes) < 2:
            return 0
        needs = (name for names in required_features(shader.interface) for name in names)
        fits = invocations <= info.subgroup_size * info.limits.max_workgroup_subgroups
        return info.subgroup_size if fits and any(map(_SEES_SUBGROUPS.search, needs)) else 0
