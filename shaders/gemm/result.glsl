// Turning sums into results: alpha, beta and C, the epilogue, and the store into D.
//
// With PARTIAL, D is scratch that takes the bare sums of each split, for reduce.comp to finish.
// With EPILOGUE defined, the host supplies epilogue.glsl. NO_C gives C's binding to it.
// F32_C and F32_D say that C and D of a 16-bit product are F32.
#include "half.glsl"
#include "ops/word.glsl"
#ifdef BF16
#include "ops/bf16.glsl"
#endif
#if defined(HALVES) && !defined(F32_D)
#define D_HALVES
#endif

CONSTANT(8, bool, PARTIAL, false);
CONSTANT(9, bool, HAS_C, false);
CONSTANT(10, bool, D_ALIGNED, true);     // N, the offset and the strides are whole quads
CONSTANT(11, bool, PACK_ROUNDS, false);  // this device's packHalf2x16 rounds to nearest even
CONSTANT(12, bool, D_BYTES, false);      // I8 only: the results are 8-bit, not S32
CONSTANT(42, bool, UNROLL, false);       // speed counts for more than the time to compile

#ifndef C_BINDING
#define C_BINDING 3
#define NEXT_BINDING 4  // ES takes only a literal for a binding
#endif

#ifdef D_HALVES
layout(std430, binding = 0) buffer Result { uvec2 d_data[]; };
#define D_WORD(at) d_data[(at) >> 1][(at) & 1u]
#if defined(HALF_STORES) && defined(BF16)
layout(std430, binding = 0) buffer HalfResult { uint16_t d_halves[]; };
#define low_half(bits) uint16_t(bits)
#elif defined(HALF_STORES)
layout(std430, binding = 0) buffer HalfResult { float16_t d_halves[]; };
#define low_half(bits) unpackFloat2x16(bits).x
#endif
#else
#undef HALF_STORES
layout(std430, binding = 0) buffer Result { uvec4 d_data[]; };
#define D_WORD(at) d_data[(at) >> 2][(at) & 3u]
#endif

#ifdef NO_C
#define EPILOGUE_BINDING C_BINDING
#define C_WORD(at) 0u
#else
layout(std430, binding = C_BINDING) readonly buffer OperandC { uint c_data[]; };
#define EPILOGUE_BINDING NEXT_BINDING
#define C_WORD(at) c_data[at]
#endif

#ifdef EPILOGUE
CONSTANT(63, uint, STACKED_ROWS, 0u);  // if D is batches one below another, the rows of each
#ifdef REPEATED
CONSTANT(62, uint, REPEAT_STEP, 0u);  // as batch_step, from one repeat to the next
#endif
#define REAL_PACK_ROUNDS PACK_ROUNDS
#include "epilogue.glsl"
#define HAS_EPILOGUE true
#else
#define HAS_EPILOGUE false
#endif
const bool EMIT_IS_SHORT = UNROLL && D_ALIGNED && !HAS_EPILOGUE;  // so a loop over it may be unrolled

Sum finish(Sum sum, uint batch, uint row, uint column) {
    uint at = repeated(p.c_offset, p.c_repeat) + batch * p.c_batch + row * p.c_row + column * p.c_column;
#if defined(F32) || defined(F32_C)
    float value = HAS_C ? p.alpha * sum + p.beta * uintBitsToFloat(C_WORD(at)) : p.alpha * sum;
#elif defined(F16)
    float value = p.alpha * sum;
    if (HAS_C) value += p.beta * half_value(C_WORD(at >> 1) >> ((at & 1u) * 16u));
#elif defined(BF16)
    float value = p.alpha * sum;
    if (HAS_C) value += p.beta * bf16_load(C_WORD(at >> 1), at);
#else
    int value = HAS_C ? sum + int(C_WORD(at)) : sum;
#endif
#ifdef EPILOGUE
    row += p.first_row;
    uint stacked = STACKED_ROWS == 0u ? 0u : row / max(STACKED_ROWS, 1u);
#ifdef GROUPED  // the batches are a convolution's groups, which lie side by side
    value = epilogue(value, stacked, row - stacked * STACKED_ROWS, p.first_batch + batch * p.batch_step + p.first_column + column);
#else
    value = epilogue(value, repeated(p.first_batch, REPEAT_STEP) + (batch + stacked) * p.batch_step,
                     row - stacked * STACKED_ROWS, p.first_column + column);
#endif
#endif
    return value;
}

void store_bits(uint word, uint bits, uint mask) {
#ifdef HALF_STORES
    if (mask == 0xffffffffu) D_WORD(word) = bits;
    else if (mask != 0u) d_halves[2u * word + (mask >> 31)] = low_half(bits >> (mask >> 31) * 16u);
#else
    WORD_STORE(D_WORD(word), mask, bits)
#endif
}

