// Reading A and B. Both are seen as lines of K elements: A's rows and B's columns. In memory an
// operand runs either along K or across its lines, and a quad lies in that direction.
//
// Reads past an edge are moved back inside. Spare lines only reach results that are never stored;
// spare elements along K have to be zeroed, by `within`.
#define A false
#define B true

layout(std430, binding = 1) PINNABLE buffer OperandA { Quad a_data[]; };
layout(std430, binding = 2) PINNABLE buffer OperandB { Quad b_data[]; };

#ifdef LONG_READS
#ifdef HALVES
#define LongQuad uint64_t
#define from_long(quad) unpackUint2x32(quad)
#else
#define LongQuad u64vec2
#define from_long(quad) uvec4(unpackUint2x32(quad.x), unpackUint2x32(quad.y))
#endif
layout(std430, binding = 1) readonly buffer LongA { LongQuad a_longs[]; };
layout(std430, binding = 2) readonly buffer LongB { LongQuad b_longs[]; };
#endif

// On GLES these would count against the limit on blocks.
#ifdef VULKAN
layout(std430, binding = 1) PINNABLE buffer WordsA { uint a_words[]; };
layout(std430, binding = 2) PINNABLE buffer WordsB { uint b_words[]; };
#endif

CONSTANT(2, bool, A_ALONG_K, true);
CONSTANT(3, bool, B_ALONG_K, false);
CONSTANT(4, bool, A_ALIGNED, true);  // the offset and the strides are whole quads
CONSTANT(5, bool, B_ALIGNED, true);
CONSTANT(6, bool, A_SIGNED, true);   // I8 only
CONSTANT(7, bool, B_SIGNED, true);

bool along_k(bool side) {
    return side == B ? B_ALONG_K : A_ALONG_K;
}

bool is_aligned(bool side) {
    return side == B ? B_ALIGNED : A_ALIGNED;
}

uint line_count(bool side) {
    return side == B ? p.n : p.m;
}

uint read_word_inside(bool side, uint at) {
#if defined(VULKAN)
    return side == B ? b_words[at] : a_words[at];
#elif defined(F32)
    return side == B ? b_data[at >> 2][at & 3u] : a_data[at >> 2][at & 3u];
#elif defined(HALVES)
    return side == B ? b_data[at >> 1][at & 1u] : a_data[at >> 1][at & 1u];
#else
    return side == B ? b_data[at] : a_data[at];
#endif
}

uint read_word(bool side, uint index) {
    return read_word_inside(side, min(index, side == B ? p.b_last : p.a_last));
}

Quad read_unaligned(bool side, uint at) {
#if defined(F32)
    return uvec4(read_word(side, at), read_word(side, at + 1u), read_word(side, at + 2u),
                 read_word(side, at + 3u));
#elif defined(HALVES)
    uint word = at >> 1;
    uvec3 words = uvec3(read_word(side, word), read_word(side, word + 1u), read_word(side, word + 2u));
    uint shift = (at & 1u) * 16u;
    return (words.xy >> shift) | (words.yz << 1 << (31u - shift));
#else
    uint shift = (at & 3u) * 8u;
    return (read_word(side, at >> 2) >> shift) | (read_word(side, (at >> 2) + 1u) << 1 << (31u - shift));
#endif
}

// Where the run of `length` elements that starts at (line, k) lies, counted in such runs if the
// operand is `whole` runs, and else in elements. Its position in its own direction is a multiple of
// `length`, a power of two.
uint run_address(bool side, uint batch, uint line, uint k, uint length, bool whole) {
    uvec2 inside = min(uvec2(line, k), uvec2(line_count(side), p.k) - 1u);
    uvec2 outer_inner = along_k(side) ? inside : inside.yx;
    uvec3 view = side == B ? uvec3(repeated(p.b_offset, p.b_repeat), p.b_stride, p.b_batch)
                           : uvec3(repeated(p.a_offset, p.a_repeat), p.a_stride, p.a_batch);
    if (whole) view /= length;
    return view.x + batch * view.z + outer_inner.x * view.y + outer_inner.y / length * (whole ? 1u : length);
}

// Where the quad that starts at (line, k) lies, for read_at.
uint quad_address(bool side, uint batch, uint line, uint k) {
    return run_address(side, batch, line, k, 4u, is_aligned(side));
}

uint k_stride(bool side) {
    return along_k(side) ? 1u : side == B ? p.b_stride : p.a_stride;
}

// How far a quad's address moves for `k` more, a multiple of 4.
uint address_step(bool side, uint k) {
    return (is_aligned(side) ? k / 4u : k) * k_stride(side);
}

Quad read_at(bool side, uint address) {
    if (!is_aligned(side)) return read_unaligned(side, address);
#ifdef LONG_READS
    LongQuad quad = side == B ? b_longs[address] : a_longs[address];
    return from_long(quad);
#else
    return side == B ? b_data[address] : a_data[address];
#endif
}

Quad read_quad(bool side, uint batch, uint line, uint k) {
    return read_at(side, quad_address(side, batch, line, k));
}

Sum4 decode(bool side, Quad quad) {
#if defined(F32)
    return uintBitsToFloat(quad);
#elif defined(F16)
    return vec4(unpackHalf2x16(quad.x), unpackHalf2x16(quad.y));
#elif defined(BF16)
    return uintBitsToFloat(uvec4(quad << 16, quad & 0xffff0000u).xzyw);
#else
    uvec4 high = uvec4(quad) << uvec4(24, 16, 8, 0);
    ivec4 values = (side == B ? B_SIGNED : A_SIGNED) ? ivec4(high) >> 24 : ivec4(high >> 24);
    return values + (side == B ? p.beta : p.alpha);
#endif
}

// `values` with those at or past `end` zeroed, where the first is at k.
Sum4 within(Sum4 values, bool run_along_k, uint k, uint end) {
    uvec4 at = uvec4(k) + (run_along_k ? uvec4(0, 1, 2, 3) : uvec4(0));
    return mix(Sum4(0), values, lessThan(at, uvec4(end)));
}

// Where quad number `index` of a tile starts, as (line, k). Neighbours are neighbours in memory.
uvec2 quad_position(bool side, uint index, uint lines, uint depth) {
    return along_k(side) ? uvec2(index / (depth / 4u), index % (depth / 4u) * 4u)
                         : uvec2(index % (lines / 4u) * 4u, index / (lines / 4u));
}

#ifdef CONVOLUTION
#include "patches.glsl"
#endif
