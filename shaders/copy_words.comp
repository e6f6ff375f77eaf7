#version 310 es
// Restores a block of numbers that a recorded launch is about to write.
#include "prelude.glsl"

layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer Source { uint source[]; };
layout(std430, binding = 1) writeonly buffer Target { uint target[]; };

void main() {
    uint word = flat_group() * 64u + gl_LocalInvocationID.x;
    if (word < uint(target.length())) target[word] = source[word];
}
