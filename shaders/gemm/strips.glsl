// Storing sums that matrix units hold. They pass through shared memory, one strip of UNIT_M rows of
// a subgroup's panel at a time, so that neighbouring invocations finish neighbouring quads of D.
//
// The shader first defines UNITS_M and PANEL_N, the size of a panel; SLICES, the neighbouring
// subgroups whose panels are added up; and TILE_MEMORY, what it needs of `memory` before that.
#include "times.glsl"

const uint STRIP_ACROSS = PANEL_N / 4u;
const uint STRIP_PITCH = STRIP_ACROSS + 2u;  // padded against bank conflicts
const uint STRIP_SIZE = UNIT_M * STRIP_PITCH;
const uint STRIP_MEMORY = THREADS / SUBGROUP * STRIP_SIZE;
shared uvec4 memory[TILE_MEMORY > STRIP_MEMORY ? TILE_MEMORY : STRIP_MEMORY];

// The shader supplies this. It puts a strip into `memory` from `first` on.
void store_strip(uint strip, uint first);
#ifndef RESTORE  // what the shader does to a quad of sums before it is finished
#define RESTORE(job, row, column, sums) sums
#endif

void sync_slices() {
    if (SLICES > 1u) barrier();
    else subgroupBarrier();
}

const uint TEAM = SLICES * SUBGROUP;  // the invocations that finish a panel

void emit_strip_quad(Job job, uvec2 corner, uint first, uint turn, uint member, bool is_inside) {
    uint index = turn * TEAM + member;
    if (UNIT_M * STRIP_ACROSS % TEAM != 0u && index >= UNIT_M * STRIP_ACROSS) return;
    // Where a member keeps its columns, a compiler that sees this reads a bias once for all turns.
    uint row = index / STRIP_ACROSS, quad = (TEAM % STRIP_ACROSS == 0u ? member : index) % STRIP_ACROSS;
    uint at = first + row * STRIP_PITCH + quad;
    Sum4 total = bits_sum(memory[at]);
    UNROLLED for (uint slice = 1u; slice < SLICES; ++slice) total += bits_sum(memory[at + slice * STRIP_SIZE]);
    corner += uvec2(row, quad * 4u);
    if (is_inside || (corner.x < p.m && corner.y < p.n)) {
        emit_inside(job, corner.x, corner.y, RESTORE(job, corner.x, corner.y, total));
    }
}

// Finishes the panel whose first result is at `corner`.
void emit_panel(Job job, uvec2 corner) {
    const uint TURNS = (UNIT_M * STRIP_ACROSS + TEAM - 1u) / TEAM;
    uint slice = gl_SubgroupID % SLICES;
    uint member = slice * SUBGROUP + gl_SubgroupInvocationID % SUBGROUP;
    uint first = (gl_SubgroupID - slice) * STRIP_SIZE;
    ROLLED for (uint i = 0u; i < UNITS_M; ++i) {
        if (i > 0u) sync_slices();
        TIMES(UNITS_M, strip, if (strip == i) store_strip(strip, first + slice * STRIP_SIZE);)
        sync_slices();
        // With no bounds to test, a GPU's compiler lets the quads of several turns overlap.
        const uint AT_ONCE = EMIT_IS_SHORT ? TURNS : TURNS % 4u == 0u ? 4u : TURNS % 3u == 0u ? 3u : 2u - TURNS % 2u;
        if (UNROLL && D_ALIGNED && corner.x + UNIT_M <= p.m && corner.y + PANEL_N <= p.n) {
            ROLLED for (uint turn = 0u; turn < TURNS; turn += AT_ONCE) {
                UNROLLED for (uint j = 0u; j < AT_ONCE; ++j) emit_strip_quad(job, corner, first, turn + j, member, true);
            }
        } else if (corner.x < p.m && corner.y < p.n) {
            ROLLED for (uint turn = 0u; turn < TURNS; ++turn) emit_strip_quad(job, corner, first, turn, member, false);
        }
        corner.x += UNIT_M;
    }
}
