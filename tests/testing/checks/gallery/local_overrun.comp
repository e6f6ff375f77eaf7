#version 310 es
// A table is indexed with a modulus larger than it is.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    float weights[3] = float[](0.25, 0.5, 0.25);
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] = x[i] * weights[i % (BUG ? 4u : 3u)]; // here
}
