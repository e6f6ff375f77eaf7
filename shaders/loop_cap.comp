#version 310 es
// Counts the iterations that the driver really runs. The hash keeps the loop from being folded.
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer State { uint asked; uint counted; uint hash; };

void main() {
    uint rounds = 0u;
    uint value = hash;
    for (uint last = asked; rounds < last; ++rounds) {
        value = (value ^ (value >> 7)) * 31u + rounds;
    }
    counted = rounds;
    hash = value;
}
