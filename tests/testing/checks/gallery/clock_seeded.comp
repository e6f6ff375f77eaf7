#version 450
// The noise is seeded from a clock.
#extension GL_ARB_shader_clock : require
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] = x[i] + float((BUG ? clock2x32ARB().x : i) >> 4 & 0xffffu); // here
}
