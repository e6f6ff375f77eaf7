#version 310 es
// One figure for each line of an operand: for F32 its largest finite magnitude, as bits, and for I8
// the sum of its values. A workgroup takes LINES lines, and its invocations share out K.
//
// The operand is bound as A. The figures go to [batch][line] from d_offset, d_batch apart.
#include "problem.glsl"
#include "operands.glsl"

LOCAL_SIZE(256);
layout(std430, binding = 0) writeonly buffer Figures { uint figures[]; };

const uint LINES = 16u;
const uint DEPTH = THREADS * 4u / LINES;
shared uvec4 found[THREADS];

uvec4 combine(uvec4 left, uvec4 right) {
#ifdef I8
    return left + right;
#else
    return max(left, right);
#endif
}

void main() {
    Job job = find_job(LINES, p.n);
    if (job.batch >= p.batches) return;
    uint id = gl_LocalInvocationID.x;
    uvec2 at = quad_position(A, id, LINES, DEPTH);

    uvec4 figure = uvec4(0);
    for (uint first = at.y; first < p.k; first += 8u * DEPTH) {
        UNROLLED for (uint i = 0u; i < 8u; ++i) {
            uint k = first + i * DEPTH;
            uvec4 bits = sum_bits(within(decode(A, read_quad(A, job.batch, job.row + at.x, k)), A_ALONG_K, k, p.k));
#ifndef I8
            bits &= 0x7fffffffu;
            bits = mix(uvec4(0), bits, lessThan(bits, uvec4(0x7f800000u)));
#endif
            figure = combine(figure, bits);
        }
    }
    if (A_ALONG_K) {
        figure = combine(figure, figure.zwxy);
        figure = combine(figure, figure.yxwz);
    }
    found[id] = figure;
    sync_shared();

    if (id >= LINES) return;
    figure = uvec4(0);
    for (uint i = 0u; i < (A_ALONG_K ? DEPTH / 4u : DEPTH); ++i) {
        figure = combine(figure, found[A_ALONG_K ? id * (DEPTH / 4u) + i : i * (LINES / 4u) + id / 4u]);
    }
    if (job.row + id < p.m) figures[p.d_offset + job.batch * p.d_batch + job.row + id] = figure[id % 4u];
}
