#version 310 es
// With beta = 0 the old output must not be read: it may hold NaN.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;
uniform float beta;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    y[i] = x[i] + (BUG || beta != 0.0 ? beta * y[i] : 0.0); // here
}
