#version 310 es
// GEMM straight from memory into registers: see direct.glsl.
#include "direct.glsl"
