#version 450
// F16 GEMM on NVIDIA's workgroup-scope matrices, where the driver does the staging itself.
//
// A workgroup holds one TILE_M x TILE_N matrix of F32 sums and takes TILE_K of K at a time, STEPS
// times per round. Whole tiles are read without bounds checks.
#include "problem.glsl"
#include "matrix.glsl"
#extension GL_NV_cooperative_matrix2 : require
#include "result.glsl"

LOCAL_SIZE(256);
CONSTANT(2, bool, A_ALONG_K, true);
CONSTANT(3, bool, B_ALONG_K, false);
CONSTANT(17, uint, TILE_M, 128u);
CONSTANT(18, uint, TILE_N, 256u);
CONSTANT(19, uint, TILE_K, 32u);
CONSTANT(20, uint, STEPS, 8u);
CONSTANT(21, bool, OCTETS, true);  // all offsets and strides are multiples of 8
layout(std430, binding = 0) buffer SumResult { float d_sums[]; };
layout(std430, binding = 0) buffer HalfResult { float16_t d_halves[]; };
layout(std430, binding = 1) readonly buffer OperandA { float16_t a_halves[]; };
layout(std430, binding = 2) readonly buffer OperandB { float16_t b_halves[]; };

#define Tile(type, rows, columns, use) coopmat<type, gl_ScopeWorkgroup, rows, columns, use>
#define TileSum(type) Tile(type, TILE_M, TILE_N, gl_MatrixUseAccumulator)
#define CHECKED gl_CooperativeMatrixClampModeConstantNV
#define UNCHECKED gl_CooperativeMatrixClampModeUndefinedNV

// An operand must start at a multiple of 16 bytes; any rest becomes columns that are skipped. Where
// OCTETS holds, HINT changes nothing but tells the compiler that it may move 16 bytes at a time.
#define HINT(value) (OCTETS ? (value) & ~7u : (value))
#define REST(first) (OCTETS ? 0u : (first) & 7u)
#define WINDOW(mode, first, stride, rows, columns, row, height, column, width)                      \
    (first) & ~7u, sliceTensorLayoutNV(                                                             \
        setTensorLayoutStrideNV(                                                                    \
            setTensorLayoutDimensionNV(createTensorLayoutNV(2, mode), rows, columns + REST(first)), \
            HINT(stride), 1u),                                                                      \
        (row) & ~7u, height, ((column) & ~7u) + REST(first), width)
#define LOAD(mode, matrix, data, first, stride, transposed, rows, columns, row, height, column, width) \
    if (transposed) {                                                                               \
        coopMatLoadTensorNV(matrix, data,                                                           \
            WINDOW(mode, first, stride, columns, rows, column, width, row, height),                 \
            createTensorViewNV(2, false, 1, 0));                                                    \
    } else {                                                                                        \
        coopMatLoadTensorNV(matrix, data,                                                           \
            WINDOW(mode, first, stride, rows, columns, row, height, column, width));                \
    }
#define MULTIPLY(mode, at) {                                                                        \
    Tile(float16_t, TILE_M, TILE_K, gl_MatrixUseA) a;                                               \
    Tile(float16_t, TILE_K, TILE_N, gl_MatrixUseB) b;                                               \
    LOAD(mode, a, a_halves, a_first, p.a_stride, !A_ALONG_K, p.m, p.k, job.row, TILE_M, at, TILE_K)  \
    LOAD(mode, b, b_halves, b_first, p.b_stride, B_ALONG_K, p.k, p.n, at, TILE_K, job.column, TILE_N) \
    sums = coopMatMulAdd(a, b, sums);                                                               \
}

Job job;

float finish_element(const in uint row, const in uint column, const in float sum) {
    return finish(sum, job.batch, min(job.row + row, p.m - 1u), min(job.column + column, p.n - 1u));
}

void main() {
    job = find_job(TILE_M, TILE_N);
    if (job.batch >= p.batches) return;
    uint a_first = p.a_offset + job.batch * p.a_batch;
    uint b_first = p.b_offset + job.batch * p.b_batch;
    TileSum(float) sums = TileSum(float)(0.0);

    uint k = job.k_begin;
    if (job.row + TILE_M <= p.m && job.column + TILE_N <= p.n) {
        ROLLED for (; k + STEPS * TILE_K <= job.k_end; k += STEPS * TILE_K) {
            UNROLLED for (uint s = 0u; s < STEPS; ++s) MULTIPLY(UNCHECKED, k + s * TILE_K)
        }
    }
    ROLLED for (; k < job.k_end; k += TILE_K) MULTIPLY(CHECKED, k)

    uint d_first = p.d_offset + job.batch * p.d_batch + job.split * p.d_split;
    if (PARTIAL) {
        coopMatStoreTensorNV(sums, d_sums,
            WINDOW(CHECKED, d_first, p.d_row, p.m, p.n, job.row, TILE_M, job.column, TILE_N));
    } else {
        coopMatPerElementNV(sums, sums, finish_element);
        coopMatStoreTensorNV(TileSum(float16_t)(sums), d_halves,
            WINDOW(CHECKED, d_first, p.d_row, p.m, p.n, job.row, TILE_M, job.column, TILE_N));
    }
}
