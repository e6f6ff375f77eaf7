"""NumPy's answers for NaN, ties and empty axes, and stability where a careless formula fails."""

import numpy as np
import pytest

import gcrun
from gcrun import GCError, ops, reference
from gcrun.testing import AbsoluteTolerance, validate

F32, INF, NAN = np.float32, np.inf, np.nan
pytestmark = pytest.mark.usefixtures("gc_device")
ON_BOTH_KINDS = pytest.mark.parametrize(
    "kind", ["cpu", pytest.param("discrete", marks=pytest.mark.nightly)]
)


@pytest.mark.nightly_on_gles
@pytest.mark.parametrize(
    "name",
    ["argmax", "min", *(pytest.param(n, marks=pytest.mark.nightly) for n in ("max", "argmin"))],
)
def test_nan_ties_zeros_and_infinities(verify, name):
    x = np.zeros((8, 40), F32)
    x[0, [7, 30]], x[0, 3] = [-NAN, NAN], INF
    x[1, [5, 6, 39]], x[2, [9, 33]] = 2, -2
    x[3], x[4], x[5, :20], x[6, 20:] = -INF, INF, -0.0, -0.0
    x[7] = -np.arange(40)
    verify(name, x, axis=1)


@pytest.mark.nightly
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint32, np.int32])
def test_the_ends_of_integer_types(verify, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([[low] * 21, [high] * 21, [0, high, low] * 7], dtype)
    for name in ("sum", "mean", "max", "min", "argmax", "argmin"):
        verify(name, x, axis=1)


@pytest.mark.nightly
def test_empty_axes():
    x = np.zeros((3, 0), F32)
    assert ops.sum(x, axis=1).numpy().tolist() == [0, 0, 0] and ops.sum(x) == 0
    assert np.isnan(ops.mean(x.T, axis=0).numpy()).all()
    assert ops.max(x, axis=0).shape == (0,) and ops.softmax(x).shape == (3, 0)
    assert ops.layer_norm(x).shape == (3, 0)
    for function in (ops.max, ops.min, ops.argmax):
        with pytest.raises(GCError, match="along an empty axis"):
            function(x, axis=1)


@pytest.mark.nightly_on_gles
def test_halves_are_summed_in_f32():
    x = np.full(40_000, 1, np.float16)
    assert ops.sum(x) == 40_000 and ops.sum(x).dtype == np.float16
    assert ops.mean(x * 60_000) == 60_000


@ON_BOTH_KINDS
def test_softmax_of_large_and_masked_rows(rig, verify, kind):
    x = rig.rng.normal(size=(8, 1500)).astype(F32)
    x[0] *= 1e37
    x[1] += 1e6
    x[2, :-1], x[3, 1:] = -INF, np.finfo(F32).min
    x[4] = np.finfo(F32).min
    x[5], x[6, 700], x[7, 3] = -INF, NAN, INF
    with rig.limited(kind):
        result = verify("softmax", x).numpy()
    assert result[2].tolist() == [0] * 1499 + [1] and np.isnan(result[5:]).all()


@ON_BOTH_KINDS
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_norms_keep_their_digits_at_any_scale_and_offset(rig, name, kind):
    x = rig.rng.normal(size=(9, 1500))
    x[0] += 1e6
    x[1] *= 1e36
    x[2] = x[2] * 1e25 - 1e30
    x[3], x[4], x[5, 0] = 0, 3e38, 1e5
    x[6, 9], x[7, 1499] = NAN, INF
    x = x.astype(F32)
    expected = getattr(reference, name)(x)
    with rig.limited(kind):
        result = getattr(ops, name)(x)
    validate(result, expected, AbsoluteTolerance(1e-5), valid_region=((0, 0), (4, 1500)))
    validate(result[5:], expected[5:], AbsoluteTolerance(2e-5))
    assert name == "rms_norm" or not result[4].numpy().any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.sum(x, axis=2), r"axis 2 .* out of range for the shape \(2, 3\)"),
        (lambda x: ops.sum(x, axis=(0, -2)), "names a dimension twice"),
        (lambda x: ops.max(x, axis=True), "an axis must be an integer"),
        (lambda x: ops.mean(x, keepdims="yes"), "keepdims must be True or False"),
        (lambda x: ops.softmax(x.astype(np.int32)), "takes floats or 8-bit"),
        (lambda x: ops.softmax(x, beta=NAN), "beta must be finite"),
        (lambda x: ops.layer_norm(x, x[:, 0]), "shape of the last dimensions"),
        (lambda x: ops.layer_norm(x, x, x[0]), "shape of the last dimensions"),
        (lambda x: ops.rms_norm(x, eps=-1), "eps must be finite and not negative"),
        (lambda x: ops.sum(x, axis=0, out=gcrun.empty(2)), r"must have shape \(3,\)"),
        (lambda x: ops.sum(ops.broadcast_to(x, (2**30, 2, 3))), "takes at most"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(GCError, match=message):
        call(np.ones((2, 3), F32))


@pytest.mark.nightly_on_gles
@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("GCSoftmaxLayer", {"beta": 0.5}, lambda x: reference.softmax(x, beta=0.5)),
        ("GCReductionOperation", {"axis": 1, "op": "MAX"}, lambda x: x.max(1, keepdims=True)),
        ("GCReduceMean", {"axis": [0, 1]}, np.mean),
        ("GCArgMinMaxLayer", {"axis": 1, "op": "arg_idx_min"}, lambda x: x.argmin(1)),
        ("GCMeanStdDevNormalizationLayer", {}, lambda x: reference.layer_norm(x, eps=1e-8)),
    ],
)
def test_the_lifecycle(rig, kind, options, expected):
    src, dst, layer = rig.random((5, 12)), gcrun.GCTensor(), getattr(gcrun, kind)()
    assert layer.validate(src.info, dst.info, **options)
    assert not layer.validate(src.info, gcrun.TensorInfo((7, 7), "f32"), **options)
    layer.configure(src, dst, **options)
    dst.allocate()
    layer.run()
    validate(dst, expected(src.numpy()), AbsoluteTolerance(2e-6))


@pytest.mark.nightly
def test_an_f32_output_gets_the_sum_unrounded(gc_device):
    ones = np.ones(70_001, np.float16)
    assert ops.sum(ones, out=gcrun.empty(())) == 70_001
    assert ops.mean(np.float16([1, 2048]), out=gcrun.empty(())) == 1024.5


@pytest.mark.nightly
def test_a_scalar_takes_the_first_and_last_axis_as_in_numpy(gc_device):
    assert ops.sum(np.float32(3), axis=0) == 3 and ops.softmax(np.float32(3)) == 1
