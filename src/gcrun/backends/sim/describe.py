"""What a simulated device says of itself, and all that the interpreter can offer."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from gcrun.backends.info import SIMULATOR, DeviceInfo, Limits, MatrixTile
from gcrun.backends.sim.program import Program
from gcrun.core.dtypes import DataType
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.shader.compiled import Shader


@dataclass(frozen=True, eq=False)
class SimInfo(DeviceInfo):
    """`profile` names the GPU that it stands for, and is empty for the plain simulator."""

    profile: str = ""
    mediump_bits: int = 32

    @property
    def id(self) -> str:
        return f"{SIMULATOR}:{self.profile}" if self.profile else SIMULATOR

    def refusal(self, shader: Shader) -> str | None:
        try:
            Program(shader, {})
        except GCError as error:
            return str(error) if isinstance(error, UnsupportedError) else None
        return None


def _joined(*parts: str) -> set[str]:
    """Every name that has one word of each part, in order. A dash stands for no word."""
    choices = ([word.strip("-") for word in part.split()] for part in parts)
    return set(map("".join, itertools.product(*choices)))


_WIDTHS = "16 32 64"
FEATURES = frozenset().union(
    _joined(
        """bufferDeviceAddress computeFullSubgroups cooperativeMatrix descriptorIndexing
        imageCubeArray maintenance4 runtimeDescriptorArray samplerMirrorClampToEdge
        scalarBlockLayout uniformBufferStandardLayout variablePointers
        variablePointersStorageBuffer vulkanMemoryModel vulkanMemoryModelDeviceScope
        vulkanMemoryModelAvailabilityVisibilityChains"""
    ),
    _joined(
        "shader",
        """DeviceClock ExpectAssume Float16 Float64 FloatControls2 ImageGatherExtended Int8 Int16
        Int64 IntegerDotProduct MaximalReconvergence QuadControl RelaxedExtendedInstruction
        ReplicatedComposites ResourceMinLod StorageImageExtendedFormats
        StorageImageReadWithoutFormat StorageImageWriteWithoutFormat SubgroupClock
        SubgroupExtendedTypes SubgroupRotate SubgroupRotateClustered SubgroupUniformControlFlow
        UntypedPointers ZeroInitializeWorkgroupMemory""",
    ),
    _joined("computeDerivativeGroup", "Linear Quads"),
    _joined("VK_KHR_ VK_NV_", "compute_shader_derivatives"),
    _joined("shaderBFloat16", "Type DotProduct CooperativeMatrix"),
    _joined("shader", "Buffer Shared", "Float", _WIDTHS, "Atomics AtomicAdd AtomicMinMax"),
    _joined("shaderImageFloat32", "Atomics AtomicAdd AtomicMinMax"),
    _joined("shader", "Buffer Shared Image", "Int64Atomics"),
    _joined(
        "shader", "DenormPreserve RoundingModeRTE SignedZeroInfNanPreserve Fma", "Float", _WIDTHS
    ),
    _joined(
        "shader",
        """SampledImage StorageImage UniformBuffer StorageBuffer UniformTexelBuffer
        StorageTexelBuffer""",
        "ArrayDynamicIndexing ArrayNonUniformIndexing",
    ),
    _joined("storageBuffer uniformAndStorageBuffer", "8BitAccess 16BitAccess"),
    _joined("storagePushConstant", "8 16"),
    _joined(
        "subgroup",
        """Arithmetic Ballot Basic BroadcastDynamicId Clustered Quad Rotate RotateClustered Shuffle
        ShuffleRelative SizeControl Vote""",
    ),
    _joined("workgroupMemoryExplicitLayout", "- 8BitAccess 16BitAccess ScalarBlockLayout"),
    _joined(
        "VK_KHR_",
        """8bit_storage 16bit_storage buffer_device_address cooperative_matrix format_feature_flags2
        maintenance4 relaxed_block_layout sampler_mirror_clamp_to_edge spirv_1_4
        storage_buffer_storage_class uniform_buffer_standard_layout variable_pointers
        vulkan_memory_model workgroup_memory_explicit_layout zero_initialize_workgroup_memory""",
    ),
    _joined(
        "VK_KHR_shader_",
        """atomic_int64 bfloat16 clock expect_assume float16_int8 float_controls float_controls2 fma
        integer_dot_product maximal_reconvergence non_semantic_info quad_control
        relaxed_extended_instruction subgroup_extended_types subgroup_rotate
        subgroup_uniform_control_flow terminate_invocation untyped_pointers""",
    ),
    _joined("VK_EXT_", "descriptor_indexing scalar_block_layout subgroup_size_control"),
    _joined(
        "VK_EXT_shader_",
        """atomic_float atomic_float2 image_atomic_int64 replicated_composites subgroup_ballot
        subgroup_vote""",
    ),
    _joined("VK_GOOGLE_", "decorate_string hlsl_functionality1 user_type"),
)

_FLOAT_SHAPES = ((16, 16, 16), (16, 8, 16), (16, 8, 8), (8, 8, 16), (8, 8, 8))
_INTEGER_SHAPES = ((16, 16, 32), (16, 8, 32), (16, 16, 16), (8, 8, 32), (8, 8, 8))
_TILES = tuple(
    MatrixTile(*shape, DataType(factor), DataType(factor), DataType(result))
    for shapes, types in (
        (_FLOAT_SHAPES, (("f16", "f32"), ("f16", "f16"), ("bf16", "f32"))),
        (_INTEGER_SHAPES, (("s8", "s32"), ("u8", "u32"))),
    )
    for shape in shapes
    for factor, result in types
)

GENERIC = SimInfo(
    backend=SIMULATOR,
    index=0,
    name="Simulated GPU",
    kind="virtual",
    vendor="gcrun",
    driver="gcrun's interpreter",
    api_version=(1, 4),
    limits=Limits(
        max_workgroup_count=(2**31 - 1, 65535, 65535),
        max_workgroup_size=(1024, 1024, 1024),
        max_workgroup_invocations=1024,
        max_shared_bytes=65536,
        max_storage_bindings=1024,
        max_storage_bytes=2**31 - 1,
        max_uniform_bindings=1024,
        max_uniform_bytes=65536,
        max_push_bytes=256,
        max_buffer_bytes=2**31,
        binding_alignment=16,
        max_workgroup_subgroups=256,
        max_sampled_images=1024,
        max_storage_images=1024,
        max_samplers=1024,
        max_buffer_texels=2**27,
    ),
    features=FEATURES,
    spirv_target="vulkan1.4",
    subgroup_size=32,
    subgroup_sizes=(4, 8, 16, 32, 64, 128),
    matrix_tiles=_TILES,
)
