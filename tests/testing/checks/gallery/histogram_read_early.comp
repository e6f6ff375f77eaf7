#version 310 es
// The bins are read while others still count.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;
shared uint bins[32];

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x;
    bins[lane] = 0u;
    barrier();
    atomicAdd(bins[lane / 2u], 1u);
    if (!BUG) barrier();
    if (i < n) y[i] = float(bins[lane]); // here
}
