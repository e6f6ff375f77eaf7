#version 310 es
// Every invocation passes one barrier, but not in the same round.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    for (uint k = 0u; k < 2u; ++k) {
        if (k == (BUG ? i % 2u : 0u)) barrier(); // here
    }
    if (i < n) y[i] = x[i];
}
