"""Matrix products. A call goes through these modules in turn:

floating, lowp, operation   the operators: their options, and what they accept
operands, problem           the operands as strided views, cut into blocks that fit a binding
patches                     a convolution's A, which is gathered from an image
selection, stored, costs    which variant: the caller's, a stored tuning's or the likely fastest
presets, waves              the parameter sets to choose from, and their splits of K
variants, *tilings          the shaders with their parameters, and whether a device can run them
planner, builder            the dispatches; packing and aligning add those that copy operands
"""

from gcrun.ops.matmul.floating import GCGEMM, gemm
from gcrun.ops.matmul.lowp import GCGEMMLowp, gemmlowp
from gcrun.ops.matmul.variants import GemmVariant

__all__ = ["GCGEMM", "GCGEMMLowp", "GemmVariant", "gemm", "gemmlowp"]
