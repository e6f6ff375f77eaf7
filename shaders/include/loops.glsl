// Hints on unrolling, to put before `for`. Include this before any code.
#ifndef GC_LOOPS
#define GC_LOOPS

#ifdef VULKAN
#extension GL_EXT_control_flow_attributes : require
#ifdef NEVER_UNROLL
#define UNROLLED
#else
#define UNROLLED [[unroll]]
#endif
#define ROLLED [[dont_unroll]]
#else
// Without this NVIDIA's GLES compiler keeps register tiles in memory. Other drivers ignore it.
#pragma optionNV(unroll all)
#define UNROLLED
#define ROLLED
#endif

#endif
