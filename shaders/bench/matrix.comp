#version 450
// The matrix units' ceiling: nothing but M x N x K multiply-adds on operands that are already in
// registers, in four independent chains per subgroup.
//
// IN and SUM are the operands' and the sums' types. Every operand is `one`, which the compiler
// cannot know, and the chains start at 0, 1, 2 and 3: each sum ends at 4 * K * `rounds` + 6.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 128;
layout(constant_id = 1) const uint M = 16;
layout(constant_id = 2) const uint N = 16;
layout(constant_id = 3) const uint K = 16;
layout(push_constant) uniform Params { int one; uint rounds; };
layout(std430, binding = 0) writeonly buffer Sums { SUM sums[]; };

#define Left coopmat<IN, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Right coopmat<IN, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sum coopmat<SUM, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define ONCE \
    s0 = coopMatMulAdd(a, b, s0); s1 = coopMatMulAdd(a, b, s1); \
    s2 = coopMatMulAdd(a, b, s2); s3 = coopMatMulAdd(a, b, s3);

void main() {
    Left a = Left(IN(one));
    Right b = Right(IN(one));
    Sum s0 = Sum(SUM(0)), s1 = Sum(SUM(1)), s2 = Sum(SUM(2)), s3 = Sum(SUM(3));
    for (uint i = 0; i < rounds; i += 4) {
        ONCE ONCE ONCE ONCE
    }
    uint subgroup = gl_WorkGroupID.x * gl_NumSubgroups + gl_SubgroupID;
    coopMatStore(s0 + s1 + s2 + s3, sums, subgroup * M * N, N, gl_CooperativeMatrixLayoutRowMajor);
}
