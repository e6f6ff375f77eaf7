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
    broadcast_to,
    interleave4x4,
    interleave_blocked,
    permute,
    reshape,
    transpose,
    transpose1xw,
)
from gcrun.reference.matmul import gemm, gemmlowp
from gcrun.reference.reductions import argmax, layer_norm, max, mean, min, rms_norm, softmax, sum
from gcrun.reference.values import dequantize, quantize

__all__ = [
    "activation",
    "add",
    "argmax",
    "broadcast_to",
    "cast",
    "dequantize",
    "div",
    "gemm",
    "gemmlowp",
    "interleave4x4",
    "interleave_blocked",
    "layer_norm",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "mul",
    "permute",
    "pow",
    "prelu",
    "quantize",
    "reshape",
    "rms_norm",
    "softmax",
    "squared_diff",
    "sub",
    "sum",
    "transpose",
    "transpose1xw",
]
