#version 450
// direct.comp for lavapipe, which reads each component by itself: 64-bit ones halve its work.
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#define LONG_READS
#include "direct.glsl"
