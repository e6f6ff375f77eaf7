"""Pooling, resizing and batch normalization."""

import numpy as np
import pytest

import gcrun
from gcrun import TensorInfo, ops, reference
from gcrun.testing import AbsoluteTolerance, ULPTolerance, check, validate

NIGHTLY = pytest.mark.nightly
MIXABLE = ("f32", "f16", "bf16", "u8", "s16", "qasymm8_signed")


def assert_close(result, expected):
    """The values are at most 8 if they are floats."""
    if result.data_type.is_float:
        validate(result, expected, ULPTolerance(1), absolute_fallback=4e-6)
    else:
        validate(result, expected, AbsoluteTolerance(1))
        assert np.mean(result.numpy() != expected) < 0.1  # only near ties


def random_pool(rig):
    size = [rig.pick([1, 2, 3, 5]) for _ in range(2)]
    image = (*rig.pick([(), (2,)]), *(n + rig.pick([0, 1, 6]) for n in size), rig.pick([3, 8, 36]))
    options = {
        "stride": rig.pick([None, 1, 2, (3, 1)]),
        "padding": [rig.rng.integers(n // 2 + 1) for n in size],
        "ceil_mode": rig.pick([False, True]),
    }
    return image, size, options


@pytest.mark.nightly_on_gles
def test_worked_examples(gc_device):
    x = np.uint8([[1, 2, 9], [4, 7, 3]])[..., None]
    assert ops.avg_pool2d(x, 2, ceil_mode=True).numpy().ravel().tolist() == [4, 6]
    assert ops.max_pool2d(x, (1, 2), stride=1).numpy().ravel().tolist() == [2, 9, 7, 7]
    assert ops.resize(x[:1, 1:], (1, 4)).numpy().ravel().tolist() == [2, 4, 7, 9]


@NIGHTLY
@pytest.mark.parametrize("data_type", [*MIXABLE, "s32", "u32"])
def test_max_pooling_and_nearest_resizing_are_exact(rig, data_type):
    for _ in range(3):
        image, size, options = random_pool(rig)
        x, mode = (
            rig.random(image, data_type, rig.padding()),
            rig.pick(["nearest", "nearest-exact"]),
        )
        sides = rig.rng.integers(1, 20, 2).tolist()
        for name, given, chosen in (
            ("max_pool2d", size, options),
            ("resize", sides, {"mode": mode}),
        ):
            expected = getattr(reference, name)(x, given, **chosen)
            out = rig.empty(expected.shape, data_type, x.info.qinfo, rig.padding())
            rig.assert_same(getattr(ops, name)(x, given, out=out, **chosen), expected)


@NIGHTLY
@pytest.mark.parametrize("data_type", MIXABLE)
def test_average_pooling_and_bilinear_resizing(rig, data_type):
    for flag in (False, True):
        image, size, options = random_pool(rig)
        x, sides = rig.random(image, data_type), rig.rng.integers(1, 20, 2).tolist()
        options["count_include_pad"] = flag
        with check():
            pooled, resized = (
                ops.avg_pool2d(x, size, **options),
                ops.resize(x, sides, align_corners=flag),
            )
        assert_close(pooled, reference.avg_pool2d(x, size, **options))
        assert_close(resized, reference.resize(x, sides, align_corners=flag))


@NIGHTLY
@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_a_workgroup_shares_a_large_window(rig, name):
    x = rig.random((2, 40, 37, 12))
    with check():
        result = getattr(ops, name)(x, (20, 17), stride=9, padding=2)
    assert_close(result, getattr(reference, name)(x, (20, 17), stride=9, padding=2))
    whole = np.full((300, 300, 1), 3, np.float32)
    assert getattr(ops, name)(whole, 300).numpy().item() == 3


@NIGHTLY
def test_values_that_are_not_finite(rig):
    x = np.float32([[-np.inf, -np.inf, 1, np.nan, np.inf, 2]])[..., None]
    rig.assert_same(
        ops.max_pool2d(x, (1, 2)).numpy().ravel(), np.float32([-np.inf, np.nan, np.inf])
    )
    rig.assert_same(ops.resize(x, (1, 6)), x)


@NIGHTLY
def test_a_long_row_is_resized_exactly(rig):
    x = np.arange(100_003, dtype=np.int32).reshape(1, -1, 1)
    rig.assert_same(
        ops.resize(x, (1, 170_001), mode="nearest"),
        reference.resize(x, (1, 170_001), mode="nearest"),
    )


@NIGHTLY
def test_views_and_images_larger_than_a_binding(rig):
    x = rig.random((3, 40, 9, 8))[::-1, ::2, 1:, 1:6]
    with rig.limited(max_storage_bytes=4096), check():
        assert_close(ops.avg_pool2d(x, 3, padding=1), reference.avg_pool2d(x, 3, padding=1))
        assert_close(ops.resize(x, (9, 300)), reference.resize(x, (9, 300)))


@pytest.mark.parametrize("bindings", [8, pytest.param(4, marks=NIGHTLY)])
@pytest.mark.nightly_on_gles
def test_batch_norm_rounds_once(rig, bindings):
    x = rig.tensor(rig.rng.normal(1000, 2, (2, 3, 5)).astype(np.float16))
    given = [rig.rng.uniform(low, low + 1, 5).astype(np.float32) for low in (1000, 1, 1, 5)]
    with rig.limited(max_storage_bindings=bindings):
        result = ops.batch_norm(x, *given, eps=0.5)
    validate(result, reference.batch_norm(x, *given, eps=0.5), ULPTolerance(1))


@NIGHTLY
def test_batch_norm_is_an_epilogue(rig):
    def layer(x, w, *statistics, eps):
        return ops.batch_norm(ops.conv2d(x, w), *statistics, eps=eps, activation="relu")

    tensors = [rig.random(shape, "f16") for shape in ((1, 5, 5, 4), (8, 3, 3, 4))]
    tensors += [rig.tensor(rig.rng.uniform(1, 2, 8).astype(np.float32)) for _ in range(4)]
    fused = gcrun.fuse(layer)
    assert fused.workload(*tensors, eps=0.1).dispatch_count == 1
    for eps in (0.1, 3.0):
        rig.assert_same(fused(*tensors, eps=eps), layer(*tensors, eps=eps))


@NIGHTLY
def test_the_classes(rig):
    x, mean, variance = rig.random((1, 6, 6, 4)), rig.random(4), rig.tensor(np.ones(4, np.float32))
    pooled, scaled = gcrun.GCTensor(device=rig.device), rig.empty((1, 4, 5, 4), "f32")
    layers = [gcrun.GCPoolingLayer(), gcrun.GCScale(), gcrun.GCBatchNormalizationLayer()]
    layers[0].configure(x, pooled, "max", 2)
    layers[1].configure(pooled, scaled)
    layers[2].configure(scaled, mean, variance, None, mean, None)
    pooled.allocate()
    for layer in layers:
        layer.run()
    expected = ops.batch_norm(ops.resize(ops.max_pool2d(x, 2), (4, 5)), mean, variance, None, mean)
    rig.assert_same(scaled, expected)


def test_mistakes_are_named():
    image, wide, blank = TensorInfo((4, 4, 3)), TensorInfo((4, 4, 3), "s32"), TensorInfo()
    pool, three = gcrun.GCPoolingLayer.validate, TensorInfo(3)
    for status, reason in [
        (pool(image, blank, "max", 2, padding=2), "less than its size"),
        (pool(image, blank, "max", 5), "spans 5x5"),
        (pool(image, blank, "l2", 2), "choose from max, avg"),
        (pool(wide, blank, "avg", 2), "cannot hold every s32"),
        (gcrun.GCScale.validate(image, blank), "gives the size"),
        (gcrun.GCScale.validate(image, image, mode="nearest", align_corners=True), "bilinear"),
        (
            gcrun.GCBatchNormalizationLayer.validate(image, three, TensorInfo(4), None, None, None),
            "the variance of batch_norm must have a value for each channel",
        ),
    ]:
        assert reason in status.reason
