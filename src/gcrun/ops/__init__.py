"""The operators as functions.

Each takes GCTensors or arrays and returns a GCTensor: `out`, if that is one. An array given as
`out` receives a copy. The work is queued, and reading the result waits for it.
"""

from gcrun.ops.elementwise.activations import activation
from gcrun.ops.elementwise.arithmetic import (
    add,
    div,
    maximum,
    minimum,
    mul,
    pow,
    prelu,
    squared_diff,
    sub,
)
from gcrun.ops.elementwise.casting import cast
from gcrun.ops.matmul import gemm, gemmlowp
from gcrun.ops.movement.layout import interleave4x4, interleave_blocked, transpose, transpose1xw
from gcrun.ops.movement.reshaping import reshape
from gcrun.ops.movement.views import broadcast_to, permute

__all__ = [
    "activation",
    "add",
    "broadcast_to",
    "cast",
    "div",
    "gemm",
    "gemmlowp",
    "interleave4x4",
    "interleave_blocked",
    "maximum",
    "minimum",
    "mul",
    "permute",
    "pow",
    "prelu",
    "reshape",
    "squared_diff",
    "sub",
    "transpose",
    "transpose1xw",
]
