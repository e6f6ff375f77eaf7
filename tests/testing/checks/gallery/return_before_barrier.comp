#version 310 es
// Lanes past the end leave before the barrier that the others wait at.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;
shared float tile[32];

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x;
    if (BUG && i >= n) return;
    tile[lane] = x[min(i, n - 1u)];
    barrier(); // here
    if (i < n) y[i] = tile[0];
}
