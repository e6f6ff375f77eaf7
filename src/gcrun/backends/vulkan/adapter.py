"""A physical device: what it offers, in gcrun's terms, and how to open it."""

from __future__ import annotations

import enum
import os
from typing import Any

from gcrun.backends.info import FAST_DOTS, DeviceInfo, DeviceKind, Limits, MatrixTile
from gcrun.backends.vulkan import _native, features
from gcrun.core.dtypes import DataType


class MemoryFlag(enum.IntFlag):
    DEVICE_LOCAL = 1
    HOST_VISIBLE = 2
    HOST_COHERENT = 4
    HOST_CACHED = 8


_COMPUTE_QUEUE = 2
_KINDS: dict[str, DeviceKind] = {
    "DiscreteGpu": "discrete",
    "IntegratedGpu": "integrated",
    "VirtualGpu": "virtual",
    "Cpu": "cpu",
}
_VENDORS = {
    0x1002: "amd",
    0x1010: "imagination",
    0x106B: "apple",
    0x10DE: "nvidia",
    0x13B5: "arm",
    0x14E4: "broadcom",
    0x5143: "qualcomm",
    0x8086: "intel",
    0x10005: "mesa",
}
_COMPONENT_TYPES = {  # VkComponentTypeKHR
    0: DataType.F16,
    1: DataType.F32,
    3: DataType.S8,
    5: DataType.S32,
    7: DataType.U8,
    9: DataType.U32,
}


class Adapter:
    def __init__(self, instance: _native.Instance, position: int, watched: bool = False) -> None:
        """`watched` says that the validation layer checks the accesses of shaders."""
        self.instance = instance
        self._watched = watched
        self._position = position
        self._facts: dict[str, Any] = instance.describe(position)
        version = self._facts["apiVersion"]
        self.api_version = (version >> 22 & 0x7F, version >> 12 & 0x3FF)
        self.kind = _KINDS.get(self._facts["deviceType"], "other")
        self.extensions = frozenset(self._facts["extensions"])
        queues = self._facts.get("queueFamilies", [])
        computing = [i for i, (flags, _) in enumerate(queues) if flags & _COMPUTE_QUEUE]
        self.is_usable = bool(computing)  # a Vulkan 1.0 device lists none
        if computing:
            self._queue_family = computing[0]
            self.timestamp_bits: int = queues[computing[0]][1]
            self.tick_seconds: float = self._facts["timestampPeriod"] * 1e-9
            self._structs = [
                s for s in features.STRUCTS if s.is_offered(self.api_version, self.extensions)
            ]
            self._features = self._offered_features()

    def open(self) -> _native.Context:
        flags = [
            (s.structure_type, [name in self._features for name in s.names.split()])
            for s in self._structs
        ]
        context = _native.Context(
            self.instance, self._position, self._queue_family, self._enabled_extensions(), flags
        )
        if self._watched:
            self.instance.take_messages()  # the layer's remarks on the features that it adds
        return context

    def has_memory(self, wanted: MemoryFlag) -> bool:
        return any(flags & wanted == wanted for flags, _ in self._facts["memoryTypes"])

    def info(self, index: int) -> DeviceInfo:
        facts = self._facts
        memory = max(
            size for flags, size in facts["memoryTypes"] if flags & MemoryFlag.DEVICE_LOCAL
        )
        operations = facts["subgroupOperations"]
        names = [n for bit, n in enumerate(features.SUBGROUP_OPERATIONS) if operations >> bit & 1]
        names += [FAST_DOTS] if facts.get(FAST_DOTS) else []
        return DeviceInfo(
            backend="vulkan",
            index=index,
            name=facts["deviceName"],
            kind=self.kind,
            vendor=_VENDORS.get(facts["vendorID"], hex(facts["vendorID"])),
            driver=f"{facts.get('driverName', 'version')} "
            f"{facts.get('driverInfo') or facts['driverVersion']}",
            api_version=self.api_version,
            limits=self._limits(memory),
            features=frozenset([*self._features, *names, *self._enabled_extensions()]),
            spirv_target=f"vulkan1.{min(self.api_version[1], 3)}",
            memory_bytes=memory,
            compute_units=(os.cpu_count() or 1)
            if self.kind == "cpu"
            else facts.get("computeUnits", 0),
            subgroup_size=facts["subgroupSize"],
            subgroup_sizes=self._subgroup_sizes(),
            matrix_tiles=self._matrix_tiles(),
            has_timer=self.timestamp_bits > 0,
        )

    def _offered_features(self) -> frozenset[str]:
        blank = [(s.structure_type, [False] * len(s.names.split())) for s in self._structs]
        answers = self.instance.features(self._position, blank)
        offered = frozenset(
            name
            for struct, (_, flags) in zip(self._structs, answers, strict=True)
            for name, flag in zip(struct.names.split(), flags, strict=True)
            if flag
        )
        is_robust = self.kind == "cpu" and not self._watched
        return offered if is_robust else offered - features.ROBUSTNESS

    def _enabled_extensions(self) -> list[str]:
        wanted = [*(s.extension for s in self._structs), *features.PLAIN_EXTENSIONS]
        return [name for name in wanted if name and name in self.extensions]

    def _limits(self, memory: int) -> Limits:
        facts = self._facts
        return Limits(
            max_workgroup_count=tuple(facts["maxComputeWorkGroupCount"]),
            max_workgroup_size=tuple(facts["maxComputeWorkGroupSize"]),
            max_workgroup_invocations=facts["maxComputeWorkGroupInvocations"],
            max_shared_bytes=facts["maxComputeSharedMemorySize"],
            max_storage_bindings=facts["maxPerStageDescriptorStorageBuffers"],
            max_storage_bytes=facts["maxStorageBufferRange"],
            max_uniform_bindings=facts["maxPerStageDescriptorUniformBuffers"],
            max_uniform_bytes=facts["maxUniformBufferRange"],
            max_push_bytes=facts["maxPushConstantsSize"],
            max_buffer_bytes=min(
                facts["maxMemoryAllocationSize"], facts.get("maxBufferSize", memory), memory
            ),
            binding_alignment=facts["minStorageBufferOffsetAlignment"],
        )

    def _subgroup_sizes(self) -> tuple[int, ...]:
        if "subgroupSizeControl" not in self._features or "minSubgroupSize" not in self._facts:
            return ()
        low, high = self._facts["minSubgroupSize"], self._facts["maxSubgroupSize"]
        return tuple(1 << n for n in range(8) if low <= 1 << n <= high)

    def _matrix_tiles(self) -> tuple[MatrixTile, ...]:
        if "cooperativeMatrix" not in self._features:
            return ()
        return tuple(
            MatrixTile(m, n, k, *(_COMPONENT_TYPES[t] for t in types))
            for m, n, k, *types in self.instance.matrix_tiles(self._position)
            if all(t in _COMPONENT_TYPES for t in types)
        )
