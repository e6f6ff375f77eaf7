#version 310 es
// One path through a function returns nothing.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

float ramp(float v) {
    if (v > 8.0) return v;
    if (!BUG) return 0.0;
} // here

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] = ramp(x[i]);
}
