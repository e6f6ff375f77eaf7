"""GEMM on views, in BF16, and into F32."""

import ml_dtypes
import numpy as np
import pytest

import gcrun
from gcrun import GemmVariant, ops, reference
from gcrun.testing import check, gemm_tolerance, validate

NIGHTLY = pytest.mark.nightly


def heads(x):
    return ops.permute(x, (0, 2, 1, 3)) if isinstance(x, gcrun.GCTensor) else x.swapaxes(1, 2)


def random_view(rig, values):
    """The values, in a larger tensor of NaN whose axes are shuffled, stepped and flipped."""
    order = rig.rng.permutation(values.ndim)
    steps = [rig.pick([1, 1, 1, 1, -1, 2]) for _ in order]
    stored = [
        values.shape[axis] * abs(step) + rig.pick([0, 3, 4])
        for axis, step in zip(order, steps, strict=True)
    ]
    whole = gcrun.tensor(np.full(stored, np.nan, values.dtype), device=rig.device)
    view = whole[tuple(slice(None, None, step) for step in steps)]
    view = ops.permute(view, np.argsort(order).tolist())[tuple(map(slice, values.shape))]
    view.write(values)
    return view, whole


@pytest.mark.nightly_on_gles
def test_the_heads_of_several_sequences_take_one_dispatch_for_each_product(products, rig):
    q, k, v = (products.integers((2, 5, 3, 4), "f32") for _ in range(3))
    tensors = [heads(products.operand(each)) for each in (q, k, v)]
    mixed = rig.empty(q.shape, "f32")

    def attend():
        scores = ops.gemm(*tensors[:2], transpose_b=True)
        ops.gemm(scores, tensors[2], out=heads(mixed))

    assert rig.dispatches(attend) == 2
    attend()
    rig.assert_same(heads(mixed.numpy()), heads(q) @ heads(k).mT @ heads(v))


@NIGHTLY
@pytest.mark.parametrize(
    "pick",
    [
        lambda x: x.T,
        lambda x: x[1:7, 2:8],
        lambda x: x[::-1],
        lambda x: x[::2],
        lambda x: x.T[:, ::3],
    ],
)
def test_transposes_and_slices_are_read_and_written_in_place(products, rig, pick):
    values, other = (products.integers((8, 12), "f16") for _ in range(2))
    a, out = pick(products.operand(values)), pick(products.operand(other))
    b = products.integers((a.shape[1],) * 2, "f16")
    weights = products.operand(b)
    assert rig.dispatches(lambda: ops.gemm(a, weights, out=out)) == 1
    rig.assert_same(ops.gemm(a, weights, out=out), pick(values) @ b)


@NIGHTLY
@pytest.mark.parametrize("data_type", ["f32", "f16"])
def test_random_views_give_numpy_s_result(products, rig, data_type):
    for _ in range(12):
        m, n, k = (rig.pick([1, 3, 8, 70]) for _ in range(3))
        batch = rig.pick([(), (2,), (3, 2), (2, 2, 3)])
        shapes = [(*batch, m, k), (*rig.stretchable(batch), k, n), rig.stretchable((*batch, m, n))]
        a, b, c = (products.integers(shape, data_type) for shape in shapes)
        expected = a @ b + c
        out, whole = random_view(rig, np.zeros_like(expected))
        variant = rig.pick(
            [None, None, GemmVariant(rig.pick(products.variants(data_type)), splits=2)]
        )
        views = [random_view(rig, each)[0] if each.ndim else each for each in (a, b, c)]
        ops.gemm(*views, variant=variant, precision="split", out=out)
        rig.assert_same(out, expected)
        assert np.count_nonzero(~np.isnan(whole.numpy())) == out.size


@NIGHTLY
def test_repeats_are_split_copied_fused_and_cut_up(products, rig):
    x, w = products.integers((2, 64, 3, 16), "f32"), products.integers((2, 8, 3, 16), "f32")
    side = products.integers((2, 3, 64, 8), "f32")
    tensors = [heads(products.operand(x)), heads(products.operand(w)), products.operand(side)]
    for variant in (None, GemmVariant("direct", splits=2, slices=1)):
        for limit in (1 << 27, 4096):
            fused = gcrun.fuse(lambda a, b, c, v: ops.gemm(a, b, transpose_b=True, variant=v) - c)
            with rig.limited(max_storage_bytes=limit), check():
                rig.assert_same(fused(*tensors, variant), heads(x) @ heads(w).mT - side)


@NIGHTLY
def test_a_broadcast_of_one_value_is_no_row_of_neighbours(products, rig):
    column, b = products.integers((5, 2), "f32"), products.integers((4, 3), "f32")
    for rows in (slice(None), slice(1)):
        a = ops.broadcast_to(products.operand(column)[rows, :1], (5, 4))
        rig.assert_same(ops.gemm(a, b), np.broadcast_to(column[rows, :1], (5, 4)) @ b)


@NIGHTLY
def test_each_variant_in_bf16(products):
    for name in products.variants("bf16"):
        products.check("bf16", (9, 7, 21), addend=(7,), padding=(0, 2, 1, 1), variant=name)


@pytest.mark.nightly_on_gles
def test_bf16_has_the_range_of_f32(gc_device, gc_rng):
    a, b = (gc_rng.uniform(-1e15, 1e15, (12, 12)).astype(ml_dtypes.bfloat16) for _ in range(2))
    result = ops.gemm(a, b, activation="relu")
    assert result.dtype == ml_dtypes.bfloat16
    exact = reference.gemm(a, b, activation="relu")
    validate(result, exact, gemm_tolerance(a, b, activation="relu"))


@pytest.mark.parametrize("data_type", ["f16", pytest.param("bf16", marks=NIGHTLY)])
@pytest.mark.parametrize("splits", [1, pytest.param(2, marks=NIGHTLY)])
@pytest.mark.nightly_on_gles
def test_an_f32_result_is_not_rounded_on_the_way(products, rig, data_type, splits):
    a, b = products.integers((5, 40), data_type) * 128, products.integers((40, 7), data_type)
    a, b = a.astype(b.dtype), (b * 128).astype(b.dtype)
    exact = a.astype(np.float32) @ b.astype(np.float32)
    total = products.operand(np.full((5, 7), 0.5, np.float32))
    for name in products.variants(data_type) if splits > 1 else ["cpu"]:
        total.write(np.full((5, 7), 0.5, np.float32))
        ops.gemm(a, b, total, out_type="f32", variant=GemmVariant(name, splits=splits), out=total)
        rig.assert_same(total, exact + 0.5)
    rig.assert_same(ops.gemm(a, b, b[0], out_type="f32"), exact + b[0].astype(np.float32))


def test_other_result_types_are_refused():
    half, single = gcrun.TensorInfo((2, 2), "f16"), gcrun.TensorInfo((2, 2), "f32")
    assert gcrun.GCGEMM.validate(half, half, single, single, out_type="f32")
    status = gcrun.GCGEMM.validate(half, half, None, gcrun.TensorInfo(), out_type="bf16")
    assert "gives that type or f32" in status.reason
    assert "one data type" in gcrun.GCGEMM.validate(half, half, single, half).reason


@pytest.mark.nightly
@pytest.mark.parametrize("shapes", [((5, 7), (7, 7)), ((6, 7), (7,)), ((3, 1, 7), (7, 4))])
def test_adding_in_place_to_16_bit_rows_is_no_race(gc_device, shapes):
    a, b = (np.ones(shape, np.float16) for shape in shapes)
    c = gcrun.tensor(a @ b)
    with gcrun.testing.check():
        ops.gemm(a, b, c, out=c)
    assert (c == 14).all()
