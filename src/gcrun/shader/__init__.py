"""From GLSL to SPIR-V, and from SPIR-V to what a shader asks of its caller."""
