"""Matrix products. A call goes through these modules in turn:

floating, lowp, operation   the operators: their options, and what they accept
problem                     the operands as strided views, cut into blocks that fit a binding
selection, presets, costs   which variant: the caller's, a stored tuning's or the likely fastest
variants, *tilings          the shaders with their parameters, and whether a device can run them
planner, packing, builder   the dispatches
"""

from gcrun.ops.matmul.floating import GCGEMM, gemm
from gcrun.ops.matmul.lowp import GCGEMMLowp, gemmlowp
from gcrun.ops.matmul.variants import GemmVariant

__all__ = ["GCGEMM", "GCGEMMLowp", "GemmVariant", "gemm", "gemmlowp"]
