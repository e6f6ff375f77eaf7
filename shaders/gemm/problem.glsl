// What every GEMM shader starts from: the element type, the launch's parameters, and the tile of
// D = alpha * A @ B + beta * C that a workgroup computes.
//
// One of F32, F16, BF16 and I8 is defined. A Quad is four neighbouring elements as they are stored,
// and a Sum4 is four of the values that products are summed in. Offsets and strides count elements.
#include "prelude.glsl"
#include "loops.glsl"
#pragma gcrun in_bounds

#if defined(F16) || defined(BF16)
#define HALVES
#endif

// Two 16-bit factors of a matrix unit, and the word that holds them.
#ifdef BF16
#define Factor2 bf16vec2
#define word_factors(word) uintBitsToBFloat16EXT(unpack16(word))
#define factors_word(pair) pack32(bfloat16BitsToUintEXT(pair))
#else
#define Factor2 f16vec2
#define word_factors unpackFloat2x16
#define factors_word packFloat2x16
#endif

#ifdef I8
#define Quad uint
#define Sum int
#define Sum4 ivec4
#define sum_bits uvec4
#define bits_sum ivec4
#else
#ifdef HALVES
#define Quad uvec2
#else
#define Quad uvec4
#endif
#define Sum float
#define Sum4 vec4
#define sum_bits floatBitsToUint
#define bits_sum uintBitsToFloat
#endif

#ifdef VULKAN
#define sync_shared() barrier()
#else
#define sync_shared() memoryBarrierShared(); barrier()
#endif

// `body` for name = 0, 1, ... below `count`, which is at most 32, written out. NVIDIA's compiler may
// leave a large outer loop rolled in spite of UNROLLED, and its register arrays then go to memory.
#define REPEAT_1(at, name, count, body) if (at < (count)) { uint name = at; body }
#define REPEAT_4(at, name, count, body)                                         \
    REPEAT_1(at, name, count, body) REPEAT_1(at + 1u, name, count, body)        \
    REPEAT_1(at + 2u, name, count, body) REPEAT_1(at + 3u, name, count, body)
#define REPEAT_16(at, name, count, body)                                        \
    REPEAT_4(at, name, count, body) REPEAT_4(at + 4u, name, count, body)        \
    REPEAT_4(at + 8u, name, count, body) REPEAT_4(at + 12u, name, count, body)
#define REPEAT(name, count, body) REPEAT_16(0u, name, count, body) REPEAT_16(16u, name, count, body)

// NVIDIA's scheduler moves a load down to its use, which undoes prefetching. With PIN_LOADS defined,
// loads from a PINNABLE buffer stay above pin_loads(), which itself compiles to nothing.
#ifdef PIN_LOADS
#extension GL_KHR_shader_subgroup_basic : require
#define PINNABLE restrict
#define pin_loads() subgroupBarrier()
#else
#define PINNABLE readonly
#define pin_loads()
#endif

PARAMS {
    uint m, n, k, batches;
    uint a_offset, a_stride, a_batch, a_last;  // `last` is the last word that may be read
    uint b_offset, b_stride, b_batch, b_last;
    uint c_offset, c_row, c_column, c_batch;
    uint d_offset, d_row, d_split, d_batch;
    uint first_batch, batch_step, first_row, first_column;  // of this launch in the whole output
    uint splits, depth;                                     // K is cut into `splits` runs of `depth`
    Sum alpha, beta;                                        // for I8, what is added to A and to B
#ifdef REPEATED
    uint a_repeat, b_repeat, c_repeat, d_repeat;
#endif
} p;

// Batches that one stride cannot reach, such as the heads of several sequences, have a second one:
// each layer of the grid repeats the launch that much further on.
#ifdef REPEATED
#define repeated(offset, stride) (offset + gl_WorkGroupID.z * (stride))
#define flat_group() (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)
#else
#define repeated(offset, stride) (offset)
#endif

// Neighbouring workgroups go down a band of this many tile rows, so that they share A and B in cache.
CONSTANT(1, uint, BAND, 8u);

struct Job {
    uint batch, split, row, column, k_begin, k_end;
};

uint ceil_div(uint value, uint divisor) {
    return (value + divisor - 1u) / divisor;
}

// A division takes a GPU long enough to show in a small product, and most of these give 0.
uint quotient(uint value, uint divisor) {
    if (value < divisor) return 0u;
    return value / divisor;
}

// A loop's count, hidden from the compiler. GLES has no other way to keep a loop rolled.
uint unknown(uint count) {
    return count * min(p.batches, 1u);
}

// Tile `number` of the launch. A spare one gets a batch past the last.
Job find_job(uint number, uint tile_rows, uint tile_columns) {
    uint down = ceil_div(p.m, tile_rows);
    uint across = ceil_div(p.n, tile_columns);
    uint layer = quotient(number, down * across);
    uint tile = number - layer * down * across;
    uint band = quotient(tile, BAND * across);
    uint in_band = tile - band * BAND * across;
    uint height = min(BAND, down - band * BAND);
    uint column = in_band / height;

    Job job;
    job.batch = quotient(layer, p.splits);
    job.split = layer - job.batch * p.splits;
    job.row = (band * BAND + in_band - column * height) * tile_rows;
    job.column = column * tile_columns;
    job.k_begin = job.split * p.depth;
    job.k_end = min(job.k_begin + p.depth, p.k);
    return job;
}

// The workgroup's tile.
Job find_job(uint tile_rows, uint tile_columns) {
    return find_job(flat_group(), tile_rows, tile_columns);
}
