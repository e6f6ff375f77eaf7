"""The elementwise operators. Each is a `Pointwise`: it runs alone, fused, or after a GEMM."""
