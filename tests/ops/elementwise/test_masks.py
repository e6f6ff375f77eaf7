import numpy as np
import pytest

import gcrun
from gcrun import GCError, ops, reference

pytestmark = pytest.mark.nightly_on_gles
NAMES = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]


def compared(library, a, b):
    return [getattr(library, name)(a, b) for name in NAMES]


@pytest.mark.parametrize(
    "data_type",
    ["f32", *(pytest.param(t, marks=pytest.mark.nightly) for t in ("f16", "bf16", "u32", "s8"))],
)
def test_comparisons_are_numpys(rig, data_type):
    dtype = gcrun.DataType(data_type).dtype
    values = np.array([0, 1, 2, -1, -128]).astype(dtype)
    if gcrun.DataType(data_type).is_float:
        values = np.array([*values, -0.0, 1e-40, 0.1, np.inf, -np.inf, np.nan], dtype)
    a, b = rig.tensor(values), rig.tensor(values[:, None])
    fused = gcrun.fuse(lambda a, b: compared(ops, a, b))
    for pair in ((a, b), (0.1, a)):
        for result, expected in zip(fused(*pair), compared(reference, *pair), strict=True):
            rig.assert_same(result, expected)


def test_integers_compare_with_any_number(rig):
    values = np.uint8([0, 1, 2, 3, 254, 255])
    x, fused = rig.tensor(values), gcrun.fuse(lambda a, b: compared(ops, a, b))
    for number in (2.0, 2.5, -1.0, 0.0, 255.0, 300.0, np.inf, -np.inf, np.nan):
        for result, expected in zip(fused(x, number), compared(np, values, number), strict=True):
            rig.assert_same(result, expected.astype(np.uint8))
    assert ops.greater(10**400, x).numpy().all()


@pytest.mark.nightly
def test_where_broadcasts_and_takes_numbers(rig):
    a, b, mask = rig.random((5, 1, 7), "f16"), rig.random((3, 7), "f16"), rig.random((3, 1), "u8")
    mask[1] = 0
    for operands in ((mask, a, b), (mask, a[:2], b), (mask.numpy() > 0, -np.inf, b), (mask, 1, 0)):
        rig.assert_same(ops.where(*operands), reference.where(*operands))
    assert ops.where(mask, 1, 0, out=b[:, :1]).numpy().dtype == np.float16


@pytest.mark.nightly
def test_where_and_comparisons_go_by_the_real_values_of_quantized_tensors(rig):
    a, b = (rig.random(50, "qasymm8") for _ in range(2))
    mask = ops.less(a, b)
    rig.assert_same(mask, reference.less(a, b))
    for choices in ((a, b), (1.5, b)):
        rig.assert_same(ops.where(mask, *choices), reference.where(mask, *choices))


def test_a_comparison_and_where_fuse_into_one_dispatch(rig):
    def leaky(x, slope):
        return ops.where(ops.less(x, gcrun.zeros(7)), x * slope, x)

    x, fused = rig.random((3, 7)), gcrun.fuse(leaky)
    assert fused.workload(x, 0.5).dispatch_count == 1
    rig.assert_same(fused(x, 0.5), np.maximum(x.numpy(), x.numpy() / 2))


def test_refusals(rig):
    x, mask = rig.random(3), rig.random(3, "u8")
    for attempt, reason in [
        (lambda: ops.less(x, mask), "one type"),
        (lambda: ops.less(1, 2), "two plain numbers"),
        (lambda: ops.where(x, x, x), "mask of where"),
        (lambda: ops.where(mask, x, mask), "one type"),
        (lambda: ops.where(mask, mask, -1), "u8 cannot hold -1"),
        (lambda: ops.where(mask, x[:2], x), "do not broadcast"),
        (lambda: gcrun.GCComparison().configure(x, x, mask, "lesser"), "not a comparison"),
    ]:
        with pytest.raises(GCError, match=reason):
            attempt()
