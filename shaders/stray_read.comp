#version 310 es
// Reads where its buffer's first word says. The validation layer must report a read past the end.
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer Words { uint words[]; };

void main() {
    words[0] = words[words[0]];
}
