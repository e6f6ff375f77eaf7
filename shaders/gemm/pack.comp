#version 450
// Rewrites an operand as fragments (see fragments.glsl), whatever its direction and alignment.
//
// A workgroup takes a square of SQUARE lines by SQUARE of K through shared memory, where its
// subgroups pick up cooperative matrices. The operand is bound as A, and IS_B says which it is.
// m counts its lines; n is K padded to whole steps and first_row the lines padded to whole panels.
// d_row and d_batch give the steps and, in words, where the lines' figures start.
#include "problem.glsl"
#include "matrix.glsl"
#include "operands.glsl"
#include "fragments.glsl"

LOCAL_SIZE(128);
CONSTANT(18, bool, IS_B, false);
CONSTANT(19, uint, PANEL_UNITS, 4u);
layout(std430, binding = 0) buffer Packed { Piece pieces[]; };

const uint SQUARE = 64u;
const uint PITCH = SQUARE / 4u + PER_WORD;  // padded by 16 bytes
const uint UNIT_LINES = IS_B ? UNIT_N : UNIT_M;
const uint LOADS = SQUARE * SQUARE / 4u / THREADS;
shared Factor4 square[PARTS * SQUARE * PITCH];

void stage(Job job, uvec2 at, Quad quad) {
    uvec2 outer_inner = A_ALONG_K ? at : at.yx;
    uint index = outer_inner.x * PITCH + outer_inner.y / 4u;
    Sum4 values = within(decode(A, quad), A_ALONG_K, job.column + at.y, p.k);
#ifdef F32
    ivec4 exponents;
    UNROLLED for (uint j = 0u; j < 4u; ++j) {
        uint word = p.d_batch + job.batch * p.m + min(job.row + at.x + (A_ALONG_K ? 0u : j), p.m - 1u);
        exponents[j] = line_exponent(pieces[word / PIECE_WORDS][word % PIECE_WORDS]);
    }
    values = scaled(values, exponents);
    // Rounded on the bits, as a compiler may drop a conversion to F16 and back.
    uvec4 bits = floatBitsToUint(values);
    vec4 high = uintBitsToFloat((min(bits & 0x7fffffffu, 0x7fc00000u) + 0x1000u & 0xffffe000u) | (bits & 0x80000000u));
    high = mix(high, vec4(0.0), lessThan(abs(values), vec4(1.0 / 16384.0)));
    square[SQUARE * PITCH + index] = Factor4((values - high) * 2048.0);
    values = high;
#endif
    square[index] = Factor4(values);
}

#define STORE_FRAGMENT(Matrix, row_major, width)                                                    \
    Matrix matrix;                                                                                  \
    if (row_major) coopMatLoad(matrix, square, source, PITCH, ROW_MAJOR);                           \
    else coopMatLoad(matrix, square, source, PITCH, COLUMN_MAJOR);                                  \
    if (AS_HELD && uint(matrix.length()) == share_of(UNIT_LINES)) {                                 \
        UNROLLED for (uint q = 0u; q < fragment_pieces(UNIT_LINES) / SUBGROUP; ++q) {                 \
            Piece piece;                                                                            \
            UNROLLED for (uint w = 0u; w < PIECE_WORDS; ++w) {                                        \
                piece[piece_word(IS_B, w)] = FACTORS_WORD(matrix, (q * PIECE_WORDS + w) * PER_WORD); \
            }                                                                                       \
            pieces[target + q * SUBGROUP + gl_SubgroupInvocationID] = piece;                        \
        }                                                                                           \
    } else {                                                                                        \
        coopMatStore(matrix, pieces, target, (width) / PER_WORD / PIECE_WORDS, ROW_MAJOR);          \
    }
#ifdef I8
#define FACTORS_WORD(m, e) uint(pack32(i8vec4(m[e], m[e + 1u], m[e + 2u], m[e + 3u])))
#else
#define FACTORS_WORD(m, e) factors_word(Factor2(m[e], m[e + 1u]))
#endif

void store_fragment(uint source, uint target) {
    if (IS_B) { STORE_FRAGMENT(MatrixB, !A_ALONG_K, UNIT_N) }
    else { STORE_FRAGMENT(MatrixA, A_ALONG_K, UNIT_K) }
}

void main() {
    uint padded_lines = p.first_row;
    uint down = ceil_div(padded_lines, SQUARE);
    uint across = ceil_div(p.n, SQUARE);
    uint tile = flat_group() % (down * across);
    uvec2 corner = SQUARE * (A_ALONG_K ? uvec2(tile / across, tile % across) : uvec2(tile % down, tile / down));
    Job job = Job(flat_group() / (down * across), 0u, corner.x, corner.y, 0u, 0u);
    if (job.batch >= p.batches) return;

    Quad quads[LOADS];
    UNROLLED for (uint i = 0u; i < LOADS; ++i) {
        uvec2 at = quad_position(A, i * THREADS + gl_LocalInvocationID.x, SQUARE, SQUARE);
        quads[i] = read_quad(A, job.batch, job.row + at.x, job.column + at.y);
    }
    UNROLLED for (uint i = 0u; i < LOADS; ++i) {
        stage(job, quad_position(A, i * THREADS + gl_LocalInvocationID.x, SQUARE, SQUARE), quads[i]);
    }
    barrier();

    const uint UNITS = SQUARE / UNIT_LINES;
    for (uint index = gl_SubgroupID; index < UNITS * (SQUARE / UNIT_K); index += THREADS / SUBGROUP) {
        uvec2 at = uvec2(index % UNITS * UNIT_LINES, index / UNITS * UNIT_K);
        if (job.row + at.x >= padded_lines || job.column + at.y >= p.n) continue;
        uint unit = (job.batch * padded_lines + job.row + at.x) / UNIT_LINES;
        uint fragment = (unit / PANEL_UNITS * p.d_row + (job.column + at.y) / UNIT_K) * PANEL_UNITS + unit % PANEL_UNITS;
        uvec2 outer_inner = A_ALONG_K ? at : at.yx;
        UNROLLED for (uint part = 0u; part < PARTS; ++part) {
            store_fragment((part * SQUARE + outer_inner.x) * PITCH + outer_inner.y / 4u,
                           (fragment * PARTS + part) * fragment_pieces(UNIT_LINES));
        }
    }
}
