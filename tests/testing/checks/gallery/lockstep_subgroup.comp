#version 450
// Lanes of one subgroup need not run in step.
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;
shared float tile[32];

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
    subgroupBarrier();
    tile[lane] = x[min(i, n - 1u)];
    if (!BUG) subgroupBarrier();
    if (i < n) y[i] = tile[lane ^ 1u]; // here
}
