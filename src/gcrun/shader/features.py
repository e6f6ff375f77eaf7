"""The device features that a module's capabilities call for."""

from __future__ import annotations

from collections.abc import Iterator

from gcrun.shader.interface import Interface
from gcrun.shader.opcodes import Op
from gcrun.shader.spirv import Module, text_of
from gcrun.shader.types import ArrayOf, Matrix, Struct, Type, alignment

# SPIR-V capability -> Vulkan features or extensions, any one of which provides it.
_FEATURES = {
    9: "shaderFloat16",
    10: "shaderFloat64",
    11: "shaderInt64",
    12: "shaderBufferInt64Atomics shaderSharedInt64Atomics",
    22: "shaderInt16",
    39: "shaderInt8",
    61: "subgroupBasic",
    62: "subgroupVote",
    63: "subgroupArithmetic",
    64: "subgroupBallot",
    65: "subgroupShuffle",
    66: "subgroupShuffleRelative",
    67: "subgroupClustered",
    68: "subgroupQuad",
    4212: "shaderFloat8",
    4213: "shaderFloat8CooperativeMatrix",
    4423: "VK_EXT_shader_subgroup_ballot",
    4428: "workgroupMemoryExplicitLayout",
    4429: "workgroupMemoryExplicitLayout8BitAccess",
    4430: "workgroupMemoryExplicitLayout16BitAccess",
    4431: "VK_EXT_shader_subgroup_vote",
    4433: "storageBuffer16BitAccess",
    4434: "uniformAndStorageBuffer16BitAccess",
    4435: "storagePushConstant16",
    4441: "variablePointersStorageBuffer",
    4442: "variablePointers",
    4448: "storageBuffer8BitAccess",
    4449: "uniformAndStorageBuffer8BitAccess",
    4450: "storagePushConstant8",
    4473: "shaderUntypedPointers",
    5055: "shaderSubgroupClock shaderDeviceClock",
    5087: "shaderQuadControl",
    5116: "shaderBFloat16Type",
    5117: "shaderBFloat16DotProduct",
    5118: "shaderBFloat16CooperativeMatrix",
    5288: "computeDerivativeGroupQuads",
    5297: "VK_NV_shader_subgroup_partitioned",
    5345: "vulkanMemoryModel",
    5346: "vulkanMemoryModelDeviceScope",
    5350: "computeDerivativeGroupLinear",
    5357: "VK_NV_cooperative_matrix",
    5373: "shaderSMBuiltins",
    5394: "cooperativeVector",
    5404: "shaderFloat16VectorAtomics",
    5425: "longVector",
    5426: "shader64BitIndexing",
    5430: "cooperativeMatrixReductions",
    5431: "cooperativeMatrixConversions",
    5432: "cooperativeMatrixPerElementOperations",
    5433: "cooperativeMatrixTensorAddressing",
    5434: "cooperativeMatrixBlockLoads",
    5435: "cooperativeVectorTraining",
    5439: "cooperativeMatrixTensorAddressing",
    5612: "shaderBufferFloat32AtomicMinMax shaderSharedFloat32AtomicMinMax",
    5613: "shaderBufferFloat64AtomicMinMax shaderSharedFloat64AtomicMinMax",
    5616: "shaderBufferFloat16AtomicMinMax shaderSharedFloat16AtomicMinMax",
    5629: "shaderExpectAssume",
    6019: "shaderIntegerDotProduct",
    6022: "cooperativeMatrix",
    6024: "shaderReplicatedComposites",
    6026: "shaderSubgroupRotate",
    6029: "shaderFloatControls2",
    6033: "shaderBufferFloat32AtomicAdd shaderSharedFloat32AtomicAdd",
    6034: "shaderBufferFloat64AtomicAdd shaderSharedFloat64AtomicAdd",
    6095: "shaderBufferFloat16AtomicAdd shaderSharedFloat16AtomicAdd",
}
_BUFFER_ADDRESSES = 5347
# Extensions for pipelines or descriptors of other kinds than gcrun builds.
_FOREIGN = ("ray_tracing", "ray_query", "descriptor_heap", "ARM_tensors")


def required_features(interface: Interface) -> list[tuple[str, ...]]:
    """For each need of the shader, the names of which a device must have one."""
    needs = {_FEATURES[each] for each in interface.capabilities if each in _FEATURES}
    for slot in interface.slots:
        for stride, element in (each for block in slot.blocks for each in _strides(block.type)):
            if stride % alignment(element):
                needs.add("scalarBlockLayout")
            elif slot.kind == "uniform" and stride % 16:
                needs.add("uniformBufferStandardLayout scalarBlockLayout")
    return sorted(tuple(names.split()) for names in needs)


def _strides(kind: Type) -> Iterator[tuple[int, Type]]:
    """The stride of each array and matrix within a type. No capability tells of tight layouts."""
    if isinstance(kind, Struct):
        for member in kind.members:
            yield from _strides(member.type)
    elif isinstance(kind, ArrayOf):
        yield kind.stride, kind.element
        yield from _strides(kind.element)
    elif isinstance(kind, Matrix):
        yield kind.stride, kind


def never_supported(module: Module) -> str | None:
    """What the module uses that gcrun offers on no device, if anything."""
    if (_BUFFER_ADDRESSES,) in module.operands(Op.Capability):
        return "buffer references"
    extensions = map(text_of, module.operands(Op.Extension))
    return next((name for name in extensions if any(part in name for part in _FOREIGN)), None)
