"""Reductions, and the softmax and norms that are built on them.

An operation (operations.py) names a statistic of shaders/reduction. With the elementwise work
before and after it, it becomes a program (program.py, source.py). The elements are shared out
among invocations (geometry.py), and then among dispatches (planning.py).
"""
