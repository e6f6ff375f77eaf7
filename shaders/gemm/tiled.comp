#version 310 es
// GEMM for GPUs: tiles of A and B go through shared memory into a register tile per invocation.
//
//          TILE_N           A workgroup computes TILE_M x TILE_N results, TILE_K of K at a time.
//   +----+----+----+----+   An invocation holds THREAD_M x THREAD_N sums, as 4x4 blocks spread
//   | x  |    | x  |    |   evenly over the tile (x), so that neighbours read neighbouring quads.
//   +----+----+----+----+   The next tile is fetched into registers while this one is multiplied.
//   |    |    |    |    |
//   +----+----+----+----+   For small outputs, SLICES groups of invocations share out each tile's K
//   | x  |    | x  |    |   and add up at the end. BUFFERS = 2 saves a barrier per tile.
//   +----+----+----+----+
#include "problem.glsl"
#include "operands.glsl"
#include "result.glsl"

LOCAL_SIZE(256);  // ACROSS * DOWN * SLICES
CONSTANT(16, uint, TILE_M, 128u);
CONSTANT(17, uint, TILE_N, 128u);
CONSTANT(18, uint, TILE_K, 16u);
CONSTANT(19, uint, THREAD_M, 8u);
CONSTANT(20, uint, THREAD_N, 8u);
CONSTANT(21, uint, SLICES, 1u);
CONSTANT(22, uint, BUFFERS, 2u);
CONSTANT(23, uint, LANES, 8u);  // invocations side by side before the next goes a row down
CONSTANT(24, uint, PIN, 1u);    // the step by which the next tile's loads must be on their way

const uint STEPS = TILE_K / SLICES;
const uint DOWN = TILE_M / THREAD_M;
const uint ACROSS = TILE_N / THREAD_N;
const uint QUADS_M = THREAD_M / 4u;
const uint QUADS_N = THREAD_N / 4u;
const uint QUADS = THREAD_M * QUADS_N;
// An operand that runs along K is loaded as 4x4 blocks, which are transposed in registers.
const uint A_RUN = A_ALONG_K ? 4u : 1u;
const uint B_RUN = B_ALONG_K ? 4u : 1u;
const uint A_LOADS = (TILE_M * TILE_K / 4u / A_RUN + THREADS - 1u) / THREADS * A_RUN;
const uint B_LOADS = (TILE_N * TILE_K / 4u / B_RUN + THREADS - 1u) / THREADS * B_RUN;
const uint LOADS = A_LOADS + B_LOADS;

// A tile lies as [k][line], with a gap after every fourth k that spreads the transposing stores
// over the memory banks.
const uint GAP = TILE_K < 32u ? 32u / TILE_K : 1u;
const uint A_QUADS = TILE_K / 4u * (TILE_M + GAP);
const uint BUFFER_QUADS = A_QUADS + TILE_K / 4u * (TILE_N + GAP);
const uint TILE_QUADS = TILE_M * TILE_N / 4u;
const uint SUM_QUADS = SLICES > 1u ? SLICES * TILE_QUADS : 0u;
shared Sum4 tiles[BUFFERS * BUFFER_QUADS > SUM_QUADS ? BUFFERS * BUFFER_QUADS : SUM_QUADS];

uint addresses[LOADS];  // A's, then B's
Quad fetched[LOADS];
#ifdef CONVOLUTION
Place pixels[A_LOADS];
#endif
Sum4 a[2u * QUADS_M];  // of this k and of the next
Sum4 b[2u * QUADS_N];
Sum4 sums[QUADS];

bool side_of(uint load) {
    return load >= A_LOADS;
}

uint tile_lines(bool side) {
    return side == B ? TILE_N : TILE_M;
}

uint tile_row(bool side, uint k) {
    return (side == B ? A_QUADS : 0u) + k * (tile_lines(side) / 4u) + k / 4u * GAP;
}

// Where a load lies in the tile, as (line, k). False if the tile has too few to go round.
bool load_position(uint load, out uvec2 at) {
    bool side = side_of(load);
    uint own = side == B ? load - A_LOADS : load;
    uint run = side == B ? B_RUN : A_RUN;
    uint count = tile_lines(side) * TILE_K / 4u / run;
    uint index = own / run * THREADS + gl_LocalInvocationID.x;
    at = quad_position(side, index, tile_lines(side), TILE_K);
    at.x = at.x * run + own % run;
    return count % THREADS == 0u || index < count;
}

