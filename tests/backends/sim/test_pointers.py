"""Pointers that are chosen while the shader runs: variable pointers and buffer references."""

import numpy as np
import pytest

import gcrun
from gcrun.testing import CheckError, check, run_script

# Odd invocations walk b and even ones a, with a pointer that is a phi. All add into shared words
# through a chosen pointer.
VARIABLE_POINTERS = """#!amber
SHADER compute walk SPIRV-ASM TARGET_ENV spv1.3
OpCapability Shader
OpCapability VariablePointers
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %index
OpExecutionMode %main LocalSize 4 1 1
OpDecorate %index BuiltIn LocalInvocationIndex
OpDecorate %words ArrayStride 4
OpDecorate %to_word ArrayStride 4
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %a DescriptorSet 0
OpDecorate %a Binding 0
OpDecorate %b DescriptorSet 0
OpDecorate %b Binding 1
%void = OpTypeVoid
%function = OpTypeFunction %void
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%0 = OpConstant %uint 0
%1 = OpConstant %uint 1
%2 = OpConstant %uint 2
%4 = OpConstant %uint 4
%264 = OpConstant %uint 264
%words = OpTypeRuntimeArray %uint
%block = OpTypeStruct %words
%to_block = OpTypePointer StorageBuffer %block
%to_word = OpTypePointer StorageBuffer %uint
%to_shared = OpTypePointer Workgroup %uint
%to_input = OpTypePointer Input %uint
%index = OpVariable %to_input Input
%a = OpVariable %to_block StorageBuffer
%b = OpVariable %to_block StorageBuffer
%odds = OpVariable %to_shared Workgroup
%evens = OpVariable %to_shared Workgroup
%main = OpFunction %void None %function
%start = OpLabel
%i = OpLoad %uint %index
%bit = OpBitwiseAnd %uint %i %1
%is_odd = OpIEqual %bool %bit %1
%sum = OpSelect %to_shared %is_odd %odds %evens
OpAtomicStore %sum %2 %0 %0
OpControlBarrier %2 %2 %264
%in_a = OpAccessChain %to_word %a %0 %0
%in_b = OpAccessChain %to_word %b %0 %0
%first = OpSelect %to_word %is_odd %in_b %in_a
OpBranch %loop
%loop = OpLabel
%at = OpPhi %to_word %first %start %next %loop
%k = OpPhi %uint %0 %start %more %loop
%word = OpLoad %uint %at
%before = OpAtomicIAdd %uint %sum %2 %0 %word
%next = OpPtrAccessChain %to_word %at %1
%more = OpIAdd %uint %k %1
%again = OpULessThan %bool %k %i
OpLoopMerge %end %loop None
OpBranchConditional %again %loop %end
%end = OpLabel
OpControlBarrier %2 %2 %264
%total = OpLoad %uint %sum
%own = OpPtrAccessChain %to_word %at %4
OpStore %own %total
OpReturn
OpFunctionEnd
END
BUFFER a DATA_TYPE uint32 DATA 1 2 3 4 0 0 0 0 END
BUFFER b DATA_TYPE uint32 DATA 10 20 30 40 0 0 0 0 END
PIPELINE compute walk
ATTACH walk
BIND BUFFER a AS storage DESCRIPTOR_SET 0 BINDING 0
BIND BUFFER b AS storage DESCRIPTOR_SET 0 BINDING 1
END
RUN walk 1 1 1
EXPECT a IDX 16 EQ 7 0 7 0
EXPECT b IDX 16 EQ 0 130 0 130
"""


def test_variable_pointers(tmp_path):
    (tmp_path / "walk.amber").write_text(VARIABLE_POINTERS)
    assert run_script(tmp_path / "walk.amber", "sim") == 2


REFERENCES = """#version 450
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 4) in;
layout(buffer_reference, buffer_reference_align = 16) buffer Cell { layout(row_major) mat2 m; };
layout(push_constant) uniform P { Cell first, second; uint shift; };
layout(binding = 0) buffer Y { vec2 y[]; };
void main() {
    uint i = gl_LocalInvocationIndex;
    Cell both[2] = {first, Cell(uvec2(second))};
    Cell own = Cell(uint64_t(both[i % 2] + i / 2) + shift);
    y[i] = own.m[1];
}"""


def test_buffer_references():
    kernel, y = gcrun.Kernel(REFERENCES, device="sim"), np.zeros((4, 2), "f4")
    first, second = (gcrun.tensor(np.arange(12, dtype="f4") + n, device="sim") for n in (0, 10))
    with check():
        kernel[1](first=first, second=second, shift=0, y=y)
    assert y.tolist() == [[1, 3], [11, 13], [5, 7], [15, 17]]
    for shift, words in ((2, "multiple of"), (1 << 20, "out of bounds")):
        with pytest.raises(CheckError, match=words), check():
            kernel[1](first=first, second=second, shift=shift, y=y)
