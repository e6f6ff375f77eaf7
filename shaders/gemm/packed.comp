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
//
// The host defines UNITS_M, UNITS_N and STAGES, and for A and for B: _FRAGMENTS, the units times
// PARTS; _LOADS, the pieces of those that an invocation reads; and _ELEMENTS, its share of one.
#include "problem.glsl"
#include "matrix.glsl"
#include "result.glsl"
#include "fragments.glsl"

LOCAL_SIZE(128);  // GROUPS_M * GROUPS_N * SUBGROUP
CONSTANT(20, uint, GROUPS_M, 2u);
CONSTANT(21, uint, GROUPS_N, 2u);
// Subgroups outside D skip the loop. Lavapipe needs all to pass the same subgroup barriers.
CONSTANT(23, bool, SPARE_IDLE, false);
layout(std430, binding = 1) readonly buffer PackedA { Piece a_pieces[]; };
layout(std430, binding = 2) readonly buffer PackedB { Piece b_pieces[]; };

const uint PANEL_M = UNITS_M * UNIT_M;
const uint PANEL_N = UNITS_N * UNIT_N;
const uint A_SHARE = A_LOADS / A_FRAGMENTS;  // pieces
const uint B_SHARE = B_LOADS / B_FRAGMENTS;
const uint SLICES = 1u;
const uint TILE_MEMORY = 1u;
Sum4 restore(Job job, uint row, uint column, Sum4 packed_sums);
#ifndef HALVES
#define RESTORE restore
#endif
#include "strips.glsl"

Piece a_ahead[STAGES * A_LOADS];
Piece b_ahead[STAGES * B_LOADS];
MatrixSum sums[UNITS_M * UNITS_N];

// The mask changes nothing, but shows that the sums below cannot wrap, so one address serves all.
void fetch(uint stage, uint a_step, uint b_step, uint lane) {
    uint a_at = (a_step * A_LOADS * SUBGROUP + lane) & 0x0fffffffu;
    uint b_at = (b_step * B_LOADS * SUBGROUP + lane) & 0x0fffffffu;
    TIMES(A_LOADS, i, a_ahead[stage * A_LOADS + i] = a_pieces[a_at + i * SUBGROUP];)
    TIMES(B_LOADS, i, b_ahead[stage * B_LOADS + i] = b_pieces[b_at + i * SUBGROUP];)
}

// Makes `matrix` of the pieces that were fetched for it or, if they are not as it is held, reads it.
#define TAKE(matrix, is_b, unit_lines, elements, width, ahead, first_ahead, pieces, fragment)                 \
    if (AS_HELD && uint(matrix.length()) == share_of(unit_lines)) {                                 \
        TIMES(elements, e,                                                                          \
            Piece piece = ahead[first_ahead + e / PER_WORD / PIECE_WORDS];                          \
            matrix[e] = word_factor(piece[piece_word(is_b, e / PER_WORD % PIECE_WORDS)], e % PER_WORD); \
        )                                                                                           \
    } else {                                                                                        \
        coopMatLoad(matrix, pieces, (fragment) * fragment_pieces(unit_lines), width / PER_WORD / PIECE_WORDS, ROW_MAJOR); \
    }

MatrixA a[A_FRAGMENTS];
MatrixB b[B_FRAGMENTS];

void take_a(uint i, uint stage, uint step) {
    TAKE(a[i], false, UNIT_M, A_ELEMENTS, UNIT_K, a_ahead, stage * A_LOADS + i * A_SHARE, a_pieces, step * A_FRAGMENTS + i)
}

void take_b(uint j, uint stage, uint step) {
    TAKE(b[j], true, UNIT_N, B_ELEMENTS, UNIT_N, b_ahead, stage * B_LOADS + j * B_SHARE, b_pieces, step * B_FRAGMENTS + j)
}

