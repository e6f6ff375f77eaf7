#version 310 es
// pow() is undefined for a negative base, even with a whole exponent.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float distance = x[i] - 10.5;
    float square = pow(BUG ? distance : abs(distance), 2.0); // here
    y[i] = square + 1.0;
}
