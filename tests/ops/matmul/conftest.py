"""Products of small integers, whose results must be exact, with NaN all around the operands."""

import numpy as np
import pytest

import gcrun
from gcrun import ops


class Products:
    def __init__(self, rig):
        self.rig, self.device = rig, rig.device

    def variants(self, data_type):
        if data_type in ("u8", "s8"):
            return gcrun.GCGEMMLowp.variants(self.device)
        return gcrun.GCGEMM.variants(self.device, data_type, precision="split")

    def integers(self, shape, data_type):
        low = 0 if data_type == "u8" else -2
        return self.rig.rng.integers(low, 3, shape).astype(gcrun.DataType(data_type).dtype)

    def operand(self, array, padding=0, transposed=False):
        array = array.mT if transposed else array
        info = gcrun.TensorInfo(array.shape, array.dtype, padding=padding)
        tensor = gcrun.GCTensor(info, device=self.device)
        tensor.allocate()
        tensor.internal.write_storage(np.full(info.total_size, 0xFF, np.uint8))
        tensor.write(array)
        return tensor

    def check(
        self, data_type, shape, *, batches=((), ()), addend=None, transposes=(0, 0), padding=0,
        **options,
    ):  # fmt: skip
        """`addend` is C's shape. `padding` is for every tensor, or a function that picks one."""
        (m, n, k), pad = shape, padding if callable(padding) else lambda: padding
        lowp = data_type in ("u8", "s8")
        result_type = "s32" if lowp else data_type
        a = self.integers((*batches[0], m, k), data_type)
        b = self.integers((*batches[1], k, n), data_type)
        c = None if addend is None else self.integers(addend, result_type)
        exact = (a.astype(float) + 3 * lowp) @ (b.astype(float) - 5 * lowp)
        out = self.rig.empty(exact.shape, result_type, padding=pad())
        left = self.operand(a, pad(), transposes[0] and not lowp)
        right = self.operand(b, pad(), transposes[1])
        bias = None if c is None else self.operand(c, pad())
        options |= {"transpose_b": transposes[1], "out": out}
        if lowp:
            ops.gemmlowp(left, right, bias=bias, a_offset=3, b_offset=-5, **options)
            exact = exact + (0 if c is None else c)
        else:
            split = str(options.get("variant")) == "packed"
            options |= {"transpose_a": transposes[0], "precision": "split" if split else "full"}
            ops.gemm(left, right, bias, alpha=0.5, beta=-2.0, **options)
            exact = 0.5 * exact - 2 * (0 if c is None else c)
        np.testing.assert_array_equal(
            out.numpy(), exact.astype(out.dtype), f"{data_type} {shape} {batches} {options}"
        )


@pytest.fixture
def products(rig):
    return Products(rig)
