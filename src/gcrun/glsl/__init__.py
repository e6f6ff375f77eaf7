"""GLSL text: includes, the ES dialect, running glslang, and the cache of its results."""
