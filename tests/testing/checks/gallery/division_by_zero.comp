#version 310 es
// An empty bucket is divided by its count.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    uint count = uint(x[i]) % 8u;
    y[i] = float(100u / (BUG ? count : max(count, 1u))); // here
}
