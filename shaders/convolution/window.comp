#version 310 es
// Each result from a window of one channel of an NHWC image. One of these is defined:
//
//   LARGEST, MEAN  pooling
//   WEIGHTED       depthwise convolution, which as a GEMM would have matrices of one column
//   RESAMPLED      resizing
//
// An invocation makes a quad: four neighbouring channels of one pixel. A workgroup is a few lanes,
// for neighbouring quads, in each of several slots, for neighbouring pixels. With SHARED_WINDOW its
// slots share out one large window instead, and combine their parts at the end.
//
// The host supplies element.glsl, which has the type: BYTES; Quad, as stored; Held and Held4, which
// it is computed in; INTEGER if that is not float; LOWEST; element_value and element_bits.
// Offsets and strides count elements, and wrap.
#include "prelude.glsl"
#include "loops.glsl"
#include "ops/word.glsl"

LOCAL_SIZE(128);
CONSTANT(1, bool, SOURCE_QUADS, true);  // every quad is whole and aligned
CONSTANT(2, bool, TARGET_QUADS, true);
CONSTANT(3, bool, PACK_ROUNDS, false);
#define REAL_PACK_ROUNDS PACK_ROUNDS
#include "ops/real.glsl"
#include "element.glsl"

PARAMS {
    uvec4 source, target;  // the offset, and the strides of an image, a row and a column
    uvec4 sides;           // the source's height and width, then the target's
    uvec4 work;            // the first pixel, the pixels, the channels, and log2 of the lanes
    uvec4 rows, columns;   // how the window moves; each kind says what they hold
    uvec4 weights;         // the offset, and the strides of a channel, a row and a column
    uint source_channel, target_channel, bias_offset, bias_channel;
} p;

layout(std430, binding = 0) buffer Target { Quad target[]; };
layout(std430, binding = 1) readonly buffer Source { Quad source[]; };

#if BYTES == 1
#define WORD(data, at) data[(at) >> 2]
#elif BYTES == 2
#define WORD(data, at) data[(at) >> 2][(at) >> 1 & 1u]
#else
#define WORD(data, at) data[(at) >> 2][(at) & 3u]
#endif
#define ELEMENT(data, at) element_value(WORD(data, at), at)
#define ELEMENTS(data, at) Held4(ELEMENT(data, at.x), ELEMENT(data, at.y), ELEMENT(data, at.z), ELEMENT(data, at.w))

struct Job {
    uint image;
    uvec2 at;        // the row and the column
    uvec4 channels;  // those past the last are moved back onto it
    uint slot, slots;
};

Held4 read_quad(Job job, uvec2 pixel, uvec4 channels) {
    uint first = p.source.x + job.image * p.source.y + pixel.x * p.source.z + pixel.y * p.source.w;
    if (SOURCE_QUADS) {
        Quad quad[1] = Quad[1](source[(first + channels.x) >> 2]);
        return Held4(ELEMENT(quad, 0u), ELEMENT(quad, 1u), ELEMENT(quad, 2u), ELEMENT(quad, 3u));
    }
    uvec4 at = first + channels * p.source_channel;
    return ELEMENTS(source, at);
}

void write_quad(Job job, Held4 values) {
    uint first = p.target.x + job.image * p.target.y + job.at.x * p.target.z + job.at.y * p.target.w;
    uvec4 bits = uvec4(element_bits(values.x), element_bits(values.y), element_bits(values.z), element_bits(values.w));
    bits &= word_element_mask(uint(BYTES));
    if (TARGET_QUADS) {
        uvec4 words = uvec4(0);
        UNROLLED for (uint k = 0u; k < 4u; ++k) word_put(words, k, uint(BYTES), bits[k]);
        target[(first + job.channels.x) >> 2] = Quad(words);
        return;
    }
    for (uint channel = job.channels.x; channel <= job.channels.w; ++channel, bits = bits.yzwx) {
        uint at = first + channel * p.target_channel, shift = (at * uint(BYTES) & 3u) * 8u;
        WORD_STORE(WORD(target, at), word_element_mask(uint(BYTES)) << shift, bits.x << shift)
    }
}

// An integer is the nearest, with ties away from zero. A float is rounded when it is stored.
Held4 nearest(vec4 values) {
#ifdef INTEGER
    return Held4(sign(values) * floor(abs(values) + 0.5));
#else
    return values;
#endif
}

// Each of these defines `Held4 window_result(Job)`, which all invocations call.
#if defined(WEIGHTED)
#include "depthwise.glsl"
#elif defined(RESAMPLED)
#include "resize.glsl"
#else
#include "pool.glsl"
#endif

void main() {
    uint id = gl_LocalInvocationID.x, across = ((p.work.z - 1u) >> (2u + p.work.w)) + 1u;
    uint band = flat_group() / across;
    uint channel = 4u * (((flat_group() - band * across) << p.work.w) + (id & ((1u << p.work.w) - 1u)));
    Job job;
    job.slot = id >> p.work.w;
    job.slots = THREADS >> p.work.w;
#ifdef SHARED_WINDOW
    uint number = band;
    bool stores = job.slot == 0u;
#else
    uint number = band * job.slots + job.slot;
    bool stores = true;
#endif
    uint pixel = p.work.x + min(number, p.work.y - 1u), line = pixel / p.sides.w;
    job.image = line / p.sides.z;
    job.at = uvec2(line - job.image * p.sides.z, pixel - line * p.sides.w);
    job.channels = min(min(channel, (p.work.z - 1u) & ~3u) + uvec4(0, 1, 2, 3), p.work.z - 1u);
    Held4 values = window_result(job);
    if (stores && number < p.work.y && channel < p.work.z) write_quad(job, values);
}
