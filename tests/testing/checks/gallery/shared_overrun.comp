#version 310 es
// The tile has no room for the halo.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;
shared float tile[BUG ? 32 : 33];

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x;
    tile[lane + 1u] = x[min(i, n - 1u)]; // here
    if (lane == 0u) tile[0] = 0.0;
    barrier();
    if (i < n) y[i] = tile[lane];
}
