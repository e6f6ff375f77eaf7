#version 310 es
// Copies the slices of a tensor that a tensor of indices names.
//
// An invocation moves one piece of BYTES bytes: as many as lie together in the source and the
// target alike. An index outside the axis gives zeros, and is never used as an address. Where the
// axis is longer than a binding, each dispatch has a part of it and writes only the pieces from that.
#include "prelude.glsl"
#include "ops/word.glsl"

LOCAL_SIZE(128u);
CONSTANT(1, uint, INDEX_BYTES, 4u);
CONSTANT(2, bool, INDEX_SIGNED, true);

PARAMS {
    // The pieces, innermost dimension first: its extent; the strides of source, indices and target.
    uvec4 axis0, axis1, axis2, axis3, axis4, axis5;
    uvec4 origins;  // the number of pieces; where source, indices and target begin
    uvec4 taken;    // the axis: its extent, the first index and the length of this part, its stride
};

#if BYTES == 16
#define PIECE uvec4
#else
#define PIECE uint
#endif
layout(std430, binding = 0) readonly buffer Source { PIECE source[]; };
layout(std430, binding = 1) readonly buffer Indices { uint indices[]; };
layout(std430, binding = 2) buffer Target { PIECE target[]; };

// Counted from the start of the axis. One that is out of range stays so.
uint index_at(uint at) {
    uint word = indices[INDEX_BYTES == 8u ? 2u * at : at * INDEX_BYTES / 4u];
    bool negative;
    if (INDEX_BYTES == 8u) {
        uint high = indices[2u * at + 1u];
        negative = INDEX_SIGNED && high == 0xffffffffu && int(word) < 0;
        word = negative || high == 0u ? word : 0xffffffffu;
    } else {
        uint bytes = min(INDEX_BYTES, 4u), mask = word_element_mask(bytes);
        word = word_take(word, at, bytes);
        negative = INDEX_SIGNED && word > mask / 2u;
        word = negative ? word | ~mask : word;
    }
    return negative ? word + taken.x : word;
}

void step_along(uvec4 axis, inout uint rest, inout uvec3 at) {
    if (axis.x == 1u) return;
    uint outer = rest / axis.x;
    at += (rest - outer * axis.x) * axis.yzw;
    rest = outer;
}

void main() {
    uint rest = flat_group() * THREADS + gl_LocalInvocationID.x;
    if (rest >= origins.x) return;
    uvec3 at = origins.yzw;
    step_along(axis0, rest, at);
    step_along(axis1, rest, at);
    step_along(axis2, rest, at);
    step_along(axis3, rest, at);
    step_along(axis4, rest, at);
    at += rest * axis5.yzw;

    uint index = index_at(at.y), within = index - taken.y;
    bool is_here = within < taken.z;
    if (!is_here && (index < taken.x || taken.y != 0u)) return;
    uint from = at.x + (is_here ? within : 0u) * taken.w;
#if BYTES == 16
    target[at.z] = is_here ? source[from] : uvec4(0u);
#else
    const uint SIZE = uint(BYTES);
    uint bits = is_here ? word_take(source[from / (4u / SIZE)], from, SIZE) : 0u;
    uint shift = (at.z * SIZE & 3u) * 8u;
    WORD_STORE(target[at.z / (4u / SIZE)], word_element_mask(SIZE) << shift, bits << shift)
#endif
}
