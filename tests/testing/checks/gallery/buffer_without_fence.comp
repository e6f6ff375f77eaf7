#version 310 es
// barrier() orders shared memory only.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) coherent buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] = x[i];
    if (!BUG) memoryBarrierBuffer();
    barrier();
    if (i == 0u) y[0] += y[1]; // here
}
