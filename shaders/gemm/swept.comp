#version 450
// A large GEMM on lavapipe, where a load costs far more if each lane has an address of its own.
//
// An invocation reads CHUNKS x CHUNK k of its four columns of B, keeps them, and sweeps down the
// ROWS rows of the tile. A's address is the same in all lanes. The sweep is a loop, so its code stays
// in the processor's cache, and the sums wait in shared memory, which that loop can index.
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#define LONG_READS
#include "problem.glsl"
#include "operands.glsl"
#include "result.glsl"

LOCAL_SIZE(8);
CONSTANT(16, uint, ROWS, 256u);
CONSTANT(17, uint, CHUNK, 32u);  // a multiple of 4
CONSTANT(18, uint, CHUNKS, 4u);  // those past the end of K are skipped
CONSTANT(19, bool, RAGGED, true);  // K is no multiple of CHUNK
#include "values.glsl"

#ifdef CONVOLUTION
const bool WHOLE_RUNS = false;
#else
const bool WHOLE_RUNS = A_ALONG_K && !RAGGED;  // of A, which then need no clamp
#endif

shared u64vec2 sums[ROWS * THREADS];
vec4 held[CHUNKS * CHUNK];

vec4 load_sums(uint row) {
    u64vec2 bits = sums[row * THREADS + gl_LocalInvocationID.x];
    return uintBitsToFloat(uvec4(unpackUint2x32(bits.x), unpackUint2x32(bits.y)));
}

void store_sums(uint row, vec4 values) {
    uvec4 bits = floatBitsToUint(values);
    sums[row * THREADS + gl_LocalInvocationID.x] = u64vec2(packUint2x32(bits.xy), packUint2x32(bits.zw));
}

// Sets four of `held`, from `at` on.
void hold(Job job, uint column, uint k, uint at) {
    vec4 block[4];
    read_block(B, job, column, k + at, block);
    UNROLLED for (uint j = 0u; j < 4u; ++j) held[at + j] = block[j];
}

void main() {
    Job job = find_job(ROWS, 4u * THREADS);
    if (job.batch >= p.batches) return;
    uint column = job.column + 4u * gl_LocalInvocationID.x, rows = min(ROWS, p.m - job.row);
    ROLLED for (uint row = 0u; row < rows; ++row) store_sums(row, vec4(0));
    ROLLED for (uint k = job.k_begin; k < job.k_end; k += CHUNKS * CHUNK) {
        UNROLLED for (uint at = 0u; at < CHUNKS * CHUNK; at += 4u) hold(job, column, k, at);
        ROLLED for (uint row = 0u; row < rows; ++row) {
            uint first = quad_address(A, job.batch, job.row + row, k);
            vec4 total = load_sums(row);
            UNROLLED for (uint chunk = 0u; chunk < CHUNKS * CHUNK; chunk += CHUNK) {
                if (chunk > 0u && k + chunk >= job.k_end) continue;
                UNROLLED for (uint at = chunk; at < chunk + CHUNK; at += 4u) {
                    vec4 run = WHOLE_RUNS ? decode(A, read_at(A, first + address_step(A, at)))
                                          : read_run(A, job, job.row + row, k + at);
                    UNROLLED for (uint j = 0u; j < 4u; ++j) total = fma(vec4(run[j]), held[at + j], total);
                }
            }
            store_sums(row, total);
        }
    }
    ROLLED for (uint row = 0u; row < rows; ++row) emit(job, job.row + row, column, load_sums(row));
}
