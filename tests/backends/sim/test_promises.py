"""What is undefined because a module breaks a promise or a rule. Each fault has a correct twin."""

import numpy as np
import pytest

import gcrun
from gcrun.glsl.tools import assemble
from gcrun.testing import CheckError, check

# In the four invocations, %n is -1, 0, 1 and 2, and so is the float %v. %result is stored.
MODULE = """
OpCapability Shader
OpCapability VariablePointers
OpCapability GroupNonUniformClustered
OpCapability DotProduct
OpCapability DotProductInputAll
OpCapability FloatControls2
OpExtension "SPV_KHR_float_controls2"
%glsl = OpExtInstImport "GLSL.std.450"
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %index %a %b
OpExecutionMode %main LocalSize 4 1 1
{promise}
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
%float = OpTypeFloat 32
%pair = OpTypeVector %uint 2
%c0 = OpConstant %uint 0
%c1 = OpConstant %uint 1
%c2 = OpConstant %uint 2
%c3 = OpConstant %uint 3
%c30 = OpConstant %uint 30
%big = OpConstant %uint 0x40000000
%three = OpSpecConstant %uint 3
%one = OpConstant %float 1
%words = OpTypeRuntimeArray %uint
%block = OpTypeStruct %words
%to_block = OpTypePointer StorageBuffer %block
%to_word = OpTypePointer StorageBuffer %uint
%to_input = OpTypePointer Input %uint
%index = OpVariable %to_input Input
%a = OpVariable %to_block StorageBuffer
%b = OpVariable %to_block StorageBuffer
%main = OpFunction %void None %function
%start = OpLabel
%i = OpLoad %uint %index
%n = OpISub %uint %i %c1
%v = OpConvertSToF %float %n
%own = OpAccessChain %to_word %a %c0 %i
%first = OpAccessChain %to_word %a %c0 %c0
%other = OpAccessChain %to_word %b %c0 %i
{code}
OpStore %own %result
OpReturn
OpFunctionEnd"""


@pytest.fixture
def run(observe):
    def run(promise, code):
        text = MODULE.format(promise=promise, code=code.replace("; ", "\n"))
        return observe(assemble(text, "case", "vulkan1.3"), np.zeros(4, "u4"), np.zeros(4, "u4"))

    return run


def of_float(code):
    return f"%r = {code}; %result = OpBitcast %uint %r"


def default(flags):
    return f"OpExecutionModeId %main FPFastMathDefault %float %c{flags}"


SHIFT = "%result = OpShiftLeftLogical %uint %n %c30"
ABS = "%m = OpIMul %uint %n %big; %result = OpExtInst %uint %glsl SAbs %m"
ROOT, LOG, ATANH = (of_float(f"OpExtInst %float %glsl {f} %v") for f in ("Sqrt", "Log", "Atanh"))
IS_NAN = "%q = OpFDiv %float %v %v; %r = OpIsNan %bool %q; %result = OpSelect %uint %r %c1 %c0"
DOT = """%m = OpSNegate %uint %n; %p = OpCompositeConstruct %pair %n %m
    %q = OpCompositeConstruct %pair %big %big; %result = OpSDotAccSat %uint %p %q %c0"""

# A promise, the code, the lanes in which the result is undefined, and a word of the reason.
RESULTS = [
    ("", SHIFT, [], ""),
    ("OpDecorate %result NoSignedWrap", SHIFT, [3], "NoSignedWrap"),
    ("OpDecorate %result NoUnsignedWrap", SHIFT, [0], "NoUnsignedWrap"),
    ("", ABS, [], ""),
    ("OpDecorate %result NoSignedWrap", ABS, [3], "NoSignedWrap"),
    ("", DOT, [3], "dot product"),
    ("OpDecorate %r FPFastMathMode NotNaN", of_float("OpFDiv %float %one %v"), [], ""),
    ("OpDecorate %r FPFastMathMode NotInf", of_float("OpFDiv %float %one %v"), [1], "NotInf"),
    ("", IS_NAN, [], ""),
    (default(2), IS_NAN, [], ""),
    (default(1), IS_NAN, [1], "NotNaN"),
    (default(1) + "\nOpDecorate %q FPFastMathMode None", IS_NAN, [1], "NotNaN"),
    ("", ROOT, [0], "sqrt"),
    (default(0), ROOT, [], ""),
    (default(3), LOG, [0, 1], "logarithm"),
    (default(3) + "\nOpDecorate %r FPFastMathMode None", LOG, [], ""),
    (default(0), ATANH, [0, 2], "atanh"),
    ("", "%p = OpUndef %to_word; %result = OpPtrDiff %uint %own %p", [0, 1, 2, 3], "OpUndef"),
]


