#version 310 es
// Every re-layout: transposes and interleaves, of elements of BYTES bytes.
//
// An output row is a sequence of tiles, each of tile.x lines of tile.y elements:
//
//   row r:  | tile 0: line 0, line 1, ... | tile 1: line 0, line 1, ... | ...
//
// So an element has the coordinates (r, tile, line, place). Its row and column in the input are
// linear in those, and it is zero where they lie outside. An invocation gathers one aligned
// 16-byte piece of one output row. A workgroup covers a patch of pieces and rows, so that both its
// reads and its writes fall in few cache lines. A dispatch writes a box of the coordinates.
#include "ops/unroll.glsl"
#include "ops/word.glsl"

LOCAL_SIZE(128u);

PARAMS {
    uvec4 box;        // first row, end of the rows, first position in a row, end of the positions
    uvec4 in_tile;    // first line, lines, first place, places
    uvec4 tile;       // lines of a tile, places of a line; then the input's rows and columns
    uvec4 to_row;     // the input's row is the dot product of this and the coordinates
    uvec4 to_column;
    uvec4 source;     // origin, row stride and plane stride, in elements
    uvec4 target;
    uvec4 grid;       // patches across, patches down, planes, log2 of a patch's width in pieces
};

layout(std430, binding = 0) readonly buffer Source { uint src[]; };
layout(std430, binding = 1) buffer Target { uint dst[]; };

const uint PIECE = 16u / BYTES;
const uint PER_WORD = 4u / BYTES;

uint weigh(uvec4 weights, uvec4 at) {
    uvec4 terms = weights * at;
    return terms.x + terms.y + terms.z + terms.w;
}

void main() {
    uint group = flat_group(), lane = gl_LocalInvocationID.x;
    uint band = group / grid.x, plane = band / grid.y;
    uint piece = ((group - band * grid.x) << grid.w) + (lane & ((1u << grid.w) - 1u));
    uint r = box.x + (band - plane * grid.y) * (THREADS >> grid.w) + (lane >> grid.w);
    if (plane >= grid.z || r >= box.y) return;

    // Pieces are aligned in memory, so the first of a row may begin before the box does.
    uint row_start = target.x + plane * target.z + r * target.y + box.z;
    uint lead = row_start % PIECE, skipped = piece * PIECE, end = lead + box.w - box.z;
    if (skipped >= end) return;
    uint start = max(lead, skipped) - skipped, stop = min(end - skipped, PIECE);

    uint position = box.z + skipped + start - lead;
    uint lines = position / tile.y, tiles = lines / tile.x;
    uvec4 at = uvec4(r, tiles, lines - tiles * tile.x, position - lines * tile.y);
    uint origin = source.x + plane * source.z;
    uvec4 words = uvec4(0u), mask = uvec4(0u);
    UNROLLED for (uint k = 0u; k < trips(PIECE, stop); k++) {
        bool begun = k >= start;
        bool written = begun && k < stop && all(lessThan(at.zw - in_tile.xz, in_tile.yw));
        uint row = weigh(to_row, at), column = weigh(to_column, at);
        bool inside = written && row < tile.z && column < tile.w;
        uint index = inside ? origin + row * source.y + column : 0u;
        uint bits = word_take(src[index / PER_WORD], index, BYTES);
        word_put(words, k, BYTES, inside ? bits : 0u);
        word_put(mask, k, BYTES, written ? 0xffffffffu : 0u);

        at.w += uint(begun);
        if (at.w == tile.y) at.zw = uvec2(at.z + 1u, 0u);
        if (at.z == tile.x) at.yz = uvec2(at.y + 1u, 0u);
    }

    uint word = (row_start - lead + skipped) / PIECE * 4u;
    if (mask == uvec4(0xffffffffu)) {
        UNROLLED for (uint w = 0u; w < 4u; w++) dst[word + w] = words[w];
    } else {
        for (uint w = 0u; w < 4u; w++) {
            WORD_STORE(dst[word + w], mask[w], words[w])
        }
    }
}
