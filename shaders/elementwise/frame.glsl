// What every generated elementwise shader starts from.
//
// An invocation computes one run: RUN consecutive elements, which are 16 bytes of the widest type.
// It loads a run of each input as packed words, computes, and stores a run of each output.
//
//   elements  | . . x x | x x x x | x x x x | x . . . |     a dispatch may start and end mid-run
//   invocation     0         1         2         3
//
// The generator defines RUN and the sizes of the table. Shapes and fixed numbers are in the table,
// and the numbers of each call in PARAMS, so none needs a new shader.
#include "ops/unroll.glsl"
#include "ops/word.glsl"

LOCAL_SIZE(128u);
CONSTANT(2, bool, PACK_ROUNDS, false);
#define REAL_PACK_ROUNDS PACK_ROUNDS

// How the runs of a tensor lie in its memory.
#define DENSE 0u      // one after another
#define ALIGNED 1u    // anywhere, but each in one aligned piece
#define SCATTERED 2u  // in any way

#ifdef AXES
layout(std140, binding = 1) uniform Table {
    uvec4 parts[PARTS];          // first element of run 0; then start and stop, counted from it
    uvec4 constants[CONSTANTS];
    uvec4 accesses[ACCESSES];    // origin, step within a row, first axis, end of the axes
    uvec4 axes[AXES];            // extent, its reciprocal, shift, stride
};
#else
const uvec4 axes[1] = uvec4[](uvec4(1u));  // never read: the generator puts the rest in PARAMS
#endif

struct Run {
    uint first;    // the number of its first element
    uint skipped;  // the elements of the runs before it in this dispatch
    uint start;    // the elements to compute, counted from `first`; none if `stop` is 0
    uint stop;
};

Run run_of(uvec4 part) {
    uint skipped = (flat_group() * THREADS + gl_LocalInvocationID.x) * RUN;
    uint stop = min(max(part.z, skipped) - skipped, RUN);
    return Run(part.x + skipped, skipped, max(part.y, skipped) - skipped, stop);
}

bool is_whole(Run run) { return run.start == 0u && run.stop == RUN; }

// index / extent for an extent of 2 or more, by Granlund and Montgomery's multiplication.
uint quotient(uint index, uvec4 axis) {
    uint high, low;
    umulExtended(index, axis.y, high, low);
    return (high + ((index - high) >> 1)) >> axis.z;
}

// Where element `index` is in the tensor's window. The axes come innermost first. An extent of 0
// marks a reshape: the position so far, plus its stride, is then the index for the axes that follow.
uint locate(uvec4 access, uint index) {
    uint position = 0u;
    for (uint i = access.z; i < access.w; i++) {
        uvec4 axis = axes[i];
        uint outer = quotient(index, axis);
        bool reshaped = axis.x == 0u;
        position += (reshaped ? 1u : index - outer * axis.x) * axis.w;
        index = reshaped ? position : outer;
        position = reshaped ? 0u : position;
    }
    return access.x + position;
}

// The elements from `index` to the end of its row, over which the position moves by equal steps.
// The row's length stands before the axes.
uint left_in_row(uvec4 access, uint index) {
    uvec4 row = axes[access.z - 1u];
    return row.x == 1u ? 1u : row.x - (index - quotient(index, row) * row.x);
}

uvec4 widen(uint words) { return uvec4(words, 0u, 0u, 0u); }
uvec4 widen(uvec2 words) { return uvec4(words, 0u, 0u); }
uvec4 widen(uvec4 words) { return words; }
