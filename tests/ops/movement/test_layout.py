"""Re-layouts and reshape."""

import numpy as np
import pytest

import gcrun
from gcrun import GCError, GCTensor, QuantizationInfo, TensorInfo, ops, reference


def check_random_layout(rig, data_type):
    x = rig.random(rig.shape(max_rank=4), data_type, rig.padding())
    name = rig.pick(["transpose", "transpose1xw", "interleave4x4", *["interleave_blocked"] * 3])
    args, options = (), {}
    if name == "interleave_blocked":
        args = (rig.pick([1, 2, 3, 8, 12]), rig.pick([1, 2, 4, 5, 19]))
        options = {"transposed": rig.pick([False, True]), "crop": rig.pick([False, True])}
    expected = getattr(reference, name)(x, *args, **options)
    out = rig.empty(expected.shape, data_type, x.qinfo, rig.padding())
    getattr(ops, name)(x, *args, **options, out=out)
    rig.assert_same(out, expected)
    rig.assert_padding_untouched()


@pytest.mark.parametrize("data_type", ["qasymm8", "f16", "s32"])
def test_random_layouts(rig, data_type):
    for _ in range(60):
        check_random_layout(rig, data_type)


@pytest.mark.parametrize("data_type", ["u8", pytest.param("f32", marks=pytest.mark.nightly)])
def test_random_layouts_within_small_limits(rig, data_type):
    storage_bytes = 4 * max(rig.device.info.limits.binding_alignment, 64)
    with rig.limited(
        kind="integrated",
        max_storage_bytes=storage_bytes,
        max_workgroup_invocations=32,
        max_workgroup_count=(3, 65535, 1),
    ):
        for _ in range(30):
            check_random_layout(rig, data_type)


@pytest.mark.parametrize("shape", [(256, 256), (4, 16384), (16384, 4), (64, 32, 32)])
@pytest.mark.parametrize("name", ["transpose", "interleave4x4", "transpose1xw"])
def test_a_tensor_of_four_bindings_takes_few_dispatches(rig, name, shape):
    x = rig.random(shape, "s32")
    with rig.limited(max_storage_bytes=65536):
        assert 4 <= rig.dispatches(lambda: getattr(ops, name)(x)) <= 32
        rig.assert_same(getattr(ops, name)(x), getattr(reference, name)(x))


def test_the_interleave_class_takes_either_shape(rig):
    src = rig.random((9, 10), "u8")
    for shape, crop in ((None, False), ((3, 36), False), ((3, 30), True)):
        dst = GCTensor(TensorInfo(shape, "u8"), device=rig.device)
        interleave = gcrun.GCGEMMInterleaveBlocked()
        interleave.configure(src, dst, 3, 4)
        dst.allocate()
        interleave.run()
        rig.assert_same(dst, reference.interleave_blocked(src, 3, 4, crop=crop))
    status = gcrun.GCGEMMInterleaveBlocked.validate(src.info, TensorInfo((3, 31), "u8"), 3, 4)
    assert "(3, 36)" in status.reason and "(3, 30)" in status.reason


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (gcrun.GCGEMMInterleave4x4, "interleave4x4"),
        (gcrun.GCGEMMTranspose1xW, "transpose1xw"),
        (gcrun.GCTranspose, "transpose"),
    ],
)
def test_the_other_classes(rig, kind, name):
    src, dst, operator = rig.random((5, 6)), GCTensor(device=rig.device), kind()
    assert kind.validate(src.info, dst.info) and not kind.validate(src.info, src.info)
    operator.configure(src, dst)
    dst.allocate()
    operator.run()
    rig.assert_same(dst, getattr(reference, name)(src))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 2, 3)])
def test_empty_tensors(rig, shape):
    x = rig.empty(shape, "u8")
    for crop in (False, True):
        result = ops.interleave_blocked(x, 2, 3, transposed=True, crop=crop)
        rig.assert_same(result, reference.interleave_blocked(x, 2, 3, transposed=True, crop=crop))


def test_layout_refusals(rig):
    x = rig.random((4, 4))
    with pytest.raises(GCError, match="block must be at least 1"):
        ops.interleave_blocked(x, 4, 0)
    with pytest.raises(GCError, match="int_by must be an integer"):
        ops.interleave_blocked(x, 2.0, 1)
    with pytest.raises(GCError, match="2\\^31"):
        ops.interleave_blocked(x, 2**40, 2**40)


def test_reshape_of_a_dense_tensor_shares_its_memory(rig):
    x = gcrun.tensor(np.arange(6, dtype=np.float32), device=rig.device)
    assert rig.dispatches(lambda: ops.reshape(x, (2, 3))) == 0
    view, copy = ops.reshape(x, (-1, 3)), ops.reshape(x, (3, 2), copy=True)
    x.write(np.ones(6, np.float32))
    x.free()
    rig.assert_same(view, np.ones((2, 3), np.float32))
    rig.assert_same(copy, np.arange(6, dtype=np.float32).reshape(3, 2))


@pytest.mark.parametrize(
    "data_type", ["f16", *(pytest.param(name, marks=pytest.mark.nightly) for name in ("s8", "f32"))]
)
def test_reshape_of_padded_tensors_keeps_every_bit(rig, data_type):
    for _ in range(10):
        shape = rig.shape()
        src = rig.empty(shape, data_type, padding=(1, rig.pick([1, 2]), 0, 1))
        dst = rig.empty(rig.rng.permutation(shape).astype(int), data_type, padding=(0, 1, 2, 3))
        layer = gcrun.GCReshapeLayer()
        layer.configure(src, dst)
        layer.run()
        assert dst.numpy().tobytes() == src.numpy().tobytes()


def test_reshape_refusals(rig):
    validate = gcrun.GCReshapeLayer.validate
    assert validate(TensorInfo((3, 7, 5, 9)), TensorInfo((21, 5, 9)))
    assert "945" in validate(TensorInfo((3, 7, 5, 9)), TensorInfo((21, 5, 8))).reason
    assert "data type" in validate(TensorInfo(4), TensorInfo(4, "s32")).reason
    assert "blank" in validate(TensorInfo(4), TensorInfo()).reason
    first, second = (TensorInfo(4, "u8", qinfo=QuantizationInfo(scale)) for scale in (1, 2))
    assert "qinfo" in validate(first, second).reason
    x = rig.random(6)
    for shape, reason in (
        ((4, 2), "keep the number of elements"),
        ((-1, 4), "cannot divide"),
        ((-1, 0), "cannot divide"),
        ((-1, -1), "only one"),
        ((-2, -3), "at least 0"),
        ((2.0, 3), "must be an integer"),
        ((1,) * 6 + (6,), "at most 6"),
    ):
        with pytest.raises(GCError, match=reason):
            ops.reshape(x, shape)
