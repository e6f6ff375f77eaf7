// Include this first. On a GPU, `UNROLLED for (...; k < trips(FULL, needed); ...)` is straight
// code. A software driver is slow to compile many copies of a long body, so there it stays a loop.
#ifndef GC_OPS_UNROLL
#define GC_OPS_UNROLL

#include "loops.glsl"
#include "prelude.glsl"

CONSTANT(1, bool, UNROLL, true);

#define trips(full, needed) (UNROLL ? (full) : (needed))

#endif
