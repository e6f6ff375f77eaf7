#version 310 es
// Pairs are copied, and the odd element at the end is forgotten.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < (BUG ? n / 2u * 2u : n)) y[i] = x[i]; // here
}
