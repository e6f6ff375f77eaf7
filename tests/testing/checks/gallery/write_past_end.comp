#version 310 es
// The guard on the index is off by one.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (BUG ? i > n : i >= n) return;
    y[i] = x[0]; // here
}
