#version 310 es
// A stencil does not stop at the left edge.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i >= y.length()) return;
    y[i] = x[BUG ? i - 1 : max(i - 1, 0)]; // here
}
