#version 310 es
// A running minimum has no first value.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float least;
    if (!BUG) least = x[0];
    for (uint k = 0u; k <= i; ++k) least = min(least, x[k]); // here
    y[i] = least;
}