// Where no operand can be read as quads along K, an invocation takes four k that lie a quarter of the
// tile apart, so that its neighbours read neighbouring words. The tile holds them as if in a row.
bool is_spread() {
#if defined(F32) && !defined(CONVOLUTION)
    bool has_quads = along_k(A) && is_aligned(A) || along_k(B) && is_aligned(B);
    return (along_k(A) || along_k(B)) && !has_quads;
#else
    return false;
#endif
}

// The k of the operands that lies at `k` of a tile.
uint source_k(uint k) {
    return is_spread() ? k % 4u * (TILE_K / 4u) + k / 4u : k;
}

uint load_address(Job job, uint load, uint first_k) {
    uvec2 at;
    load_position(load, at);
    bool side = side_of(load);
    uint line = (side == B ? job.column : job.row) + at.x, k = first_k + source_k(at.y % TILE_K);
    return is_spread() && along_k(side) ? run_address(side, job.batch, line, k, 1u, false) : quad_address(side, job.batch, line, k);
}

Quad read_load(uint load, uint address, bool is_ragged) {
    bool side = side_of(load);
#ifdef F32
    if (is_spread() && along_k(side)) {
        uint apart = TILE_K / 4u;
        uvec4 at = address + uvec4(0, 1, 2, 3) * apart;
        if (is_ragged) at = min(at, side == B ? p.b_last : p.a_last);
        return uvec4(read_word_inside(side, at.x), read_word_inside(side, at.y), read_word_inside(side, at.z), read_word_inside(side, at.w));
    }
#endif
    return read_at(side, address);
}

#ifdef CONVOLUTION
// A load of A for the tile at `k`.
Quad gather_load(uint load, uint k) {
    uvec2 at;
    load_position(THREADS % (TILE_K / 4u) == 0u ? 0u : load, at);  // shows that the loads share taps
    return gather_quad(pixels[load], taps_of(k + at.y));
}
#define FIRST_READ A_LOADS
#else
#define FIRST_READ 0u
#endif

void stash_quad(uint load, uint j, Sum4 quad, uint base, uint remaining) {
    uvec2 at;
    if (!load_position(load, at)) return;
    bool inside = remaining == TILE_K || source_k(at.y + j) < remaining;
    tiles[base + tile_row(side_of(load), at.y) + j * (tile_lines(side_of(load)) / 4u) + at.x / 4u] = inside ? quad : Sum4(0);
}

void stash_block(uint load, uint base, uint remaining) {
    Sum4 x = decode(side_of(load), fetched[load]);
    Sum4 y = decode(side_of(load), fetched[(load + 1u) % LOADS]);
    Sum4 z = decode(side_of(load), fetched[(load + 2u) % LOADS]);
    Sum4 w = decode(side_of(load), fetched[(load + 3u) % LOADS]);
    stash_quad(load, 0u, Sum4(x.x, y.x, z.x, w.x), base, remaining);
    stash_quad(load, 1u, Sum4(x.y, y.y, z.y, w.y), base, remaining);
    stash_quad(load, 2u, Sum4(x.z, y.z, z.z, w.z), base, remaining);
    stash_quad(load, 3u, Sum4(x.w, y.w, z.w, w.w), base, remaining);
}

// Stores what was fetched, with zeros from k = `remaining` on.
void stash(uint base, uint remaining) {
    UNROLLED for (uint i = 0u; i < A_LOADS; i += A_RUN) {
        if (A_ALONG_K) stash_block(i, base, remaining);
        else stash_quad(i, 0u, decode(A, fetched[i]), base, remaining);
    }
    UNROLLED for (uint i = A_LOADS; i < LOADS; i += B_RUN) {
        if (B_ALONG_K) stash_block(i, base, remaining);
        else stash_quad(i, 0u, decode(B, fetched[i]), base, remaining);
    }
}

void read_step(uint k, uint a_first, uint b_first) {
    UNROLLED for (uint i = 0u; i < QUADS_M; ++i) a[k % 2u * QUADS_M + i] = tiles[a_first + tile_row(A, k) + i * DOWN];
    UNROLLED for (uint j = 0u; j < QUADS_N; ++j) b[k % 2u * QUADS_N + j] = tiles[b_first + tile_row(B, k) + j * ACROSS];
}

void multiply_row(uint k, uint row, Sum factor) {
    UNROLLED for (uint j = 0u; j < QUADS_N; ++j) sums[row * QUADS_N + j] += factor * b[k % 2u * QUADS_N + j];
}

// The components go by name. Indexed by a loop's counter, they end up in memory when NVIDIA's
// compiler meets a long epilogue, and the product takes five times as long.
void multiply_step(uint k) {
    UNROLLED for (uint i = 0u; i < QUADS_M; ++i) {
        Sum4 factors = a[k % 2u * QUADS_M + i];
        multiply_row(k, 4u * i, factors.x);
        multiply_row(k, 4u * i + 1u, factors.y);
        multiply_row(k, 4u * i + 2u, factors.z);
        multiply_row(k, 4u * i + 3u, factors.w);
    }
}

