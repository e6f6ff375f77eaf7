#version 310 es
// A coordinate left of the grid is converted before it is clamped.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    uint cell = uint(BUG ? x[i] - 4.0 : max(x[i] - 4.0, 0.0)); // here
    y[i] = x[min(cell, n - 1u)];
}
