"""A physical device: what it offers, in gcrun's terms, and how to open it."""

from __future__ import annotations

import enum
import os
import re
from typing import Any

from gcrun.backends.info import DeviceInfo, DeviceKind, Limits, MatrixTile
from gcrun.backends.vulkan import _native
from gcrun.backends.vulkan.features import Features
from gcrun.core.dtypes import DataType
from gcrun.core.formats import Format, FormatUse


class MemoryFlag(enum.IntFlag):
    DEVICE_LOCAL = 1
    HOST_VISIBLE = 2
    HOST_COHERENT = 4
    HOST_CACHED = 8


_COMPUTE_QUEUE = 2
_COMPUTE_STAGE = 32
_SMALLEST_DEDICATED_BYTES = 2 << 20
# By the thousands of a format's number.
_FORMAT_EXTENSIONS = {1000340: "VK_EXT_4444_formats", 1000470: "VK_KHR_maintenance5"}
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
    0x1414: "microsoft",
    0x144D: "samsung",
    0x14E4: "broadcom",
    0x1AE0: "google",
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
    1000141000: DataType.BF16,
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
        if not computing:
            return
        self._queue_family = computing[0]
        self.timestamp_bits: int = queues[computing[0]][1]
        self.tick_seconds: float = self._facts["timestampPeriod"] * 1e-9
        robust = self.kind == "cpu" and not watched
        # Lavapipe offers cooperative matrices at 16 lanes too, where they crash the process.
        is_wide = re.search(r"llvmpipe .*\b(512|1024) bits", self._facts["deviceName"])
        working = self.extensions - {"VK_KHR_cooperative_matrix"} if is_wide else self.extensions
        self._features = Features(instance, position, self.api_version[1], working, robust)
        self._facts |= self._features.properties
        heaps = [
            size for kind, size in self._facts["memoryTypes"] if kind & MemoryFlag.DEVICE_LOCAL
        ]
        self._memory_bytes: int = max(heaps, default=0)
        self.controls_subgroup_size = "subgroupSizeControl" in self._features.names and bool(
            self._facts["requiredSubgroupSizeStages"] & _COMPUTE_STAGE
        )
        # A buffer of this size gets an allocation to itself, which goes back to the driver with it.
        # Enough of them to fill the device take at most half of the allocations that it allows.
        self.dedicated_bytes: int = max(
            _SMALLEST_DEDICATED_BYTES,
            2 * self._memory_bytes // max(self._facts["maxMemoryAllocationCount"], 1),
        )

    @property
    def compiler_identity(self) -> str:
        """Equal where the driver compiles a shader to the same pipeline."""
        names = ("pipelineCacheUUID", "vendorID", "deviceID", "driverVersion")
        return repr([*(self._facts[name] for name in names), self._features.enabled, self._watched])

    def open(self) -> _native.Context:
        extensions, flags = self._features.enabled_extensions, self._features.enabled
        has_addresses = "bufferDeviceAddress" in self._features.names
        context = _native.Context(
            self.instance, self._position, self._queue_family, extensions, flags, has_addresses
        )
        if self._watched:
            self.instance.take_messages()  # the layer's remarks on the features that it adds
        return context

    def format_uses(self, format: Format) -> FormatUse:
        """A format that an extension added may not even be asked about without that."""
        needed = _FORMAT_EXTENSIONS.get(format.number // 1000)
        if format.number >= 1000 and needed not in self._features.usable_extensions:
            return FormatUse.NONE
        in_images, in_buffers = self.instance.format_features(self._position, format.number)
        return FormatUse((in_images | in_buffers) & (~FormatUse.NONE).value)

    def image_limits(self, info: _native.ImageInfo) -> list[int]:
        return self.instance.image_limits(self._position, info)

    def first_memory(self, *choices: MemoryFlag) -> MemoryFlag | None:
        """The first of the choices that a memory type of the device fulfils."""
        kinds = [flags for flags, _ in self._facts["memoryTypes"]]
        return next((each for each in choices if any(k & each == each for k in kinds)), None)

    def info(self, index: int) -> DeviceInfo:
        facts = self._facts
        return DeviceInfo(
            backend="vulkan",
            index=index,
            name=facts["deviceName"],
            kind=self.kind,
            vendor=_VENDORS.get(facts["vendorID"], hex(facts["vendorID"])),
            driver=f"{facts.get('driverName', 'version')} "
            f"{facts.get('driverInfo') or facts['driverVersion']}",
            api_version=self.api_version,
            limits=self._limits(),
            features=self._features.names,
            spirv_target=f"vulkan1.{min(self.api_version[1], 3)}",
            memory_bytes=self._memory_bytes,
            compute_units=len(os.sched_getaffinity(0))
            if self.kind == "cpu"
            else facts.get("shaderSMCount") or facts.get("activeComputeUnitCount", 0),
            subgroup_size=facts["subgroupSize"],
            subgroup_sizes=self._subgroup_sizes(),
            matrix_tiles=self._matrix_tiles(),
            has_timer=self.timestamp_bits > 0,
        )

    def _limits(self) -> Limits:
        facts = self._facts

        def bindings(kind: str) -> int:
            names = (f"maxPerStageDescriptor{kind}", f"maxDescriptorSet{kind}")
            return int(min(facts[name] for name in (*names, "maxPerStageResources")))

        sizes = (facts["maxMemoryAllocationSize"], facts.get("maxBufferSize"), self._memory_bytes)
        return Limits(
            max_workgroup_count=tuple(facts["maxComputeWorkGroupCount"]),
            max_workgroup_size=tuple(facts["maxComputeWorkGroupSize"]),
            max_workgroup_invocations=facts["maxComputeWorkGroupInvocations"],
            max_shared_bytes=facts["maxComputeSharedMemorySize"],
            max_storage_bindings=bindings("StorageBuffers"),
            max_storage_bytes=facts["maxStorageBufferRange"],
            max_uniform_bindings=bindings("UniformBuffers"),
            max_uniform_bytes=facts["maxUniformBufferRange"],
            max_push_bytes=facts["maxPushConstantsSize"],
            max_buffer_bytes=min(filter(None, sizes), default=0),
            binding_alignment=facts["minStorageBufferOffsetAlignment"],
            max_workgroup_subgroups=facts.get("maxComputeWorkgroupSubgroups", 0),
            max_sampled_images=bindings("SampledImages"),
            max_storage_images=bindings("StorageImages"),
            max_samplers=bindings("Samplers"),
            max_buffer_texels=facts["maxTexelBufferElements"],
        )

    def _subgroup_sizes(self) -> tuple[int, ...]:
        """A size that is fixed can be asked for too, since every kernel gets it."""
        usual = self._facts["subgroupSize"]
        low, high = (self._facts.get(f"{end}SubgroupSize", usual) for end in ("min", "max"))
        if low != high and not self.controls_subgroup_size:
            return ()
        return tuple(1 << n for n in range(8) if low <= 1 << n <= high)

    def _matrix_tiles(self) -> tuple[MatrixTile, ...]:
        if "cooperativeMatrix" not in self._features.names:
            return ()
        return tuple(
            MatrixTile(m, n, k, *(_COMPONENT_TYPES[t] for t in types))
            for m, n, k, *types in self.instance.matrix_tiles(self._position)
            if all(t in _COMPONENT_TYPES for t in types)
        )
