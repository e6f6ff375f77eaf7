#version 310 es
// Copies B into the layout that reads fastest: rows of whole, aligned quads.
// An invocation makes one quad. D is the copy, K x N.
#include "problem.glsl"
#include "operands.glsl"

LOCAL_SIZE(128);
layout(std430, binding = 0) writeonly buffer Copy { Quad copy[]; };

// The bits of one element.
uint element(uint batch, uint line, uint k) {
    uint at = p.b_offset + batch * p.b_batch + (B_ALONG_K ? line * p.b_stride + k : k * p.b_stride + line);
#if defined(F32)
    return read_word(B, at);
#elif defined(F16)
    return read_word(B, at >> 1) >> ((at & 1u) * 16u) & 0xffffu;
#else
    return read_word(B, at >> 2) >> ((at & 3u) * 8u) & 0xffu;
#endif
}

void main() {
    uint quads = ceil_div(p.n, 4u);
    uint index = flat_group() * THREADS + gl_LocalInvocationID.x;
    if (index >= p.batches * p.k * quads) return;
    uint batch = index / quads / p.k;
    uint k = index / quads % p.k;
    uint column = index % quads * 4u;

    uvec4 bits;
    UNROLLED for (uint j = 0u; j < 4u; ++j) bits[j] = element(batch, min(column + j, p.n - 1u), k);
    uint at = (p.d_offset + batch * p.d_batch + k * p.d_row + column) / 4u;
#if defined(F32)
    copy[at] = bits;
#elif defined(F16)
    copy[at] = bits.xz | bits.yw << 16;
#else
    copy[at] = bits.x | bits.y << 8 | bits.z << 16 | bits.w << 24;
#endif
}
