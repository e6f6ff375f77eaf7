"""What gets timed: GEMM, the other operators and users' shaders, each validated first."""
