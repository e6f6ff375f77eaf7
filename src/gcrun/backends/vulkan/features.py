"""The Vulkan features that gcrun turns on wherever a device offers them."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple


class FeatureStruct(NamedTuple):
    """One of Vulkan's feature structures. `names` lists all of its members, in order."""

    structure_type: int
    extension: str | None
    core_since: tuple[int, int] | None
    names: str

    def is_offered(self, api_version: tuple[int, int], extensions: Collection[str]) -> bool:
        in_core = self.core_since is not None and api_version >= self.core_since
        return in_core or self.extension in extensions


STRUCTS = (
    FeatureStruct(
        1000059000,
        None,
        (1, 1),
        "robustBufferAccess fullDrawIndexUint32 imageCubeArray independentBlend geometryShader "
        "tessellationShader sampleRateShading dualSrcBlend logicOp multiDrawIndirect "
        "drawIndirectFirstInstance depthClamp depthBiasClamp fillModeNonSolid depthBounds "
        "wideLines largePoints alphaToOne multiViewport samplerAnisotropy textureCompressionETC2 "
        "textureCompressionASTC_LDR textureCompressionBC occlusionQueryPrecise "
        "pipelineStatisticsQuery vertexPipelineStoresAndAtomics fragmentStoresAndAtomics "
        "shaderTessellationAndGeometryPointSize shaderImageGatherExtended "
        "shaderStorageImageExtendedFormats shaderStorageImageMultisample "
        "shaderStorageImageReadWithoutFormat shaderStorageImageWriteWithoutFormat "
        "shaderUniformBufferArrayDynamicIndexing shaderSampledImageArrayDynamicIndexing "
        "shaderStorageBufferArrayDynamicIndexing shaderStorageImageArrayDynamicIndexing "
        "shaderClipDistance shaderCullDistance shaderFloat64 shaderInt64 shaderInt16 "
        "shaderResourceResidency shaderResourceMinLod sparseBinding sparseResidencyBuffer "
        "sparseResidencyImage2D sparseResidencyImage3D sparseResidency2Samples "
        "sparseResidency4Samples sparseResidency8Samples sparseResidency16Samples "
        "sparseResidencyAliased variableMultisampleRate inheritedQueries",
    ),
    FeatureStruct(
        1000083000,
        None,
        (1, 1),
        "storageBuffer16BitAccess uniformAndStorageBuffer16BitAccess storagePushConstant16 "
        "storageInputOutput16",
    ),
    FeatureStruct(1000120000, None, (1, 1), "variablePointersStorageBuffer variablePointers"),
    FeatureStruct(
        1000177000,
        "VK_KHR_8bit_storage",
        (1, 2),
        "storageBuffer8BitAccess uniformAndStorageBuffer8BitAccess storagePushConstant8",
    ),
    FeatureStruct(1000082000, "VK_KHR_shader_float16_int8", (1, 2), "shaderFloat16 shaderInt8"),
    FeatureStruct(
        1000211000,
        "VK_KHR_vulkan_memory_model",
        (1, 2),
        "vulkanMemoryModel vulkanMemoryModelDeviceScope "
        "vulkanMemoryModelAvailabilityVisibilityChains",
    ),
    FeatureStruct(1000221000, "VK_EXT_scalar_block_layout", (1, 2), "scalarBlockLayout"),
    FeatureStruct(
        1000253000, "VK_KHR_uniform_buffer_standard_layout", (1, 2), "uniformBufferStandardLayout"
    ),
    FeatureStruct(
        1000180000,
        "VK_KHR_shader_atomic_int64",
        (1, 2),
        "shaderBufferInt64Atomics shaderSharedInt64Atomics",
    ),
    FeatureStruct(
        1000175000, "VK_KHR_shader_subgroup_extended_types", (1, 2), "shaderSubgroupExtendedTypes"
    ),
    FeatureStruct(
        1000225002,
        "VK_EXT_subgroup_size_control",
        (1, 3),
        "subgroupSizeControl computeFullSubgroups",
    ),
    FeatureStruct(1000413000, "VK_KHR_maintenance4", (1, 3), "maintenance4"),
    FeatureStruct(
        1000280000, "VK_KHR_shader_integer_dot_product", (1, 3), "shaderIntegerDotProduct"
    ),
    FeatureStruct(
        1000325000,
        "VK_KHR_zero_initialize_workgroup_memory",
        (1, 3),
        "shaderZeroInitializeWorkgroupMemory",
    ),
    FeatureStruct(
        1000416000,
        "VK_KHR_shader_subgroup_rotate",
        (1, 4),
        "shaderSubgroupRotate shaderSubgroupRotateClustered",
    ),
    FeatureStruct(1000528000, "VK_KHR_shader_float_controls2", (1, 4), "shaderFloatControls2"),
    FeatureStruct(1000544000, "VK_KHR_shader_expect_assume", (1, 4), "shaderExpectAssume"),
    FeatureStruct(
        1000260000,
        "VK_EXT_shader_atomic_float",
        None,
        "shaderBufferFloat32Atomics shaderBufferFloat32AtomicAdd shaderBufferFloat64Atomics "
        "shaderBufferFloat64AtomicAdd shaderSharedFloat32Atomics shaderSharedFloat32AtomicAdd "
        "shaderSharedFloat64Atomics shaderSharedFloat64AtomicAdd shaderImageFloat32Atomics "
        "shaderImageFloat32AtomicAdd sparseImageFloat32Atomics sparseImageFloat32AtomicAdd",
    ),
    FeatureStruct(
        1000273000,
        "VK_EXT_shader_atomic_float2",
        None,
        "shaderBufferFloat16Atomics shaderBufferFloat16AtomicAdd shaderBufferFloat16AtomicMinMax "
        "shaderBufferFloat32AtomicMinMax shaderBufferFloat64AtomicMinMax "
        "shaderSharedFloat16Atomics shaderSharedFloat16AtomicAdd shaderSharedFloat16AtomicMinMax "
        "shaderSharedFloat32AtomicMinMax shaderSharedFloat64AtomicMinMax "
        "shaderImageFloat32AtomicMinMax sparseImageFloat32AtomicMinMax",
    ),
    FeatureStruct(1000181000, "VK_KHR_shader_clock", None, "shaderSubgroupClock shaderDeviceClock"),
    FeatureStruct(
        1000336000,
        "VK_KHR_workgroup_memory_explicit_layout",
        None,
        "workgroupMemoryExplicitLayout workgroupMemoryExplicitLayoutScalarBlockLayout "
        "workgroupMemoryExplicitLayout8BitAccess workgroupMemoryExplicitLayout16BitAccess",
    ),
    FeatureStruct(
        1000323000,
        "VK_KHR_shader_subgroup_uniform_control_flow",
        None,
        "shaderSubgroupUniformControlFlow",
    ),
    FeatureStruct(
        1000434000, "VK_KHR_shader_maximal_reconvergence", None, "shaderMaximalReconvergence"
    ),
    FeatureStruct(
        1000141000,
        "VK_KHR_shader_bfloat16",
        None,
        "shaderBFloat16Type shaderBFloat16DotProduct shaderBFloat16CooperativeMatrix",
    ),
    FeatureStruct(
        1000506000,
        "VK_KHR_cooperative_matrix",
        None,
        "cooperativeMatrix cooperativeMatrixRobustBufferAccess",
    ),
    FeatureStruct(
        1000593000,
        "VK_NV_cooperative_matrix2",
        None,
        "cooperativeMatrixWorkgroupScope cooperativeMatrixFlexibleDimensions "
        "cooperativeMatrixReductions cooperativeMatrixConversions "
        "cooperativeMatrixPerElementOperations cooperativeMatrixTensorAddressing "
        "cooperativeMatrixBlockLoads",
    ),
    FeatureStruct(1000154000, "VK_NV_shader_sm_builtins", None, "shaderSMBuiltins"),
)

# Extensions without a feature structure that a shader may need.
PLAIN_EXTENSIONS = (
    "VK_KHR_shader_float_controls",
    "VK_KHR_shader_non_semantic_info",
    "VK_KHR_spirv_1_4",
    "VK_KHR_portability_subset",
)

# Bounds checks would slow every shader on a GPU, and so falsify what users measure. A software
# driver keeps them: there a stray access would hit the memory of the process itself.
# The validation layer reports stray accesses only where they are off.
ROBUSTNESS = frozenset({"robustBufferAccess", "cooperativeMatrixRobustBufferAccess"})

# The bits of VkSubgroupFeatureFlags, lowest first, named as features.
SUBGROUP_OPERATIONS = (
    "subgroupBasic",
    "subgroupVote",
    "subgroupArithmetic",
    "subgroupBallot",
    "subgroupShuffle",
    "subgroupShuffleRelative",
    "subgroupClustered",
    "subgroupQuad",
)
