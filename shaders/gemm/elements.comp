#version 450
// Finds which elements of a 16x16 matrix each of 32 invocations holds, as A, as B and as sums.
// Every element is its own row-major index.
#include "prelude.glsl"
#include "loops.glsl"
#define Sum float
#include "matrix.glsl"

layout(local_size_x = 32) in;
layout(std430, binding = 0) writeonly buffer Held { int held[3][32][8]; };
shared Factor halves[256];
shared float floats[256];

#define REPORT(which, Matrix, indices) {                                                  \
    Matrix matrix;                                                                        \
    coopMatLoad(matrix, indices, 0u, 16u, ROW_MAJOR);                                     \
    UNROLLED for (int i = 0; i < 8; ++i) {                                                \
        held[which][gl_SubgroupInvocationID][i] = matrix.length() == 8 ? int(matrix[i]) : -1; \
    }                                                                                     \
}

void main() {
    for (uint i = gl_LocalInvocationIndex; i < 256u; i += 32u) {
        halves[i] = Factor(i);
        floats[i] = float(i);
    }
    barrier();
    REPORT(0, MatrixA, halves)
    REPORT(1, MatrixB, halves)
    REPORT(2, MatrixSum, floats)
}
