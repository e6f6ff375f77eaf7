"""Products larger than a binding, a grid or a driver's loops."""

import numpy as np
import pytest

import gcrun
from gcrun import ops

NIGHTLY = pytest.mark.nightly


@pytest.mark.parametrize(
    "data_type", ["f32", *(pytest.param(t, marks=NIGHTLY) for t in ("f16", "u8"))]
)
@pytest.mark.parametrize("shape", [(300, 7, 9), (5, 1100, 3), (3, 6, 1500), (45, 47, 49)])
def test_tensors_larger_than_a_binding_are_cut_up(products, rig, data_type, shape):
    with rig.limited(max_storage_bytes=4096):
        products.check(data_type, shape, batches=((2,), ()), addend=shape[:2], padding=1)


@NIGHTLY
@pytest.mark.parametrize("data_type", ["f32", "f16", "u8"])
def test_every_variant_is_cut_up(products, rig, data_type):
    with rig.limited(max_storage_bytes=32768):
        for name in products.variants(data_type):
            products.check(data_type, (150, 131, 270), transposes=(1, 1), variant=name)


def test_a_constant_b_larger_than_a_binding(products, rig):
    a, b = products.integers((3, 70), "f32"), products.integers((70, 50), "f32")
    out, gemm = rig.empty((3, 50), "f32"), gcrun.GCGEMM()
    with rig.limited(max_storage_bytes=4096):
        gemm.configure(products.operand(a), products.operand(b), None, out, constant_b=True)
        gemm.run()
    rig.assert_same(out, a @ b)


def test_a_grid_larger_than_the_limit_is_folded(products, rig):
    with rig.limited(max_workgroup_count=(7, 65535, 65535)):
        products.check("f32", (45, 47, 49), batches=((5,), (5,)), padding=1)


def test_more_workgroups_than_65535(gc_device):
    a = (np.arange(65535 * 64 + 1) % 251).astype(np.float32).reshape(-1, 1)
    np.testing.assert_array_equal(ops.gemm(a, np.float32([[2]])), 2 * a)


@NIGHTLY
def test_a_row_of_more_than_2_to_the_25_floats(gc_device):
    b = (np.arange(2**25 + 1) % 251).astype(np.float32).reshape(1, -1)
    np.testing.assert_array_equal(ops.gemm(np.float32([[2]]), b), 2 * b)


@pytest.mark.parametrize("k", [70_000, 300 * 300, 300_001])
def test_long_sums_are_not_cut_short(products, k):
    ones = products.operand(np.ones((2, k), np.float32))
    for name in (None, "tiled") if k == 300_001 else (None,):
        assert (ops.gemm(ones, ones, transpose_b=True, variant=name).numpy() == k).all()
