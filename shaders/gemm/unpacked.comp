#version 450
// F16 or BF16 GEMM on matrix units, fed straight from A and B with no repacking and no staging.
//
// It is for devices that hold a 16x16 matrix as 8 x 4 invocations, each with four pairs of elements:
// two neighbouring k, of one of two lines, in one of two halves of K. The host has probed that.
// A dot product does not care about the order of K, nor a result about which line of the matrix it
// came through. So each invocation reads eight neighbouring k of a few lines, and puts them where
// its own elements are: A and B get the same permutation of K.
//
// A subgroup computes UNITS_M x UNITS_N matrices, and reads STAGES steps of 32 k ahead. A workgroup
// is GROUPS_M x GROUPS_N panels, each with SLICES subgroups that take such runs of K in turn. The
// host defines UNITS_M, UNITS_N and STAGES.
#include "problem.glsl"
#include "matrix.glsl"
#include "operands.glsl"
#include "result.glsl"
#include "octets.glsl"

LOCAL_SIZE(128);  // GROUPS_M * GROUPS_N * SLICES * 32
CONSTANT(19, uint, GROUPS_M, 1u);
CONSTANT(20, uint, GROUPS_N, 1u);
CONSTANT(21, uint, SLICES, 4u);
CONSTANT(23, bool, RAGGED, true);  // K is no multiple of 8
// Two bits for each pair of an invocation's elements: 1 for the second line, 2 for the second half.
// For the sums, the lines are rows and the halves are of the columns.
CONSTANT(24, uint, A_PAIRS, 0xe4u);
CONSTANT(25, uint, B_PAIRS, 0xd8u);
CONSTANT(26, uint, SUM_PAIRS, 0xe4u);

const uint STEP = 32u;
const uint ROUND = SLICES * STAGES * STEP;
const uint PANEL_M = 16u * UNITS_M;
const uint PANEL_N = 16u * UNITS_N;
const uint UNITS = UNITS_M + UNITS_N;
const uint TILE_MEMORY = 1u;
#include "strips.glsl"

// An invocation has two neighbouring lines of each unit, A's units first. Along K, a unit's two
// octets are those of its lines. Across, their eight words each hold one k of both lines.
uint addresses[2u * UNITS];
uvec4 fetched[STAGES * 2u * UNITS];
#ifdef CONVOLUTION
Place pixels[2u * UNITS];  // in place of A's addresses
#endif
uint masks[4];  // of the pairs of this step; zero past the end of K
MatrixSum sums[UNITS_M * UNITS_N];

bool side_of(uint unit) {
    return unit >= UNITS_M;
}

// Whether two units of B share their reads, as quads.
bool reads_quads(bool side) {
    return side == B && !along_k(B) && UNITS_N % 2u == 0u;
}

// The first of the two lines of a unit that invocations of `line_lane` hold, within the panel.
uint first_line(uint unit, uint line_lane) {
    return side_of(unit) == B ? (line_lane * UNITS_N + unit - UNITS_M) * 2u : unit * 16u + line_lane * 2u;
}

void locate(Job job, uint unit, uvec2 corner, uint line_lane) {
    bool side = side_of(unit);
    uint line = (side == B ? corner.y : corner.x) + first_line(unit, line_lane);
    addresses[2u * unit] = along_k(side) ? octet_address(side, job.batch, line, 0u)
        : reads_quads(side) ? quad_address(side, job.batch, line, 0u)
        : run_address(side, job.batch, line, 0u, 2u, false);
    addresses[2u * unit + 1u] = octet_address(side, job.batch, line + 1u, 0u);
#ifdef CONVOLUTION
    pixels[2u * unit] = pixel_of(job.batch, line);
    pixels[2u * unit + 1u] = pixel_of(job.batch, line + 1u);
#endif
}

void fetch_across(uint stage, uint unit, uint j, uint k) {
    bool side = side_of(unit);
    uint at = (stage * UNITS + unit) * 2u + j / 4u;
    if (!reads_quads(side)) {
        uint element = addresses[2u * unit] + k * k_stride(side);
        fetched[at][j % 4u] = is_aligned(side) ? read_word(side, element / 2u) : read_unaligned(side, element).x;
    } else if ((unit - UNITS_M) % 2u == 0u) {
        Quad quad = read_at(side, addresses[2u * unit] + k * (k_stride(side) >> (is_aligned(side) ? 2 : 0)));
        fetched[at][j % 4u] = quad.x;
        fetched[(at + 2u) % fetched.length()][j % 4u] = quad.y;
    }
}

// Reads the eight k from `k` on. Those past `last` are moved back inside.
void fetch_unit(uint stage, uint unit, uint k, uint last) {
    bool side = side_of(unit);
#ifdef CONVOLUTION
    if (side == A) {
        TIMES(2, i, fetched[(stage * UNITS + unit) * 2u + i] = gather_octet(pixels[2u * unit + i], k);)
        return;
    }
#endif
    if (along_k(side)) {
        uint at = (stage * UNITS + unit) * 2u, step = octet_step(side, min(k, last) & ~7u);
        fetched[at] = read_octet(side, addresses[2u * unit] + step);
        fetched[at + 1u] = read_octet(side, addresses[2u * unit + 1u] + step);
    } else {
        TIMES(8, j, fetch_across(stage, unit, j, min(k + j, last));)
    }
}

