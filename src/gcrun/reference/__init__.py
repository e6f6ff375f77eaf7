"""NumPy models of the operators in `gcrun.ops`, with which they share no code.

Each takes the arguments of its operator, without `out`, and returns an array. An array of raw
quantized integers needs its `qinfo` (or `a_qinfo`, `b_qinfo`); a GCTensor brings its own.
"""

from gcrun.reference.activations import activation
from gcrun.reference.arithmetic import (
    add,
    cast,
    div,
    maximum,
    minimum,
    mul,
    pow,
    prelu,
    squared_diff,
    sub,
)
from gcrun.reference.layout import (
    interleave4x4,
    interleave_blocked,
    reshape,
    transpose,
    transpose1xw,
)
from gcrun.reference.matmul import gemm, gemmlowp
from gcrun.reference.values import dequantize, quantize

__all__ = [
    "activation",
    "add",
    "cast",
    "dequantize",
    "div",
    "gemm",
    "gemmlowp",
    "interleave4x4",
    "interleave_blocked",
    "maximum",
    "minimum",
    "mul",
    "pow",
    "prelu",
    "quantize",
    "reshape",
    "squared_diff",
    "sub",
    "transpose",
    "transpose1xw",
]
