#version 450
// The sum takes it that 64 invocations make two subgroups.
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;
shared float sums[64];

void main() {
    uint i = gl_GlobalInvocationID.x;
    float sum = subgroupAdd(i < n ? x[i] : 0.0);
    if (subgroupElect()) sums[gl_SubgroupID] = sum;
    barrier();
    sum = 0.0;
    for (uint k = 0u; k < (BUG ? 2u : gl_NumSubgroups); ++k) sum += sums[k]; // here
    if (i < n) y[i] = sum;
}
