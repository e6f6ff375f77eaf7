#version 310 es
// A stencil does not stop at the right edge.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    y[i] = x[BUG ? i + 1u : min(i + 1u, n - 1u)]; // here
}
