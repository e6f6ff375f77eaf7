#version 310 es
// One invocation does work that should be spread out.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float sum = 0.0;
    for (uint k = 0u; k < (BUG ? 2000u : 20u) * n; ++k) sum += x[k % n]; // here
    y[i] = sum;
}
