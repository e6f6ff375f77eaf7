#version 310 es
// Zeroes the bytes of a binding from `end` on: the rest of an element in which a tensor ends.
#include "prelude.glsl"

layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer Words { uint words[]; };
PARAMS { uint end; };

void main() {
    uint word = end / 4u + gl_WorkGroupID.x;
    words[word] &= gl_WorkGroupID.x == 0u ? (1u << end % 4u * 8u) - 1u : 0u;
}
