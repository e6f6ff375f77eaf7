"""A layer's product with its bias and GELU as an epilogue, beside the same as three operators.

    python benchmarks/epilogue.py [DEVICE]

A driver may compile a product and an epilogue together into far slower code, so this tries shapes
that take different tiles. It exits with 1 if fusing makes any of them much slower.
"""

import sys

import numpy as np
from rich.console import Console
from rich.table import Table

import gcrun
from gcrun import GCTensor, ops
from gcrun.bench import measure
from gcrun.testing import fill

GPU_SHAPES = [(128, 1536, 384), (512, 512, 512), (1024,) * 3, (2048, 1536, 384), (4096,) * 3]
CPU_SHAPES = [(128, 1536, 384)]
SLOWEST = 1.25  # times the separate operators' time


def layer(x: GCTensor, weights: GCTensor, bias: GCTensor) -> GCTensor:
    return ops.activation(ops.gemm(x, weights, transpose_b=True) + bias, "gelu")


def microseconds(device: gcrun.Device, dtype: str, m: int, n: int, k: int) -> list[float]:
    """Of the product alone, the separate operators and the fused layer."""
    tensors = [
        gcrun.tensor(fill(shape, dtype, seed=seed), device=device)
        for seed, shape in enumerate([(m, k), (n, k), (n,)])
    ]
    fused = gcrun.fuse(layer)
    np.testing.assert_array_equal(fused(*tensors), layer(*tensors))
    jobs = (
        lambda: ops.gemm(*tensors[:2], transpose_b=True),
        lambda: layer(*tensors),
        lambda: fused(*tensors),
    )
    return [measure(job, device=device, seconds=0.1).median * 1e6 for job in jobs]


def main(name: str | None = None) -> int:
    device = gcrun.device(name)
    table = Table("shape", "type", "product, us", "separate", "fused", "over product", box=None)
    ratios = []
    for dtype in ("f32", "f16"):
        for shape in GPU_SHAPES if device.info.is_gpu else CPU_SHAPES:
            times = microseconds(device, dtype, *shape)
            ratios.append(times[2] / times[1])
            cells = [*(f"{time:.1f}" for time in times), f"{times[2] / times[0]:.2f}"]
            table.add_row("x".join(map(str, shape)), dtype, *cells)
    Console().print(str(device.info), table)
    return int(max(ratios) > SLOWEST)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
