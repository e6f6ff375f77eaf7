#version 310 es
// Neighbours are read from the tile before they are sure to be in it.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;
shared float tile[32];

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x;
    tile[lane] = x[min(i, n - 1u)];
    if (!BUG) barrier();
    if (i < n) y[i] = tile[lane ^ 1u]; // here
}
