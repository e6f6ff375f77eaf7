#version 310 es
// Each workgroup adds up its WG values in shared memory, halving the active invocations each round.
layout(local_size_x = WG) in;

layout(binding = 0) readonly buffer Values { float values[]; };
layout(binding = 1) writeonly buffer Sums { float sums[]; };

shared float partial[WG];

void main() {
    uint lane = gl_LocalInvocationID.x;
    uint i = gl_GlobalInvocationID.x;
    partial[lane] = i < uint(values.length()) ? values[i] : 0.0;
    for (uint reach = uint(WG) / 2u; reach > 0u; reach /= 2u) {
        barrier();
        if (lane < reach) partial[lane] += partial[lane + reach];
    }
    if (lane == 0u) sums[gl_WorkGroupID.x] = partial[0];
}
