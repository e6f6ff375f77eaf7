#version 310 es
// Lanes past the end leave their part of the tile as they found it.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;
shared float tile[32];

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x;
    if (i < n) tile[lane] = x[i];
    else if (!BUG) tile[lane] = 0.0;
    barrier();
    float sum = 0.0;
    for (int k = 0; k < 32; ++k) sum += tile[k]; // here
    if (i < n) y[i] = sum;
}
