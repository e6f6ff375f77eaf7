#version 450
// F16 or BF16 GEMM on any matrix units: tiles of A and B go through shared memory.
//
//          TILE_N           A workgroup computes TILE_M x TILE_N results, TILE_K of K at a time.
//   +---------+---------+   Its subgroups form a grid of GROUPS_M x GROUPS_N, and each holds
//   | 0       | 1       |   UNITS_M x UNITS_N cooperative matrices of F32 sums. While one step is
//   +---------+---------+   multiplied, the next is read from shared memory and the next tile is
//   | 2       | 3       |   fetched into registers. BUFFERS = 2 saves a barrier per tile.
//   +---------+---------+
//                           SLICES such grids share out each tile's K and add up at the end.
//
// The host also defines UNITS_M, UNITS_N, LATER_STEPS (a slice's steps of UNIT_K in a tile, less
// one), and A_LOADS and B_LOADS, the octets of a tile that an invocation fetches.
//
// On NVIDIA a tile should be at least 64 k deep: the cache serves half a line no faster than a whole.
#include "problem.glsl"
#include "matrix.glsl"
#include "operands.glsl"
#include "result.glsl"
#include "octets.glsl"

LOCAL_SIZE(128);  // GROUPS_M * GROUPS_N * SLICES * SUBGROUP
CONSTANT(17, uint, TILE_M, 64u);
CONSTANT(18, uint, TILE_N, 64u);
CONSTANT(19, uint, TILE_K, 32u);
CONSTANT(20, uint, GROUPS_M, 2u);
CONSTANT(21, uint, GROUPS_N, 2u);
CONSTANT(22, uint, SLICES, 1u);
CONSTANT(23, uint, BUFFERS, 1u);

const uint PANEL_N = UNITS_N * UNIT_N;
const uint STEPS = LATER_STEPS + 1;
const uint LOADS = A_LOADS + B_LOADS;

// A tile keeps its direction in memory, as runs of octets. Run i of every matrix lies in row i, and
// a row holds an odd number of octets, so that the runs of one matrix fall into different banks.
const uint A_ROWS = A_ALONG_K ? UNIT_M : UNIT_K;
const uint B_ROWS = B_ALONG_K ? UNIT_N : UNIT_K;
const uint A_PITCH = TILE_M * TILE_K / 8u / A_ROWS | 1u;
const uint B_PITCH = TILE_N * TILE_K / 8u / B_ROWS | 1u;
const uint BUFFER_SIZE = A_ROWS * A_PITCH + B_ROWS * B_PITCH;
const uint TILE_MEMORY = BUFFERS * BUFFER_SIZE;
#include "strips.glsl"

uint addresses[LOADS];  // A's, then B's
uvec4 fetched[LOADS];
#ifdef CONVOLUTION
Place pixels[LOADS];  // of A's loads, whose `addresses` are then their first k
#endif
MatrixA a[UNITS_M], a_next[UNITS_M];
MatrixB b[UNITS_N], b_next[UNITS_N];
MatrixSum sums[UNITS_M * UNITS_N];

#define EACH_LOAD(body) TIMES(A_LOADS, load, body) TIMES(B_LOADS, i, const uint load = A_LOADS + i; body)

bool side_of(uint load) {
    return load >= A_LOADS;
}

uint run_octets(bool side) {
    return (along_k(side) ? TILE_K : side == B ? TILE_N : TILE_M) / 8u;
}

// Where (line, k) of a tile lies in a buffer.
uint tile_index(bool side, uvec2 at) {
    uvec2 outer_inner = along_k(side) ? at : at.yx;
    uint rows = side == B ? B_ROWS : A_ROWS;
    return (side == B ? A_ROWS * A_PITCH : 0u) + outer_inner.x % rows * (side == B ? B_PITCH : A_PITCH)
        + outer_inner.x / rows * run_octets(side) + outer_inner.y / 8u;
}

// Where a load lies in the tile, as (line, k). False if the tile has too few to go round.
bool load_position(uint load, out uvec2 at) {
    bool side = side_of(load);
    uint count = (side == B ? TILE_N : TILE_M) * TILE_K / 8u;
    uint index = (side == B ? load - A_LOADS : load) * THREADS + gl_LocalInvocationID.x % THREADS;
    uint octets = run_octets(side), run = index % count / octets;
    // Eight neighbours that store several short runs take them from rows that share no bank.
    if (octets == 2u || octets == 4u) run = (run & ~7u) | run % (8u / octets) * octets | run % 8u / (8u / octets);
    at = uvec2(run, index % octets * 8u);
    if (!along_k(side)) at = at.yx;
    return count % THREADS == 0u || index < count;
}

void fetch_octet(uint load, uint k) {
#ifdef CONVOLUTION
    if (side_of(load) == A) {  // most often all the loads have one k, and so one tap
        fetched[load] = gather_octet(pixels[load], addresses[THREADS % run_octets(A) == 0u ? 0u : load] + k);
        return;
    }
#endif
    fetched[load] = read_octet(side_of(load), addresses[load] + octet_step(side_of(load), k));
}

void stash_octet(uint load, uvec4 octet, uint base) {
    uvec2 at;
    if (load_position(load, at)) memory[base + tile_index(side_of(load), at)] = octet;
}