void inner_step(uint k, uint a_first, uint b_first) {
    read_step(k + 1u, a_first, b_first);
    if (k == PIN) { pin_loads(); }
    multiply_step(k);
}

// The row and the quad, within the tile, of sums[i] of the invocation at (x, y).
uvec2 sum_position(uint i, uint x, uint y) {
    uint row = i / QUADS_N;
    return uvec2((row / 4u * DOWN + y) * 4u + row % 4u, i % QUADS_N * ACROSS + x);
}

void emit_sum(Job job, uint i, uint x, uint y, Sum4 total) {
    uvec2 at = sum_position(i, x, y);
    emit(job, job.row + at.x, job.column + at.y * 4u, total);
}

void main() {
    Job job = find_job(TILE_M, TILE_N);
    if (job.batch >= p.batches) return;
    // Shared memory serves a wide read in half the time when lanes share addresses in pairs, so of
    // every four lanes two go across and two down.
    uint id = gl_LocalInvocationID.x;
    if (THREADS % 16u == 0u) id = (id & ~14u) | (id >> 1 & 6u) | (id << 2 & 8u);
    uint slice = SLICES > 1u ? id / (DOWN * ACROSS) : 0u;
    uint y = id / LANES % DOWN;
    uint x = id / (LANES * DOWN) % (ACROSS / LANES) * LANES + id % LANES;
    uint a_first = tile_row(A, slice * STEPS) + y;
    uint b_first = tile_row(B, slice * STEPS) - A_QUADS + x;
    UNROLLED for (uint i = 0u; i < QUADS; ++i) sums[i] = Sum4(0);

    // The last tile, which may be ragged, goes first, so that the loop has no case to tell apart.
    uint last = job.k_begin + (job.k_end - job.k_begin - 1u) / TILE_K * TILE_K;
#ifdef CONVOLUTION
    UNROLLED for (uint i = 0u; i < A_LOADS; ++i) {
        uvec2 at;
        load_position(i, at);
        pixels[i] = pixel_of(job.batch, job.row + at.x);
        fetched[i] = gather_load(i, last);
    }
#endif
    UNROLLED for (uint i = FIRST_READ; i < LOADS; ++i) {
        fetched[i] = read_load(i, load_address(job, i, last), true);
        addresses[i] = load_address(job, i, job.k_begin);
    }
    stash(0u, job.k_end - last);
    sync_shared();
    read_step(0u, a_first, b_first);

    uint base = 0u;
    ROLLED for (uint k = job.k_begin; k <= last; k += TILE_K) {
        // The last round has nothing left to fetch. Quads take the first tile again, to spare a branch.
        uint ahead = k < last ? k - job.k_begin : 0u;
        if (!is_spread() || k < last) {
#ifdef CONVOLUTION
            UNROLLED for (uint i = 0u; i < A_LOADS; ++i) fetched[i] = gather_load(i, job.k_begin + ahead);
#endif
            UNROLLED for (uint i = FIRST_READ; i < LOADS; ++i) {
                fetched[i] = read_load(i, addresses[i] + address_step(side_of(i), ahead), false);
            }
        }
        REPEAT(s, STEPS - 1u, inner_step(s, base + a_first, base + b_first);)
        if (BUFFERS == 1u) { sync_shared(); }
        else base = BUFFER_QUADS - base;
        stash(base, TILE_K);
        sync_shared();
        read_step(0u, base + a_first, base + b_first);
        multiply_step(STEPS - 1u);
    }

    if (SLICES == 1u && EMIT_IS_SHORT && QUADS <= 32u) {
        REPEAT(i, QUADS, emit_sum(job, i, x, y, sums[i]);)
    } else if (SLICES == 1u) {
        EACH_SUM(sums, QUADS, emit_sum(job, i, x, y, total);)
    } else {
        sync_shared();
        UNROLLED for (uint i = 0u; i < QUADS; ++i) {
            uvec2 at = sum_position(i, x, y);
            tiles[slice * TILE_QUADS + at.x * (TILE_N / 4u) + at.y] = sums[i];
        }
        sync_shared();
        ROLLED for (uint index = id; index < unknown(TILE_QUADS); index += THREADS) {
            Sum4 total = Sum4(0);
            UNROLLED for (uint s = 0u; s < SLICES; ++s) total += tiles[s * TILE_QUADS + index];
            emit(job, job.row + index / (TILE_N / 4u), job.column + index % (TILE_N / 4u) * 4u, total);
        }
    }
}
