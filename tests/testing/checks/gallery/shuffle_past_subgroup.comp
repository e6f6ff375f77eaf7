#version 450
// The last lane of a subgroup has no right neighbour.
#extension GL_KHR_shader_subgroup_shuffle : require
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_SubgroupInvocationID;
    float next = subgroupShuffle(x[min(i, n - 1u)], BUG ? lane + 1u : lane ^ 1u); // here
    if (i < n) y[i] = next;
}
