#version 310 es
// The bandwidth ceiling: a copy in 16-byte pieces. A workgroup takes PIECES runs of THREADS
// neighbouring pieces, and the host gives it a whole number of workgroups' worth.
#include "prelude.glsl"

LOCAL_SIZE(128u);
CONSTANT(1, uint, PIECES, 4u);
layout(std430, binding = 0) readonly restrict buffer Source { uvec4 source[]; };
layout(std430, binding = 1) writeonly restrict buffer Target { uvec4 target[]; };

void main() {
    uint first = gl_WorkGroupID.x * THREADS * PIECES + gl_LocalInvocationID.x;
    for (uint i = 0u; i < PIECES; i++) {
        target[first + i * THREADS] = source[first + i * THREADS];
    }
}
