#version 310 es
// The workgroup that ends last adds up, but a result may still be on its way.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) coherent buffer Y { uint y[]; };
uniform uint n;

void main() {
    if (gl_LocalInvocationIndex > 0u) return;
    y[1u + gl_WorkGroupID.x] = uint(x[gl_WorkGroupID.x]);
    if (!BUG) memoryBarrierBuffer();
    if (atomicAdd(y[0], 1u) == 0u) return;
    memoryBarrierBuffer();
    y[3] = y[1] + y[2]; // here
}