// Where a load lies in its operand, as (line, k), for the tile at `k`.
uvec2 operand_position(Job job, uint load, uint k) {
    uvec2 at;
    load_position(load, at);
    return at + uvec2(side_of(load) == B ? job.column : job.row, k);
}

void locate(Job job, uint load) {
    uvec2 at = operand_position(job, load, job.k_begin);
    addresses[load] = octet_address(side_of(load), job.batch, at.x, at.y);
#ifdef CONVOLUTION
    pixels[load] = pixel_of(job.batch, at.x);
    if (side_of(load) == A) addresses[load] = at.y;
#endif
}

// A load of the tile at `k`, with zeros from the end of K on.
void fetch_ragged(Job job, uint load, uint k) {
    bool side = side_of(load);
    uvec2 at = operand_position(job, load, k);
#ifdef CONVOLUTION
    uvec4 octet = side == A ? gather_octet(pixels[load], at.y) : read_octet(B, octet_address(B, job.batch, at.x, at.y));
#else
    uvec4 octet = read_octet(side, octet_address(side, job.batch, at.x, at.y));
#endif
    int left = int(job.k_end - at.y);
    fetched[load] = along_k(side) ? leading_halves(octet, left) : left > 0 ? octet : uvec4(0);
}

#define READ_MATRIX(matrix, side, first, pitch, line, step, row_major)                         \
    uint at = first + tile_index(side, uvec2(line, step * UNIT_K)) - tile_index(side, uvec2(0)); \
    if (row_major) coopMatLoad(matrix, memory, at, pitch, ROW_MAJOR);                          \
    else coopMatLoad(matrix, memory, at, pitch, COLUMN_MAJOR);

void read_step(uint step, uvec2 firsts) {
    TIMES(UNITS_M, i, READ_MATRIX(a_next[i], A, firsts.x, A_PITCH, i * UNIT_M, step, A_ALONG_K))
    TIMES(UNITS_N, j, READ_MATRIX(b_next[j], B, firsts.y, B_PITCH, j * UNIT_N, step, !B_ALONG_K))
}

void advance() {
    TIMES(UNITS_M, i, a[i] = a_next[i];)
    TIMES(UNITS_N, j, b[j] = b_next[j];)
}

void multiply_row(uint i) {
    TIMES(UNITS_N, j, sums[i * UNITS_N + j] = coopMatMulAdd(a[i], b[j], sums[i * UNITS_N + j]);)
}

void multiply() {
    TIMES(UNITS_M, i, multiply_row(i);)
}

// Multiplies all steps of a tile but the last, which it leaves in `a` and `b`.
void multiply_tile(uvec2 firsts) {
    TIMES(LATER_STEPS, step, advance(); read_step(step + 1u, firsts); multiply();)
    advance();
}

void clear_row(uint i) {
    TIMES(UNITS_N, j, sums[i * UNITS_N + j] = NO_SUMS;)
}

void store_strip(uint strip, uint first) {
    TIMES(UNITS_N, j, coopMatStore(sums[strip * UNITS_N + j], memory, first + j * UNIT_N / 4u, STRIP_PITCH, ROW_MAJOR);)
}

void main() {
    Job job = find_job(TILE_M, TILE_N);
    if (job.batch >= p.batches) return;
    uint place = gl_SubgroupID / SLICES, slice_k = gl_SubgroupID % SLICES * STEPS * UNIT_K;
    uvec2 corner = uvec2(place / GROUPS_N * UNITS_M * UNIT_M, place % GROUPS_N * PANEL_N);
    uvec2 firsts = uvec2(tile_index(A, uvec2(corner.x, slice_k)), tile_index(B, uvec2(corner.y, slice_k)));

    // The last tile goes first, so that the loop has no case to tell apart.
    uint whole = (job.k_end - job.k_begin - 1u) / TILE_K * TILE_K;
    EACH_LOAD(locate(job, load);)
    if (job.k_begin + whole + TILE_K == job.k_end) {
        EACH_LOAD(fetch_octet(load, whole);)
    } else {
        EACH_LOAD(fetch_ragged(job, load, job.k_begin + whole);)
    }
    uvec4 last_tile[LOADS] = fetched;
    EACH_LOAD(fetch_octet(load, 0u);)
    EACH_LOAD(stash_octet(load, last_tile[load], 0u);)
    barrier();
    read_step(0u, firsts);
    TIMES(UNITS_M, i, clear_row(i);)

    uint base = 0u;
    ROLLED for (uint k = 0u; k < whole; k += TILE_K) {
        multiply_tile(base + firsts);
        if (BUFFERS == 1u) barrier();
        else base = BUFFER_SIZE - base;
        EACH_LOAD(stash_octet(load, fetched[load], base);)
        barrier();
        read_step(0u, base + firsts);
        // Only now: if they may start before the stores, the loads take a second set of registers.
        EACH_LOAD(fetch_octet(load, min(k + TILE_K, whole - TILE_K));)
        multiply();
    }
    multiply_tile(base + firsts);
    multiply();
    barrier();
    emit_panel(job, uvec2(job.row, job.column) + corner);
}
