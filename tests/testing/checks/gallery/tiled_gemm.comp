#version 310 es
// C = A B in 16x16 tiles, with a bounds check and a barrier that can each be taken out.
layout(local_size_x = 16, local_size_y = 8) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
uniform uint m, n, k;
shared float left[16][16], right[16][16];

void main() {
    uint x = gl_LocalInvocationID.x, column = gl_GlobalInvocationID.x, top = 16u * gl_WorkGroupID.y;
    vec2 sum = vec2(0);
    for (uint start = 0u; start < k; start += 16u) {
        for (uint y = gl_LocalInvocationID.y; y < 16u; y += 8u) {
            bool in_a = top + y < m && start + x < k, in_b = start + y < k && column < n;
            left[y][x] = in_a || NO_BOUNDS_CHECK ? a[(top + y) * k + start + x] : 0.0;
            right[y][x] = in_b ? b[(start + y) * n + column] : 0.0;
        }
        barrier();
        for (uint i = 0u; i < 16u; ++i) {
            uint y = gl_LocalInvocationID.y;
            sum += vec2(left[y][i], left[y + 8u][i]) * right[i][x];
        }
        if (!NO_SECOND_BARRIER) barrier();
    }
    for (uint part = 0u; part < 2u; ++part) {
        uint row = top + gl_LocalInvocationID.y + 8u * part;
        if (row < m && column < n) c[row * n + column] = sum[part];
    }
}
