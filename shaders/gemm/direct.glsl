// GEMM straight from memory into registers, for work in which staging would not pay.
//
//    LANES x QUADS quads    An invocation holds ROWS x QUADS quads. A step reads 4x4 blocks of B and
//   +----+----+----+----+   four k of every row of A. SLICES groups of invocations take steps in
//   |    |    |    |    |   turn, and add up at the end.
//   +----+----+----+----+
//
// As `gemv` it has one row and many slices, and streams B at the speed of memory; `direct` is that
// with a few rows, for products too small to fill a GPU otherwise. As `cpu` it has
// many rows and one slice: A's address is then the same in all lanes, which a software driver
// turns into one scalar load. FLIP lets A and B change roles, for a matrix times a column. As
// `batched`, a workgroup is TEAMS such groups of lanes, each with a tile of its own, so that it
// takes several tiny matrices.
//
// ROW_BY_ROW, for software drivers, gives each row a branch of its own. Without one, LLVM mixes the
// products of all rows, whose sums outnumber the registers, and loads and stores a sum for each.
// Rows that share their quads, in a transposed operand, stay together.
#include "problem.glsl"
#include "operands.glsl"
#include "result.glsl"

LOCAL_SIZE(8);  // LANES * SLICES * TEAMS
CONSTANT(16, uint, ROWS, 32u);
CONSTANT(17, uint, LANES, 8u);
CONSTANT(18, uint, SLICES, 1u);  // a power of two
CONSTANT(19, uint, STEPS, 1u);   // taken at once, to keep more loads in flight
CONSTANT(20, bool, FLIP, false); // only with N = 1 and ROWS = 1
CONSTANT(21, bool, RAGGED, true);  // K is no multiple of 4 * STEPS * SLICES
CONSTANT(22, uint, QUADS, 1u);
CONSTANT(23, uint, TEAMS, 1u);   // only with SLICES = 1

#include "values.glsl"

const uint ACROSS = LANES * QUADS;
const uint SUMS = ROWS * QUADS;
#define NARROW (FLIP ? B : A)
#define WIDE (FLIP ? A : B)
shared Sum4 slice_sums[SLICES > 1u ? THREADS * SUMS : 1u];

// Left to itself, lavapipe does all the products first and keeps them in memory.
#if defined(VULKAN) && !defined(I8)
#ifdef GL_ES
#extension GL_EXT_gpu_shader5 : require
#endif
#define add_product(sum, factor, quad) sum = fma(vec4(factor), quad, sum)
#else
#define add_product(sum, factor, quad) sum += factor * quad
#endif

#ifdef CONVOLUTION
Place pixels[ROWS];  // of the narrow operand, if that is A
#endif

#ifdef ROW_BY_ROW
// The run that is `down` lines below the one at `address`, and inside the operand.
Sum4 read_run_below(bool side, Job job, uint line, uint k, uint address, uint down) {
    if (!along_k(side)) return read_run(side, job, line + down, k);
    uint stride = side == B ? p.b_stride : p.a_stride;
    Sum4 values = decode(side, read_at(side, address + down * (is_aligned(side) ? stride >> 2 : stride)));
    return RAGGED ? within(values, true, k, job.k_end) : values;
}
#endif

// Takes the sums of quad `index` of the workgroup's tile.
void emit_quad(Job job, uint index, Sum4 sums) {
    if (FLIP) {
        ROLLED for (uint j = 0u; j < min(4u, p.m); ++j) {
            emit(job, job.row + index * 4u + j, job.column, sums);  // of which only the first is in D
            sums = sums.yzwx;
        }
    } else {
        emit(job, job.row + index / ACROSS, job.column + index % ACROSS * 4u, sums);
    }
}

