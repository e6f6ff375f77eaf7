#version 310 es
// A fixed mix of loads and arithmetic. Timed between a benchmark's samples, it shows how fast the
// machine was just then. Stored results are relative to it: raise VERSION in calibration.py
// with any change to its work.
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer Table { float table[]; };
layout(std430, binding = 1) writeonly buffer Sums { float sums[]; };
uniform uint rounds;

void main() {
    uint id = gl_GlobalInvocationID.x;
    vec4 low = vec4(0.0, 1.0, 2.0, 3.0), high = low + 4.0;
    for (uint i = 0u; i < rounds; i++) {
        float value = table[(id + 64u * i) & 65535u];
        low = low * value + value;
        high = high * value + low;
    }
    sums[id] = dot(low, high);
}
