#version 310 es
// Every invocation adds to one counter, without an atomic.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { uint y[]; };
uniform uint n;

void main() {
    if (gl_GlobalInvocationID.x >= n) return;
    if (BUG) y[0] += uint(x[0]); // here
    else atomicAdd(y[0], uint(x[0]));
}
