#version 450
// GEMM on matrix units from operands that pack.comp has laid out as fragments.
//
//   +---------+---------+   Each of GROUPS_M x GROUPS_N subgroups multiplies one panel of A by one
//   | 0       | 1       |   of B, into UNITS_M x UNITS_N cooperative matrices. Fragments go straight
//   +---------+---------+   from memory to registers, STAGES - 1 steps ahead of their use. Subgroups
//   | 2       | 3       |   share them through the cache, which spares the stores, loads and barriers
//   +---------+---------+   of shared memory.
//
// F32 runs as three F16 products (Ootomo and Yokota, 2022), whose sums are added up outside the
// matrix unit, because that truncates. I8 multiplies signed bytes, and makes up for the offsets with
// the lines' sums. a_stride is the steps in a panel; a_batch and b_batch count panels; a_offset and
// b_offset say in words where the lines' figures start.
#include "problem.glsl"
#include "matrix.glsl"
#include "result.glsl"
#include "fragments.glsl"

LOCAL_SIZE(128);  // GROUPS_M * GROUPS_N * SUBGROUP
CONSTANT(18, uint, UNITS_M, 4u);
CONSTANT(19, uint, UNITS_N, 4u);
CONSTANT(20, uint, GROUPS_M, 2u);
CONSTANT(21, uint, GROUPS_N, 2u);
CONSTANT(22, uint, STAGES, 2u);
// Subgroups outside D skip the loop. Lavapipe needs all to pass the same subgroup barriers.
CONSTANT(23, bool, SPARE_IDLE, false);
layout(std430, binding = 1) readonly buffer PackedA { Piece a_pieces[]; };
layout(std430, binding = 2) readonly buffer PackedB { Piece b_pieces[]; };

const uint PANEL_M = UNITS_M * UNIT_M;
const uint PANEL_N = UNITS_N * UNIT_N;
const uint A_FRAGMENTS = UNITS_M * PARTS;
const uint B_FRAGMENTS = UNITS_N * PARTS;
const uint STRIP_PITCH = PANEL_N / 4u;
const uint A_SHARE = (UNIT_M * UNIT_K / PER_WORD / PIECE_WORDS + SUBGROUP - 1u) / SUBGROUP;  // pieces
const uint B_SHARE = (UNIT_N * UNIT_K / PER_WORD / PIECE_WORDS + SUBGROUP - 1u) / SUBGROUP;
const uint A_LOADS = A_FRAGMENTS * A_SHARE;
const uint B_LOADS = B_FRAGMENTS * B_SHARE;

shared Sum4 strips[GROUPS_M * GROUPS_N * UNIT_M * STRIP_PITCH];
Piece a_ahead[STAGES * A_LOADS];
Piece b_ahead[STAGES * B_LOADS];
MatrixSum sums[UNITS_M * UNITS_N];

// The mask changes nothing, but shows that the sums below cannot wrap, so one address serves all.
void fetch(uint stage, uint a_step, uint b_step, uint lane) {
    uint a_at = (a_step * A_LOADS * SUBGROUP + lane) & 0x0fffffffu;
    uint b_at = (b_step * B_LOADS * SUBGROUP + lane) & 0x0fffffffu;
    UNROLLED for (uint i = 0u; i < A_LOADS; ++i) a_ahead[stage * A_LOADS + i] = a_pieces[a_at + i * SUBGROUP];
    UNROLLED for (uint i = 0u; i < B_LOADS; ++i) b_ahead[stage * B_LOADS + i] = b_pieces[b_at + i * SUBGROUP];
}

// Makes `matrix` of the pieces that were fetched for it or, if they are not as it is held, reads it.
#define TAKE(matrix, is_b, unit_lines, width, ahead, first_ahead, pieces, fragment)                 \
    if (AS_HELD && uint(matrix.length()) == share_of(unit_lines)) {                                 \
        UNROLLED for (uint e = 0u; e < share_of(unit_lines); ++e) {                                   \
            Piece piece = ahead[first_ahead + e / PER_WORD / PIECE_WORDS];                          \
            matrix[e] = word_factor(piece[piece_word(is_b, e / PER_WORD % PIECE_WORDS)], e % PER_WORD); \
        }                                                                                           \
    } else {                                                                                        \
        coopMatLoad(matrix, pieces, (fragment) * fragment_pieces(unit_lines), width / PER_WORD / PIECE_WORDS, ROW_MAJOR); \
    }

