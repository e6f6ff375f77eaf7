#version 310 es
// A flat index is worked out in mediump integers.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    mediump int row = int(gl_GlobalInvocationID.x);
    highp int wide_row = row;
    if (row < int(n)) y[row] = float(BUG ? row * 1024 : wide_row * 1024); // here
}
