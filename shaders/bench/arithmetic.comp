#version 310 es
// The F32 arithmetic ceiling: nothing but multiply-adds, in 12 independent chains, which is enough
// to fill a GPU's or a CPU's pipelines and few enough to stay in registers.
//
// Each invocation does 12 * 16 * `rounds` of them. The host passes scale = 1 and step = 1, which
// the compiler cannot know, so the result also counts the work that was done.
#include "prelude.glsl"

LOCAL_SIZE(128u);
PARAMS { float scale; float step; uint rounds; };
layout(std430, binding = 0) writeonly buffer Sums { float sums[]; };

#define ONCE a = a * scale + step; b = b * scale + step; c = c * scale + step;
#define FOUR_TIMES ONCE ONCE ONCE ONCE

void main() {
    vec4 a = float(gl_LocalInvocationID.x) + vec4(0.0, 1.0, 2.0, 3.0);
    vec4 b = a + 4.0;
    vec4 c = a + 8.0;
    for (uint i = 0u; i < rounds; i++) {
        FOUR_TIMES FOUR_TIMES FOUR_TIMES FOUR_TIMES
    }
    sums[gl_GlobalInvocationID.x] = dot(a + b + c, vec4(1.0));
}
