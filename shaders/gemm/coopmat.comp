#version 450
// F16 GEMM on matrix units in one dispatch: tiles of A and B go through shared memory.
//
//          TILE_N           A workgroup computes TILE_M x TILE_N results, TILE_K of K at a time.
//   +---------+---------+   Its subgroups form a grid of GROUPS_M x GROUPS_N, and each holds
//   | 0       | 1       |   UNITS_M x UNITS_N cooperative matrices of F32 sums. The next tile is
//   +---------+---------+   fetched into registers while this one is multiplied.
//   | 2       | 3       |
//   +---------+---------+   SLICES such grids share out each tile's K and add up at the end.
#include "problem.glsl"
#include "matrix.glsl"
#include "operands.glsl"
#include "result.glsl"

LOCAL_SIZE(128);  // GROUPS_M * GROUPS_N * SLICES * SUBGROUP
CONSTANT(17, uint, TILE_M, 64u);
CONSTANT(18, uint, TILE_N, 64u);
CONSTANT(19, uint, TILE_K, 32u);
CONSTANT(20, uint, GROUPS_M, 2u);
CONSTANT(21, uint, GROUPS_N, 2u);
CONSTANT(22, uint, SLICES, 1u);

const uint UNITS_M = TILE_M / GROUPS_M / UNIT_M;
const uint UNITS_N = TILE_N / GROUPS_N / UNIT_N;
const uint GRID = GROUPS_M * GROUPS_N;
const uint UNIT_QUADS = UNIT_M * UNIT_N / 4u;
const uint A_LOADS = TILE_M * TILE_K / 4u / THREADS;
const uint B_LOADS = TILE_N * TILE_K / 4u / THREADS;

// A tile keeps its direction in memory. Rows are padded by 16 bytes against bank conflicts.
const uint A_PITCH = (A_ALONG_K ? TILE_K : TILE_M) / 4u + 2u;
const uint B_PITCH = (B_ALONG_K ? TILE_K : TILE_N) / 4u + 2u;
shared Factor4 a_tile[(A_ALONG_K ? TILE_M : TILE_K) * A_PITCH];
shared Factor4 b_tile[(B_ALONG_K ? TILE_N : TILE_K) * B_PITCH];
shared vec4 staged[GRID * SLICES * UNIT_QUADS];

Quad a_next[A_LOADS];
Quad b_next[B_LOADS];

uvec2 load_position(bool side, uint load) {
    return quad_position(side, load * THREADS + gl_LocalInvocationID.x, side == B ? TILE_N : TILE_M, TILE_K);
}

uint tile_index(bool side, uvec2 at) {
    uvec2 outer_inner = along_k(side) ? at : at.yx;
    return outer_inner.x * (side == B ? B_PITCH : A_PITCH) + outer_inner.y / 4u;
}

void fetch(Job job, uint k) {
    UNROLLED for (uint i = 0u; i < A_LOADS; ++i) {
        uvec2 at = load_position(A, i);
        a_next[i] = read_quad(A, job.batch, job.row + at.x, k + at.y);
    }
    UNROLLED for (uint i = 0u; i < B_LOADS; ++i) {
        uvec2 at = load_position(B, i);
        b_next[i] = read_quad(B, job.batch, job.column + at.x, k + at.y);
    }
}

void stash_quad(bool side, uint load, Quad quad, bool partial, uint remaining) {
    uvec2 at = load_position(side, load);
    Factor4 values = partial ? Factor4(within(decode(side, quad), along_k(side), at.y, remaining))
                             : Factor4(unpackFloat2x16(quad.x), unpackFloat2x16(quad.y));
    if (side == B) b_tile[tile_index(B, at)] = values;
    else a_tile[tile_index(A, at)] = values;
}

void stash(bool partial, uint remaining) {
    UNROLLED for (uint i = 0u; i < A_LOADS; ++i) stash_quad(A, i, a_next[i], partial, remaining);
    UNROLLED for (uint i = 0u; i < B_LOADS; ++i) stash_quad(B, i, b_next[i], partial, remaining);
}

// The corner, within the tile, of matrix (i, j) of the subgroup at `place` in the grid.
uvec2 corner(uint place, uint i, uint j) {
    return uvec2((place / GROUPS_N * UNITS_M + i) * UNIT_M, (place % GROUPS_N * UNITS_N + j) * UNIT_N);
}

void main() {
    Job job = find_job(TILE_M, TILE_N);
    if (job.batch >= p.batches) return;
    uint place = gl_SubgroupID % GRID;
    uint slice = gl_SubgroupID / GRID;
    MatrixSum sums[UNITS_M * UNITS_N];
    UNROLLED for (uint i = 0u; i < UNITS_M * UNITS_N; ++i) sums[i] = MatrixSum(0.0);

    fetch(job, job.k_begin);
    ROLLED for (uint k = job.k_begin; k < job.k_end; k += TILE_K) {
        if (k + TILE_K <= job.k_end) stash(false, 0u);
        else stash(true, job.k_end - k);
        barrier();
        fetch(job, k + TILE_K);
        UNROLLED for (uint s = 0u; s < TILE_K / SLICES / UNIT_K; ++s) {
            uint tile_k = (s * SLICES + slice) * UNIT_K;
            MatrixB b[UNITS_N];
            UNROLLED for (uint j = 0u; j < UNITS_N; ++j) {
                uint first = tile_index(B, uvec2(corner(place, 0u, j).y, tile_k));
                if (B_ALONG_K) coopMatLoad(b[j], b_tile, first, B_PITCH, COLUMN_MAJOR);
                else coopMatLoad(b[j], b_tile, first, B_PITCH, ROW_MAJOR);
            }
            UNROLLED for (uint i = 0u; i < UNITS_M; ++i) {
                MatrixA a;
                uint first = tile_index(A, uvec2(corner(place, i, 0u).x, tile_k));
                if (A_ALONG_K) coopMatLoad(a, a_tile, first, A_PITCH, ROW_MAJOR);
                else coopMatLoad(a, a_tile, first, A_PITCH, COLUMN_MAJOR);
                UNROLLED for (uint j = 0u; j < UNITS_N; ++j) {
                    sums[i * UNITS_N + j] = coopMatMulAdd(a, b[j], sums[i * UNITS_N + j]);
                }
            }
        }
        barrier();
    }

    // Which invocation holds which sum is not known, so they leave through shared memory.
    ROLLED for (uint unit = 0u; unit < UNITS_M * UNITS_N; ++unit) {
        if (unit > 0u) barrier();
        UNROLLED for (uint i = 0u; i < UNITS_M * UNITS_N; ++i) {
            if (i == unit) coopMatStore(sums[i], staged, gl_SubgroupID * UNIT_QUADS, UNIT_N / 4u, ROW_MAJOR);
        }
        barrier();
        ROLLED for (uint index = gl_LocalInvocationID.x; index < GRID * UNIT_QUADS; index += THREADS) {
            vec4 total = vec4(0.0);
            UNROLLED for (uint s = 0u; s < SLICES; ++s) total += staged[s * GRID * UNIT_QUADS + index];
            uvec2 at = corner(index / UNIT_QUADS, unit / UNITS_N, unit % UNITS_N);
            uint quad = index % UNIT_QUADS;
            emit(job, job.row + at.x + quad / (UNIT_N / 4u), job.column + at.y + quad % (UNIT_N / 4u) * 4u, total);
        }
    }
}
