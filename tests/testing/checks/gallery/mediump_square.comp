#version 310 es
// 300 squared is past the largest 16-bit float.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    mediump float narrow = 300.0 + x[i];
    highp float wide = narrow;
    y[i] = BUG ? narrow * narrow : wide * wide; // here
}
