#version 310 es
// Copies B into the layout that reads fastest: rows of whole, aligned quads.
// An invocation makes a quad in each of four rows. D is the copy, K x N.
#include "problem.glsl"
#include "operands.glsl"

LOCAL_SIZE(128);
layout(std430, binding = 0) writeonly buffer Copy { Quad copy[]; };

// Element `i` of each of four quads.
Quad gathered(Quad quads[4], uint i) {
#if defined(F32)
    return uvec4(quads[0][i], quads[1][i], quads[2][i], quads[3][i]);
#elif defined(HALVES)
    uvec4 bits = uvec4(quads[0][i / 2u], quads[1][i / 2u], quads[2][i / 2u], quads[3][i / 2u]) >> i % 2u * 16u & 0xffffu;
    return bits.xz | bits.yw << 16;
#else
    uvec4 bits = uvec4(quads[0], quads[1], quads[2], quads[3]) >> i * 8u & 0xffu;
    return bits.x | bits.y << 8 | bits.z << 16 | bits.w << 24;
#endif
}

void main() {
    uint across = ceil_div(p.n, 4u), down = ceil_div(p.k, 4u);
    uint index = flat_group() * THREADS + gl_LocalInvocationID.x;
    if (index >= p.batches * down * across) return;
    uint band = index / across, batch = band / down;
    uint k = (band - batch * down) * 4u, column = (index - band * across) * 4u;

    Quad quads[4];
    REPEAT_4(0u, j, 4u, quads[j] = B_ALONG_K ? read_quad(B, batch, column + j, k) : read_quad(B, batch, column, k + j);)
    uint at = (repeated(p.d_offset, p.d_repeat) + batch * p.d_batch + k * p.d_row + column) / 4u;
    REPEAT_4(0u, j, min(p.k - k, 4u), copy[at + j * (p.d_row / 4u)] = B_ALONG_K ? gathered(quads, j) : quads[j];)
}
