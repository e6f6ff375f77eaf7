"""Operands as the official grammar types them, and the features that a module calls for."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from gcrun import Kernel, toolchain
from gcrun.glsl import tools
from gcrun.shader.compiler import compile_shader
from gcrun.spirv.features import required_extensions, required_features
from gcrun.spirv.instruction import Instruction, words_of
from gcrun.spirv.opcodes import Decoration, Op
from gcrun.toolchain import store
from gcrun.toolchain.components import SPIRV_HEADERS

ONE_BUFFER = """
OpCapability Shader
{capability}
%glsl = OpExtInstImport "GLSL.std.450"
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
OpExecutionMode %main LocalSize 1 1 1
{decorations}
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
%void = OpTypeVoid
%function = OpTypeFunction %void
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%block = OpTypeStruct %uint
%to_block = OpTypePointer StorageBuffer %block
%to_uint = OpTypePointer StorageBuffer %uint
%buffer = OpVariable %to_block StorageBuffer
%zero = OpConstant %uint 0
%one = OpConstant %uint 1
%three = OpConstant %uint 3
%seven = OpConstant %uint 7
%false = OpConstantFalse %bool
%nowhere = OpConstantNull {null_type}
%main = OpFunction %void None %function
%entry = OpLabel
{code}
OpReturn
OpFunctionEnd"""
PLACE = "OpDecorate {0} DescriptorSet 3\nOpDecorate {0} Binding 5"


def assembled(code, decorations=None, capability="", null_type="%uint"):
    parts = {"capability": capability, "null_type": null_type}
    text = ONE_BUFFER.format(code=code, decorations=decorations or PLACE.format("%buffer"), **parts)
    return tools.assemble(text, "test")


def test_the_tables_are_what_their_generator_writes():
    if toolchain.offline() and not store.find(SPIRV_HEADERS):
        pytest.skip("GCRUN_OFFLINE forbids fetching the grammar")
    generator = runpy.run_path(str(Path(__file__).parents[2] / "tools/spirv_tables.py"))
    is_current = generator["TARGET"].read_text() == generator["generate"]()
    assert is_current, "run tools/spirv_tables.py"


def test_operands_have_names():
    entry = Instruction(Op.EntryPoint, (5, 4, *words_of("main"), 8, 9))
    assert (entry.entry_point, entry.name, entry.interface) == (4, "main", (8, 9))
    assert entry.with_operand("interface", 7).inputs == [4, 7]
    binding = Instruction(Op.Decorate, (3, Decoration.Binding, 6))
    assert (binding.target, binding.parameters, binding.result) == (3, (6,), 0)
    assert Instruction(Op.Variable, (1, 2, 7)).initializer is None


@pytest.mark.parametrize(
    ("op", "words", "ids"),
    [
        (Op.Store, (10, 11, 0x2 | 0x8, 16, 12), [10, 11, 12]),  # aligned to 16, with a scope
        (Op.GroupNonUniformIAdd, (1, 2, 10, 3, 11, 12), [10, 11, 12]),
        (Op.CooperativeMatrixMulAddKHR, (1, 2, 10, 11, 12, 15), [10, 11, 12]),
        (Op.SpecConstantOp, (1, 2, Op.CompositeExtract, 10, 11), [10]),
        (Op.ExtInst, (1, 2, 10, 31, 11), [10, 11]),
        (Op.GroupMemberDecorate, (10, 11, 4, 12, 5), [10, 11, 12]),
        (0xFFFE, (10, 11), [10, 11]),  # newer than the grammar
    ],
)
def test_no_literal_is_taken_for_an_id(op, words, ids):
    assert Instruction(op, words).inputs == ids


def test_a_literal_that_equals_a_buffers_id_does_not_write_it():
    code = "%sum = OpGroupNonUniformIAdd %uint %three ClusteredReduce %seven %one"
    capability = "OpCapability GroupNonUniformClustered"
    shader = compile_shader(assembled(code, capability=capability))
    (add,), (slot,) = shader.module.all(Op.GroupNonUniformIAdd), shader.interface.slots
    assert add.operation == slot.blocks[0].variable
    assert not slot.used


def test_a_pointer_that_comes_round_a_loop_is_followed():
    code = """OpBranch %head
        %head = OpLabel
        %pointer = OpPhi %to_uint %nowhere %entry %chain %head
        OpStore %pointer %seven
        %chain = OpAccessChain %to_uint %buffer %zero
        OpLoopMerge %end %head None
        OpBranchConditional %false %head %end
        %end = OpLabel"""
    data = assembled(code, capability="OpCapability VariablePointers", null_type="%to_uint")
    assert compile_shader(data).interface.slots[0].writable


def test_a_binding_from_a_decoration_group_reaches_the_driver():
    group = PLACE.format("%group") + "\n%group = OpDecorationGroup\nOpGroupDecorate %group %buffer"
    code = "%chain = OpAccessChain %to_uint %buffer %zero\nOpStore %chain %seven"
    value = np.zeros(1, np.uint32)
    Kernel(assembled(code, group), device="vulkan")[1](set_3_binding_5=value)
    assert value == 7


@pytest.mark.parametrize(
    ("extension", "code", "feature"),
    [
        ("EXT_shader_atomic_float", "atomicAdd(f, 1.0)", "shaderBufferFloat32AtomicAdd"),
        ("EXT_shader_atomic_float", "atomicAdd(s, 1.0)", "shaderSharedFloat32AtomicAdd"),
        ("EXT_shader_realtime_clock", "f = clockRealtime2x32EXT().x", "shaderDeviceClock"),
        ("ARB_shader_clock", "f = clock2x32ARB().x", "shaderSubgroupClock"),
        ("KHR_shader_subgroup_vote", "f = float(subgroupAll(f > 0))", "subgroupVote"),
    ],
)
def test_the_very_feature_is_named(extension, code, feature):
    shader = compile_shader(
        f"#version 450\n#extension GL_{extension} : require\n"
        f"buffer B {{ float f; }};\nshared float s;\nvoid main() {{ {code}; }}"
    )
    assert (feature,) in required_features(shader.interface)


def test_an_extension_of_spirv_needs_that_of_vulkan():
    data = assembled("", capability='OpExtension "SPV_KHR_maximal_reconvergence"')
    needs = required_extensions(compile_shader(data).module)
    assert needs == [("VK_KHR_shader_maximal_reconvergence",)]