@pytest.mark.parametrize(("promise", "code", "lanes", "word"), RESULTS)
def test_an_undefined_result(run, promise, code, lanes, word):
    events = run(promise, code)
    found = [(use.lanes.tolist(), word in use.origin.why) for use in events.uses]
    assert (found, events.misuses) == ([(lanes, True)] * bool(lanes), [])


@pytest.mark.parametrize(
    ("promise", "code", "wrong", "right", "word"),
    [
        ("OpDecorate %result Uniform", "OpIMul %uint %n {}", "%c1", "%c0", "uniform"),
        ("OpDecorateId %result UniformId %c3", "OpIMul %uint %n {}", "%c1", "%c0", "uniform"),
        ("", "OpPtrDiff %uint %own {}", "%other", "%first", "different arrays"),
        ("", "OpGroupNonUniformIAdd %uint %c3 ClusteredReduce %n {}", "%three", "%c2", "of two"),
    ],
)
def test_undefined_behaviour(run, promise, code, wrong, right, word):
    assert [word in why for why in run(promise, "%result = " + code.format(wrong)).misuses] == [1]
    assert not run(promise, "%result = " + code.format(right)).misuses


MATRICES = """#version 450
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer Y { int y[]; };
#define MATRIX(type, use) coopmat<type, gl_ScopeSubgroup, 8, 8, use>
#define SUMS MATRIX(int, gl_MatrixUseAccumulator)
void main() {
    int i = int(gl_LocalInvocationIndex), stride = 8;
    SUMS c = SUMS(1);
    %s
    coopMatStore(c, y, i / 32 * 64, stride, gl_CooperativeMatrixLayoutRowMajor);
}"""


@pytest.mark.parametrize(
    ("body", "wrong", "right", "word"),
    [
        ("c = SUMS(i / {});", 16, 32, "fills or scales"),
        ("c = c * (i / {});", 16, 32, "fills or scales"),
        ("if (i < {}) c = c + c;", 16, 32, "only part"),
        ("stride = {};", 0, 8, "stride of 0"),
    ],
)
def test_undefined_behaviour_of_matrices(observe, body, wrong, right, word):
    (why,) = observe(MATRICES % body.format(wrong), np.zeros(128, "i4")).misuses
    assert word in why
    assert not observe(MATRICES % body.format(right), np.zeros(128, "i4")).misuses


@pytest.mark.parametrize(("factor", "uses"), [(1 << 14, 1), (1 << 13, 0)])
def test_a_saturating_matrix_product_must_itself_fit(observe, factor, uses):
    body = f"""c = coopMatMulAdd(
        MATRIX(int, gl_MatrixUseA)({factor}), MATRIX(int, gl_MatrixUseB)(1 << 14), SUMS(1 << 30),
        gl_MatrixOperandsSaturatingAccumulation);"""
    events = observe(MATRICES % body, y := np.zeros(128, "i4"))
    assert ["overflows" in use.origin.why for use in events.uses] == [True] * uses
    assert (y == 2**31 - 1).all()


IMAGES = """#version 450
#extension GL_EXT_spirv_intrinsics : require
layout(binding = 0) uniform sampler2D picture;
layout(binding = 1) buffer Y { vec4 y; };
spirv_instruction(id = 96) vec4 gather(sampler2D from, vec2 at, int channel);
layout(constant_id = 0) const int CHANNEL = 0;
void main() { y = gather(picture, vec2(0), CHANNEL); }"""


def test_a_gather_takes_one_of_four_channels():
    def launch(channel):
        picture = np.ones((2, 2), "f4"), gcrun.Sampler(filter="nearest")
        gcrun.Kernel(IMAGES, device="sim")[1](picture=picture, y=np.zeros(4, "f4"), CHANNEL=channel)

    with check(only="undefined"):
        launch(3)
        with pytest.raises(CheckError, match="channel of a gather"):
            launch(4)