void main() {
    uint id = TEAMS > 1u ? gl_LocalInvocationID.x % LANES : gl_LocalInvocationID.x;
    uint number = TEAMS > 1u ? flat_group() * TEAMS + gl_LocalInvocationID.x / LANES : flat_group();
    Job job = FLIP ? find_job(number, ACROSS * 4u, 1u) : find_job(number, ROWS, ACROSS * 4u);
    if (job.batch >= p.batches) return;
    // Neighbouring invocations read neighbouring quads of the wide operand.
    uint lane = along_k(WIDE) ? id / SLICES : id % LANES;
    uint slice = SLICES == 1u ? 0u : along_k(WIDE) ? id % SLICES : id / LANES;
    uint narrow_line = FLIP ? 0u : job.row;
    uint wide_line = (FLIP ? job.row : job.column) + lane * 4u;

    Sum4 sums[SUMS];
    UNROLLED for (uint i = 0u; i < SUMS; ++i) sums[i] = Sum4(0);
#ifdef CONVOLUTION
    UNROLLED for (uint row = 0u; row < ROWS; ++row) pixels[row] = pixel_of(job.batch, narrow_line + row);
#endif
    ROLLED for (uint k = job.k_begin + slice * 4u; k < job.k_end; k += 4u * STEPS * SLICES) {
        Sum4 blocks[STEPS * QUADS * 4u];
        UNROLLED for (uint i = 0u; i < STEPS * QUADS; ++i) {
            Sum4 block[4];
            read_block(WIDE, job, wide_line + i % QUADS * LANES * 4u, k + i / QUADS * 4u * SLICES, block);
            UNROLLED for (uint j = 0u; j < 4u; ++j) blocks[i * 4u + j] = block[j];
        }
#if defined(CONVOLUTION)
        Taps taps[STEPS];
        UNROLLED for (uint s = 0u; s < STEPS; ++s) taps[s] = taps_of(k + s * 4u * SLICES);
        UNROLLED for (uint row = 0u; row < ROWS; ++row) {
#ifdef ROW_BY_ROW
            if (narrow_line + row >= line_count(NARROW)) continue;
#endif
            UNROLLED for (uint s = 0u; s < STEPS; ++s) {
                uint at = k + s * 4u * SLICES;
                Sum4 run = FLIP ? read_run(B, job, 0u, at) : gather_values(job, pixels[row], taps[s], at);
#elif defined(ROW_BY_ROW)
        uint firsts[STEPS];
        UNROLLED for (uint s = 0u; s < STEPS; ++s) firsts[s] = quad_address(NARROW, job.batch, narrow_line, k + s * 4u * SLICES);
        UNROLLED for (uint row = 0u; row < ROWS; ++row) {
            if (along_k(NARROW) && narrow_line + row >= line_count(NARROW)) continue;
            UNROLLED for (uint s = 0u; s < STEPS; ++s) {
                Sum4 run = read_run_below(NARROW, job, narrow_line, k + s * 4u * SLICES, firsts[s], row);
#else
        UNROLLED for (uint row = 0u; row < ROWS; ++row) {
            UNROLLED for (uint s = 0u; s < STEPS; ++s) {
                Sum4 run = read_run(NARROW, job, narrow_line + row, k + s * 4u * SLICES);
#endif
                UNROLLED for (uint q = 0u; q < QUADS; ++q) {
                    uint first = (s * QUADS + q) * 4u;
                    UNROLLED for (uint j = 0u; j < 4u; ++j) add_product(sums[row * QUADS + q], run[j], blocks[first + j]);
                }
            }
        }
    }

    if (SLICES == 1u && EMIT_IS_SHORT && !FLIP) {
        UNROLLED for (uint i = 0u; i < SUMS; ++i) emit_quad(job, i * LANES + lane, sums[i]);
    } else if (SLICES == 1u) {
        EACH_SUM(sums, SUMS, emit_quad(job, i * LANES + lane, total);)
    } else {
        UNROLLED for (uint i = 0u; i < SUMS; ++i) slice_sums[(slice * SUMS + i) * LANES + lane] = sums[i];
        UNROLLED for (uint left = THREADS * SUMS / 2u; left >= SUMS * LANES; left /= 2u) {
            sync_shared();
            for (uint i = id; i < left; i += THREADS) slice_sums[i] += slice_sums[i + left];
        }
        for (uint i = id; i < SUMS * LANES; i += THREADS) emit_quad(job, i, slice_sums[i]);
    }
}