void multiply(uint stage, uint a_step, uint b_step) {
    MatrixA a[A_FRAGMENTS];
    MatrixB b[B_FRAGMENTS];
    UNROLLED for (uint i = 0u; i < A_FRAGMENTS; ++i) {
        TAKE(a[i], false, UNIT_M, UNIT_K, a_ahead, stage * A_LOADS + i * A_SHARE, a_pieces, a_step * A_FRAGMENTS + i)
    }
    UNROLLED for (uint j = 0u; j < B_FRAGMENTS; ++j) {
        TAKE(b[j], true, UNIT_N, UNIT_N, b_ahead, stage * B_LOADS + j * B_SHARE, b_pieces, b_step * B_FRAGMENTS + j)
    }
    UNROLLED for (uint unit = 0u; unit < UNITS_M * UNITS_N; ++unit) {
        uint i = unit / UNITS_N * PARTS;
        uint j = unit % UNITS_N * PARTS;
#ifdef F32
        MatrixSum high = coopMatMulAdd(a[i], b[j], MatrixSum(0.0));
        MatrixSum low = coopMatMulAdd(a[i], b[j + 1u], coopMatMulAdd(a[i + 1u], b[j], MatrixSum(0.0)));
        UNROLLED for (int e = 0; e < high.length(); ++e) sums[unit][e] += fma(low[e], 1.0 / 2048.0, high[e]);
#else
        sums[unit] = coopMatMulAdd(a[i], b[j], sums[unit]);
#endif
    }
}

void run_stage(uint stage, uint a_step, uint b_step, uint lane) {
    fetch((stage + STAGES - 1u) % STAGES, a_step + STAGES - 1u, b_step + STAGES - 1u, lane);
    subgroupBarrier();  // or the compiler gathers a whole round's loads, and runs out of registers
    multiply(stage, a_step, b_step);
}

// Undoes what packing did to the values.
Sum4 restore(Job job, uint row, uint column, Sum4 packed_sums) {
#ifdef F16
    return packed_sums;
#else
    uint at = p.a_offset + (p.a_batch == 0u ? 0u : job.batch * p.m) + min(row, p.m - 1u);
    uint a_figure = a_pieces[at / PIECE_WORDS][at % PIECE_WORDS];
    uvec4 b_figures;
    UNROLLED for (uint j = 0u; j < 4u; ++j) {
        at = p.b_offset + (p.b_batch == 0u ? 0u : job.batch * p.n) + min(column + j, p.n - 1u);
        b_figures[j] = b_pieces[at / PIECE_WORDS][at % PIECE_WORDS];
    }
#ifdef I8
    // The offsets' terms cover all of K, so only the first split adds them.
    ivec4 offsets = p.alpha * ivec4(b_figures) + p.beta * (int(a_figure) + p.alpha * int(p.k));
    return job.split == 0u ? packed_sums + offsets : packed_sums;
#else
    ivec4 exponents;
    UNROLLED for (uint j = 0u; j < 4u; ++j) exponents[j] = line_exponent(a_figure) + line_exponent(b_figures[j]);
    return scaled(packed_sums, -exponents);
#endif
#endif
}

void main() {
    Job job = find_job(GROUPS_M * PANEL_M, GROUPS_N * PANEL_N);
    if (job.batch >= p.batches) return;
    uint row = job.row + gl_SubgroupID / GROUPS_N * PANEL_M;
    uint column = job.column + gl_SubgroupID % GROUPS_N * PANEL_N;
    if (SPARE_IDLE && (row >= p.m || column >= p.n)) job.k_end = 0u;
    uint a_first = (job.batch * p.a_batch + min(row, p.m - 1u) / PANEL_M) * p.a_stride;
    uint b_first = (job.batch * p.b_batch + min(column, p.n - 1u) / PANEL_N) * p.a_stride;
    UNROLLED for (uint unit = 0u; unit < UNITS_M * UNITS_N; ++unit) sums[unit] = MatrixSum(0);

    // K is padded with zeros to whole rounds, and the buffers have room for the loads past it.
    uint lane = gl_SubgroupInvocationID;  // read once: every mention is a load of its own
    uint first = job.k_begin / UNIT_K;
    UNROLLED for (uint s = 0u; s < STAGES - 1u; ++s) fetch(s, a_first + first + s, b_first + first + s, lane);
    ROLLED for (uint at = first; at * UNIT_K < job.k_end; at += STAGES) {
        REPEAT_4(0u, s, STAGES, run_stage(s, a_first + at + s, b_first + at + s, lane);)
    }

    // Which invocation holds which sum is not known, so they leave through shared memory.
    uint strip = gl_SubgroupID * UNIT_M * STRIP_PITCH;
    ROLLED for (uint i = 0u; i < UNITS_M; ++i) {
        UNROLLED for (uint unit = 0u; unit < UNITS_M * UNITS_N; ++unit) {
            uint first_quad = strip + unit % UNITS_N * UNIT_N / 4u;
            if (unit / UNITS_N == i) coopMatStore(sums[unit], strips, first_quad, STRIP_PITCH, ROW_MAJOR);
        }
        subgroupBarrier();
        ROLLED for (uint index = gl_SubgroupInvocationID; index < UNIT_M * STRIP_PITCH; index += SUBGROUP) {
            uvec2 at = uvec2(row + i * UNIT_M + index / STRIP_PITCH, column + index % STRIP_PITCH * 4u);
            emit(job, at.x, at.y, restore(job, at.x, at.y, strips[strip + index]));
        }
        subgroupBarrier();
    }
}