void store_words(uint at, uvec4 words, uint count) {
    if (D_ALIGNED) {
#ifdef D_HALVES
        d_data[at >> 1] = words.xy;
        d_data[(at >> 1) + 1u] = words.zw;
#else
        d_data[at >> 2] = words;
#endif
        return;
    }
    D_WORD(at) = words.x;
    if (count > 1u) D_WORD(at + 1u) = words.y;
    if (count > 2u) D_WORD(at + 2u) = words.z;
    if (count > 3u) D_WORD(at + 3u) = words.w;
}

// Stores the first `count` of four values from element `at` on.
void store_values(uint at, Sum4 values, uint count) {
#if !defined(I8) && !defined(D_HALVES)
    store_words(at, sum_bits(values), count);
#elif defined(D_HALVES)
#ifdef BF16
    uvec2 words = uvec2(bf16_bits(values.x), bf16_bits(values.z)) | uvec2(bf16_bits(values.y), bf16_bits(values.w)) << 16;
#else
    uvec2 words = PACK_ROUNDS
        ? uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw))
        : uvec2(half_bits(values.x), half_bits(values.z)) | uvec2(half_bits(values.y), half_bits(values.w)) << 16;
#endif
    if (D_ALIGNED) {
        d_data[at >> 2] = words;
        return;
    }
    uvec2 mask = uvec2(count > 1u ? 0xffffffffu : 0xffffu, count > 3u ? 0xffffffffu : count > 2u ? 0xffffu : 0u);
    uint shift = (at & 1u) * 16u;
    uvec3 bits = uvec3(words, 0u) << shift | uvec3(0u, words) >> 1 >> (31u - shift);
    uvec3 masks = uvec3(mask, 0u) << shift | uvec3(0u, mask) >> 1 >> (31u - shift);
    store_bits(at >> 1, bits.x, masks.x);
    store_bits((at >> 1) + 1u, bits.y, masks.y);
    store_bits((at >> 1) + 2u, bits.z, masks.z);
#else
    if (!D_BYTES) {
        store_words(at, uvec4(values), count);
        return;
    }
    uvec4 bytes = (uvec4(values) & 0xffu) << uvec4(0, 8, 16, 24);
    uint word = bytes.x | bytes.y | bytes.z | bytes.w;
    uint mask = 0xffffffffu >> (32u - 8u * count);
    uint shift = (at & 3u) * 8u;
    store_bits(at >> 2, word << shift, mask << shift);
    store_bits((at >> 2) + 1u, word >> 1 >> (31u - shift), mask >> 1 >> (31u - shift));
#endif
}

// Takes the sums of four columns from `column`, a multiple of 4. The first must be inside D.
void emit_inside(Job job, uint row, uint column, Sum4 sums) {
    uint at = repeated(p.d_offset, p.d_repeat) + job.batch * p.d_batch + row * p.d_row + column;
    if (PARTIAL) {
        store_words(at + job.split * p.d_split, sum_bits(sums), 4u);
        return;
    }
    // Written so that the compiler sees which columns share a word of an epilogue's input.
    uvec4 columns = uvec4(HAS_EPILOGUE ? column & ~3u : column) + uvec4(0, 1, 2, 3);
    if (!D_ALIGNED) columns = min(columns, p.n - 1u);
    Sum4 values = sums;
    if (UNROLL || !HAS_EPILOGUE) {
        REPEAT_4(0u, j, 4u, values[j] = finish(sums[j], job.batch, row, columns[j]);)
    } else {
        ROLLED for (uint j = 0u; j < 4u; ++j) {
            values = Sum4(values.yzw, finish(values.x, job.batch, row, columns.x));
            columns = columns.yzwx;
        }
    }
    store_values(at, values, D_ALIGNED ? 4u : min(p.n - column, 4u));
}

// The same, but sums outside D are dropped.
void emit(Job job, uint row, uint column, Sum4 sums) {
    if (row < p.m && column < p.n) emit_inside(job, row, column, sums);
}

// `body` for each `i` below `count`, with sums[i] as `total`, in a loop that stays rolled. It takes
// four at a time, and never indexes by a variable, which would move the array out of the registers.
#define EACH_SUM(sums, count, body)                                                   \
    ROLLED for (uint first = 0u; first < unknown(count); first += 4u) {               \
        Sum4 four[4] = Sum4[4](sums[0], sums[0], sums[0], sums[0]);                   \
        UNROLLED for (uint j = 0u; j < count; ++j) {                                  \
            if (j / 4u * 4u == first) four[j % 4u] = sums[j];                         \
        }                                                                             \
        ROLLED for (uint i = first; i < min(first + unknown(4u), count); ++i) {       \
            Sum4 total = four[0];                                                     \
            four = Sum4[4](four[1], four[2], four[3], total);                         \
            body                                                                      \
        }                                                                             \
    }
