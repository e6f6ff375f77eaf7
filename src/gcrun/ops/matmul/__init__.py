"""Matrix products. A call goes through these modules in turn:

floating, lowp   the operators: their options, and what they accept
problem          the operands as strided views, cut into blocks that fit a binding
selection        which variant, from the caller, a stored tuning or the defaults
variants, tilings   the shaders with their parameters, and whether a device can run them
planner, packing    the dispatches
"""

from gcrun.ops.matmul.floating import GCGEMM, gemm
from gcrun.ops.matmul.lowp import GCGEMMLowp, gemmlowp
from gcrun.ops.matmul.variants import GemmVariant

__all__ = ["GCGEMM", "GCGEMMLowp", "GemmVariant", "gemm", "gemmlowp"]
