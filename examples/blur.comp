#version 310 es
// One pass of a separable blur. The sampler repeats the edge for taps that fall outside.
layout(local_size_x = 8, local_size_y = 8) in;

uniform highp sampler2D src;
layout(rgba16f) writeonly uniform highp image2D dst;
uniform vec2 direction;
uniform float weights[2 * RADIUS + 1];

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy), size = imageSize(dst);
    if (any(greaterThanEqual(at, size))) return;
    vec4 sum = vec4(0.0);
    for (int i = -RADIUS; i <= RADIUS; i++) {
        vec2 tap = vec2(at) + 0.5 + float(i) * direction;
        sum += weights[i + RADIUS] * textureLod(src, tap / vec2(size), 0.0);
    }
    imageStore(dst, at, sum);
}
