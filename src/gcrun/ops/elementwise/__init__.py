"""The generator that turns elementwise expressions into shaders.

An operator is a `Pointwise` that writes one line of GLSL (base.py, scalars.py). A graph of them
becomes a program (program.py, source.py), whose tensors are reached through index maps
(indexing.py), and then dispatches (launching.py). A GEMM's epilogue is the same again.
"""
