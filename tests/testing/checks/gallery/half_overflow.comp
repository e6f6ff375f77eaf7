#version 450
// A square is taken in 16 bits.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float16_t value = float16_t(10.0 * x[i]);
    y[i] = BUG ? float(value * value) : float(value) * float(value); // here
}
