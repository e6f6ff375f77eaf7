#version 310 es
// Adds up the partial sums of a GEMM whose K was split, in order, and finishes them into D.
// An invocation takes four columns of one row. The sums lie as [split][batch][row][quad].
#include "problem.glsl"
#define C_BINDING 2
#define NEXT_BINDING 3
#include "result.glsl"

LOCAL_SIZE(128);
layout(std430, binding = 1) readonly buffer Partials { Sum4 partials[]; };

void main() {
    uint quads = ceil_div(p.n, 4u);
    uint total = p.batches * p.m * quads;
    uint index = flat_group() * THREADS + gl_LocalInvocationID.x;
    if (index >= total) return;

    Sum4 sums = Sum4(0);
    for (uint split = 0u; split < p.splits; ++split) sums += partials[repeated(split * total + index, p.splits * total)];
    uint row = index / quads;
    emit(Job(row / p.m, 0u, 0u, 0u, 0u, 0u), row % p.m, index % quads * 4u, sums);
}
