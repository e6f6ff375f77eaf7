"""The operators as functions.

Each takes GCTensors or arrays and returns a GCTensor: `out`, if that is one. An array given as
`out` receives a copy. The work is queued, and reading the result waits for it.
"""

from gcrun.ops.convolution.convolving import conv2d
from gcrun.ops.convolution.local_response import local_response_norm
from gcrun.ops.convolution.normalizing import batch_norm
from gcrun.ops.convolution.pooling import avg_pool2d, max_pool2d
from gcrun.ops.convolution.resizing import resize
from gcrun.ops.elementwise.activations import activation
from gcrun.ops.elementwise.arithmetic import (
    absolute_diff,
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
from gcrun.ops.elementwise.choosing import where
from gcrun.ops.elementwise.comparing import (
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    not_equal,
)
from gcrun.ops.elementwise.unary import (
    abs,
    cos,
    erf,
    exp,
    floor,
    log,
    neg,
    rsqrt,
    sigmoid,
    silu,
    sin,
    sqrt,
)
from gcrun.ops.matmul import gemm, gemmlowp
from gcrun.ops.movement.joining import concat, pad
from gcrun.ops.movement.layout import interleave4x4, interleave_blocked, transpose, transpose1xw
from gcrun.ops.movement.reshaping import reshape
from gcrun.ops.movement.taking import take
from gcrun.ops.movement.views import broadcast_to, permute
from gcrun.ops.reduction.functions import (
    argmax,
    argmin,
    layer_norm,
    max,
    mean,
    min,
    rms_norm,
    softmax,
    sum,
)

__all__ = [
    "abs",
    "absolute_diff",
    "activation",
    "add",
    "argmax",
    "argmin",
    "avg_pool2d",
    "batch_norm",
    "broadcast_to",
    "cast",
    "concat",
    "conv2d",
    "cos",
    "div",
    "equal",
    "erf",
    "exp",
    "floor",
    "gemm",
    "gemmlowp",
    "greater",
    "greater_equal",
    "interleave4x4",
    "interleave_blocked",
    "layer_norm",
    "less",
    "less_equal",
    "local_response_norm",
    "log",
    "max",
    "max_pool2d",
    "maximum",
    "mean",
    "min",
    "minimum",
    "mul",
    "neg",
    "not_equal",
    "pad",
    "permute",
    "pow",
    "prelu",
    "reshape",
    "resize",
    "rms_norm",
    "rsqrt",
    "sigmoid",
    "silu",
    "sin",
    "softmax",
    "sqrt",
    "squared_diff",
    "sub",
    "sum",
    "take",
    "transpose",
    "transpose1xw",
    "where",
]
