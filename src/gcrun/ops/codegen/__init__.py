"""The generator that turns elementwise expressions into shaders.

Each operation writes one line of GLSL (scalars.py). A graph of them becomes a program (program.py,
source.py), whose tensors are reached through index maps (indexing.py), and then dispatches
(launching.py).
"""