void fetch(uint stage, uint k, uint last) {
    TIMES(UNITS_M, i, fetch_unit(stage, i, k, last);)
    TIMES(UNITS_N, j, fetch_unit(stage, UNITS_M + j, k, last);)
}

// Ones in the bits of a pair whose first k is `left` before the end.
uint pair_mask(int left) {
    uint first = uint(-left >> 31);
    return RAGGED ? first & (uint(1 - left >> 31) | 0xffffu) : first;
}

// Pair number `pair` of the eight k of one of a unit's two lines. The mask is also what keeps
// NVIDIA's compiler from taking the words apart as soon as they are loaded.
Factor2 pair_of(uint stage, uint unit, uint line, uint pair) {
    uint at = (stage * UNITS + unit) * 2u;
    uvec4 words = fetched[at + pair / 2u];
    uvec2 two = pair % 2u == 0u ? words.xy : words.zw;
    uint across = line == 0u ? two.x & 0xffffu | two.y << 16 : two.x >> 16 | two.y & 0xffff0000u;
    return word_factors((along_k(side_of(unit)) ? fetched[at + line][pair] : across) & masks[pair]);
}

#define FILL(matrix, pairs, unit) TIMES(4, i,                                        \
    Factor2 pair = pair_of(stage, unit, pairs >> 2u * i & 1u, 2u * part + (pairs >> 2u * i + 1u & 1u)); \
    matrix[2u * i] = pair.x;                                                                 \
    matrix[2u * i + 1u] = pair.y;)

MatrixB b[UNITS_N];

void fill_b(uint stage, uint part, uint j) {
    FILL(b[j], B_PAIRS, UNITS_M + j)
}

void multiply_row(uint stage, uint part, uint row) {
    MatrixA a;
    FILL(a, A_PAIRS, row)
    TIMES(UNITS_N, j, sums[row * UNITS_N + j] = coopMatMulAdd(a, b[j], sums[row * UNITS_N + j]);)
}

// One half of a step.
void multiply(uint stage, uint part) {
    TIMES(UNITS_N, j, fill_b(stage, part, j);)
    TIMES(UNITS_M, row, multiply_row(stage, part, row);)
}

// Multiplies a step, of which this invocation has the eight k from `k` on.
void multiply_step(uint stage, uint k, uint end) {
    TIMES(4, pair, masks[pair] = pair_mask(int(end - k) - (RAGGED ? int(2u * pair) : 0));)
    multiply(stage, 0u);
    multiply(stage, 1u);
}

// How far an invocation's eight k of a stage lie from the start of its subgroup's run. In pairs
// of stages, the first read asks the cache for whole lines and the second finds them there.
uint stage_offset(uint stage) {
    uint lane = gl_SubgroupInvocationID % 4u;
    return STAGES % 2u == 0u ? stage / 2u * 64u + lane * 16u + stage % 2u * 8u : stage * STEP + lane * 8u;
}

void run_stage(uint stage, uint k, uint end) {
    multiply_step(stage, k, end);
    pin_loads();
    fetch(stage, k + ROUND, end - 1u);
    pin_loads();
}

// The two rows of an invocation's sums each have 4 * UNITS_N neighbouring columns.
float sum_at(uint strip, uint row, uint column) {
    uint place = row + 2u * (column % 2u);
    uint pair = (SUM_PAIRS & 3u) == place ? 0u : (SUM_PAIRS >> 2 & 3u) == place ? 1u : (SUM_PAIRS >> 4 & 3u) == place ? 2u : 3u;
    return sums[strip * UNITS_N + column / 2u % UNITS_N][2u * pair + column / 2u / UNITS_N];
}

void store_quad(uint strip, uint first, uint row, uint quad) {
    uint lane = gl_SubgroupInvocationID;
    vec4 values;
    TIMES(4, i, values[i] = sum_at(strip, row, 4u * quad + i);)
    memory[first + (lane / 4u * 2u + row) * STRIP_PITCH + lane % 4u * UNITS_N + quad] = sum_bits(values);
}

void clear_row(uint i) {
    TIMES(UNITS_N, j, sums[i * UNITS_N + j] = NO_SUMS;)
}

void store_strip(uint strip, uint first) {
    TIMES(UNITS_N, quad, store_quad(strip, first, 0u, quad); store_quad(strip, first, 1u, quad);)
}

void main() {
    Job job = find_job(GROUPS_M * PANEL_M, GROUPS_N * PANEL_N);
    if (job.batch >= p.batches) return;
    uint lane = gl_SubgroupInvocationID, place = gl_SubgroupID / SLICES;
    uvec2 corner = uvec2(job.row + place / GROUPS_N * PANEL_M, job.column + place % GROUPS_N * PANEL_N);
    uint first = job.k_begin + gl_SubgroupID % SLICES * STAGES * STEP;
    TIMES(UNITS_M, i, locate(job, i, corner, lane / 4u);)
    TIMES(UNITS_N, j, locate(job, UNITS_M + j, corner, lane / 4u);)
    TIMES(STAGES, stage, fetch(stage, first + stage_offset(stage), job.k_end - 1u);)
    pin_loads();
    TIMES(UNITS_M, i, clear_row(i);)
    uint k = first;
    ROLLED for (uint next = first + ROUND; next < job.k_end; next += ROUND, k += ROUND) {
        TIMES(STAGES, stage, run_stage(stage, k + stage_offset(stage), job.k_end);)
    }
    TIMES(STAGES, stage, multiply_step(stage, k + stage_offset(stage), job.k_end);)
    emit_panel(job, corner);
}