void multiply_unit(uint unit) {
    uint i = unit / UNITS_N * PARTS;
    uint j = unit % UNITS_N * PARTS;
#ifdef F32
    MatrixSum high = coopMatMulAdd(a[i], b[j], NO_SUMS);
    MatrixSum low = coopMatMulAdd(a[i], b[j + 1u], coopMatMulAdd(a[i + 1u], b[j], NO_SUMS));
    sums[unit] += low * (1.0 / 2048.0) + high;
#else
    sums[unit] = coopMatMulAdd(a[i], b[j], sums[unit]);
#endif
}

void multiply_row(uint row) {
    TIMES(UNITS_N, column, multiply_unit(row * UNITS_N + column);)
}

void multiply(uint stage, uint a_step, uint b_step) {
    TIMES(A_FRAGMENTS, i, take_a(i, stage, a_step);)
    TIMES(B_FRAGMENTS, j, take_b(j, stage, b_step);)
    TIMES(UNITS_M, row, multiply_row(row);)
}

void run_stage(uint stage, uint a_step, uint b_step, uint lane) {
    fetch((stage + STAGES - 1u) % STAGES, a_step + STAGES - 1u, b_step + STAGES - 1u, lane);
    subgroupBarrier();  // or the compiler gathers a whole round's loads, and runs out of registers
    multiply(stage, a_step, b_step);
}

// Undoes what packing did to the values.
Sum4 restore(Job job, uint row, uint column, Sum4 packed_sums) {
    uint at = p.a_offset + (p.a_batch == 0u ? 0u : job.batch * p.m) + min(row, p.m - 1u);
    uint a_figure = a_pieces[at / PIECE_WORDS][at % PIECE_WORDS];
    uvec4 b_figures;
    TIMES(4, j,
        at = p.b_offset + (p.b_batch == 0u ? 0u : job.batch * p.n) + min(column + j, p.n - 1u);
        b_figures[j] = b_pieces[at / PIECE_WORDS][at % PIECE_WORDS];
    )
#ifdef I8
    // The offsets' terms cover all of K, so only the first split adds them.
    ivec4 offsets = p.alpha * ivec4(b_figures) + p.beta * (int(a_figure) + p.alpha * int(p.k));
    return job.split == 0u ? packed_sums + offsets : packed_sums;
#else
    ivec4 exponents;
    TIMES(4, j, exponents[j] = line_exponent(a_figure) + line_exponent(b_figures[j]);)
    return scaled(packed_sums, -exponents);
#endif
}

void clear_row(uint i) {
    TIMES(UNITS_N, j, sums[i * UNITS_N + j] = NO_SUMS;)
}

void store_strip(uint strip, uint first) {
    TIMES(UNITS_N, j, coopMatStore(sums[strip * UNITS_N + j], memory, first + j * UNIT_N / 4u, STRIP_PITCH, ROW_MAJOR);)
}

void main() {
    Job job = find_job(GROUPS_M * PANEL_M, GROUPS_N * PANEL_N);
    if (job.batch >= p.batches) return;
    uint row = job.row + gl_SubgroupID / GROUPS_N * PANEL_M;
    uint column = job.column + gl_SubgroupID % GROUPS_N * PANEL_N;
    if (SPARE_IDLE && (row >= p.m || column >= p.n)) job.k_end = 0u;
    uint a_first = (job.batch * p.a_batch + min(row, p.m - 1u) / PANEL_M) * p.a_stride;
    uint b_first = (job.batch * p.b_batch + min(column, p.n - 1u) / PANEL_N) * p.a_stride;
    TIMES(UNITS_M, i, clear_row(i);)

    // K is padded with zeros to whole rounds, and the buffers have room for the loads past it.
    uint lane = gl_SubgroupInvocationID;  // read once: every mention is a load of its own
    uint first = job.k_begin / UNIT_K;
    TIMES(STAGES, s, if (s + 1u < STAGES) fetch(s, a_first + first + s, b_first + first + s, lane);)
    ROLLED for (uint at = first; at * UNIT_K < job.k_end; at += STAGES) {
        TIMES(STAGES, s, run_stage(s, a_first + at + s, b_first + at + s, lane);)
    }
    emit_panel(job, uvec2(row, column));
}
