#version 310 es
// A 3x3 box blur. Pixels past the edge repeat the nearest one inside.
layout(local_size_x = 8, local_size_y = 8) in;
layout(std430, binding = 0) readonly buffer Image { float image[]; };
layout(std430, binding = 1) writeonly buffer Blurred { float blurred[]; };
uniform ivec2 size;

void main() {
    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy);
    if (any(greaterThanEqual(pixel, size))) return;
    float sum = 0.0;
    for (int i = 0; i < 9; i++) {
        ivec2 near = clamp(pixel + ivec2(i % 3, i / 3) - 1, ivec2(0), size - 1);
        sum += image[near.y * size.x + near.x];
    }
    blurred[pixel.y * size.x + pixel.x] = sum / 9.0;
}
