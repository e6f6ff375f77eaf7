#version 450
// 8-bit GEMM on packed dot products, for GPUs that have those but no 8-bit matrix units.
//
//          TILE_N           As in tiled.comp, a workgroup computes TILE_M x TILE_N results, TILE_K of
//   +----+----+----+----+   K at a time, and an invocation THREAD_M x THREAD_N of them, as 4x4 blocks
//   | x  |    | x  |    |   (x). But the bytes stay packed: a word holds four k of one line, so one
//   +----+----+----+----+   instruction and one word of shared memory do the work of four.
//   |    |    |    |    |
//   +----+----+----+----+   Unsigned bytes are made signed by taking 128 away. That and the offsets
//   | x  |    | x  |    |   are made up for at the end, from the sum of each line.
//   +----+----+----+----+
#extension GL_EXT_spirv_intrinsics : require
#include "problem.glsl"
#include "operands.glsl"
#include "result.glsl"

// OpSDot on four packed bytes. GL_EXT_integer_dot_product would need a newer glslang.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(int a, int b, spirv_literal int packing);

LOCAL_SIZE(128);  // ACROSS * DOWN
CONSTANT(16, uint, TILE_M, 64u);
CONSTANT(17, uint, TILE_N, 64u);
CONSTANT(18, uint, TILE_K, 64u);
CONSTANT(19, uint, THREAD_M, 8u);
CONSTANT(20, uint, THREAD_N, 4u);

const uint WORDS = TILE_K / 4u;
const uint DOWN = TILE_M / THREAD_M;
const uint ACROSS = TILE_N / THREAD_N;
const uint QUADS_N = THREAD_N / 4u;
const uint QUADS = THREAD_M * QUADS_N;
// A block is four k of four lines. An invocation loads whole blocks, A's and then B's.
const uint A_BLOCKS = TILE_M / 4u * WORDS / THREADS;
const uint BLOCKS = A_BLOCKS + TILE_N / 4u * WORDS / THREADS;
// The tile lies as [word][block of A, block of B], with a gap against bank conflicts.
const uint LINE_QUADS = (TILE_M + TILE_N) / 4u;
const uint PITCH = LINE_QUADS + 1u;

shared ivec4 tile[WORDS * PITCH];
shared ivec4 line_sums[LINE_QUADS];
uvec4 fetched[BLOCKS];
ivec4 sums[QUADS];

ivec4 dots(int word, ivec4 block) {
    return ivec4(signed_dot(word, block.x, 0), signed_dot(word, block.y, 0),
                 signed_dot(word, block.z, 0), signed_dot(word, block.w, 0));
}

bool is_signed(bool side) {
    return side == B ? B_SIGNED : A_SIGNED;
}

// Where a block lies in the tile, as (line, k). Neighbours are neighbours in memory.
uvec2 block_position(uint block) {
    bool side = block >= A_BLOCKS;
    uint index = (side == B ? block - A_BLOCKS : block) * THREADS + gl_LocalInvocationID.x;
    uint quads = (side == B ? TILE_N : TILE_M) / 4u;
    return 4u * (along_k(side) ? uvec2(index / WORDS, index % WORDS) : uvec2(index % quads, index / quads));
}

void fetch(Job job, uint k) {
    UNROLLED for (uint i = 0u; i < BLOCKS; ++i) {
        bool side = i >= A_BLOCKS;
        uvec2 first = uvec2(side == B ? job.column : job.row, k) + block_position(i);
        UNROLLED for (uint j = 0u; j < 4u; ++j) {
            uvec2 at = first + (along_k(side) ? uvec2(j, 0u) : uvec2(0u, j));
            fetched[i][j] = read_quad(side, job.batch, at.x, at.y);
        }
    }
}

// Byte j of word i becomes byte i of word j.
uvec4 transposed(uvec4 words) {
    uvec2 even = (words.xz & 0x00ff00ffu) | (words.yw & 0x00ff00ffu) << 8;
    uvec2 odd = (words.xz >> 8 & 0x00ff00ffu) | (words.yw & 0xff00ff00u);
    uvec2 low = uvec2(even.x, odd.x), high = uvec2(even.y, odd.y);
    return uvec4((low & 0xffffu) | high << 16, low >> 16 | (high & 0xffff0000u));
}

// Stores what was fetched as signed bytes, with zeros from k = `remaining` on.
void stash(uint remaining) {
    UNROLLED for (uint i = 0u; i < BLOCKS; ++i) {
        bool side = i >= A_BLOCKS;
        uvec2 at = block_position(i);
        uvec4 words = along_k(side) ? fetched[i] : transposed(fetched[i]);
        if (!is_signed(side)) words ^= 0x80808080u;
        uint inside = min(remaining - min(at.y, remaining), 4u);
        words &= (1u << 4u * inside << 4u * inside) - 1u;
        tile[at.y / 4u * PITCH + ((side == B ? TILE_M : 0u) + at.x) / 4u] = ivec4(words);
    }
}

void multiply_step(uint word, uint x, uint y) {
    ivec4 b[QUADS_N];
    UNROLLED for (uint j = 0u; j < QUADS_N; ++j) b[j] = tile[word * PITCH + TILE_M / 4u + j * ACROSS + x];
    UNROLLED for (uint i = 0u; i < THREAD_M / 4u; ++i) {
        ivec4 a = tile[word * PITCH + i * DOWN + y];
        UNROLLED for (uint q = 0u; q < 4u * QUADS_N; ++q) sums[i * 4u * QUADS_N + q] += dots(a[q / QUADS_N], b[q % QUADS_N]);
    }
}

void main() {
    Job job = find_job(TILE_M, TILE_N);
    if (job.batch >= p.batches) return;
    uint id = gl_LocalInvocationID.x;
    uint x = id % ACROSS, y = id / ACROSS;
    UNROLLED for (uint i = 0u; i < QUADS; ++i) sums[i] = ivec4(0);
    ivec4 own_sums = ivec4(0);  // of the lines of quad `id`

    fetch(job, job.k_begin);
    ROLLED for (uint k = job.k_begin; k < job.k_end; k += TILE_K) {
        stash(job.k_end - k);
        barrier();
        fetch(job, k + TILE_K);
        REPEAT(word, WORDS, multiply_step(word, x, y);)
        if (id < LINE_QUADS) {
            UNROLLED for (uint word = 0u; word < WORDS; ++word) own_sums += dots(0x01010101, tile[word * PITCH + id]);
        }
        barrier();
    }
    if (id < LINE_QUADS) line_sums[id] = own_sums;
    barrier();

    int a_offset = is_signed(A) ? p.alpha : p.alpha + 128;
    int b_offset = is_signed(B) ? p.beta : p.beta + 128;
    EACH_SUM(sums, QUADS,
        uint row = (i / QUADS_N / 4u * DOWN + y) * 4u + i / QUADS_N % 4u;
        uint quad = i % QUADS_N * ACROSS + x;
        int a_sum = line_sums[row / 4u][row % 4u] + a_offset * int(job.k_end - job.k_begin);
        ivec4 offsets = a_offset * line_sums[TILE_M / 4u + quad] + b_offset * a_sum;
        emit(job, job.row + row, job.column + quad * 4u, total + offsets);
    )
}
