#version 310 es
// The accumulator starts with no value.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float scale = 2.0;
    float sum;
    if (!BUG) sum = 0.0;
    for (uint k = 0u; k <= i; ++k) sum += x[k]; // here
    y[i] = scale * sum;
}
