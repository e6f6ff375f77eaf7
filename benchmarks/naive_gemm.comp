#version 450
// The yardstick: one invocation for each element of D = A @ B.
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer D { float d[]; };
layout(push_constant) uniform Size { uint m, n, k; };

void main() {
    uint row = gl_GlobalInvocationID.y;
    uint column = gl_GlobalInvocationID.x;
    if (row >= m || column >= n) return;
    float sum = 0.0;
    for (uint i = 0u; i < k; ++i) sum += a[row * k + i] * b[i * n + column];
    d[row * n + column] = sum;
}
