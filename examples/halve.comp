#version 310 es
// The next mip level: the mean of each square of four texels.
layout(local_size_x = 8, local_size_y = 8) in;

layout(rgba16f) readonly uniform highp image2D src;
layout(rgba16f) writeonly uniform highp image2D dst;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (any(greaterThanEqual(at, imageSize(dst)))) return;
    vec4 sum = vec4(0.0);
    for (int i = 0; i < 4; i++) {
        sum += imageLoad(src, min(2 * at + ivec2(i % 2, i / 2), imageSize(src) - 1));
    }
    imageStore(dst, at, sum / 4.0);
}
