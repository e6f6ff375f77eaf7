import ml_dtypes
import numpy as np
import pytest

import gcrun
from gcrun import GCError, ops, reference
from gcrun.testing import ULPTolerance, validate

pytestmark = pytest.mark.nightly_on_gles
ULPS = {"abs": 0, "neg": 0, "floor": 0, "sqrt": 0, "exp": 2, "log": 1, "rsqrt": 2}
ULPS |= {"sin": 2, "cos": 2, "erf": 2, "sigmoid": 3, "silu": 4}
NIGHTLY = pytest.mark.nightly


def all_of(names, x):
    results = gcrun.fuse(lambda x: [getattr(ops, name)(x) for name in names])(x)
    return [(n, r.numpy(), getattr(reference, n)(x)) for n, r in zip(names, results, strict=True)]


def values_of(data_type, rng):
    """No subnormal that a device may flush."""
    if data_type == "f16":
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    bits = np.arange(1 << 16, dtype=np.uint32) << 16
    values = bits.view(np.float32)
    if data_type == "f32":
        turns = np.arange(1, 4000) * (np.pi / 2)
        nearest_to_a_turn = 16367173 * 2.0**72
        others = np.float32([*turns, nearest_to_a_turn, *rng.uniform(-6, 6, 20000)])
        scattered = (bits | rng.integers(0, 1 << 16, bits.size, np.uint32)).view(np.float32)
        values = np.concatenate([values, scattered, others])
    with np.errstate(invalid="ignore"):
        values = values[~((values != 0) & (np.abs(values) < 2.0**-126))]
        return values if data_type == "f32" else values.astype(ml_dtypes.bfloat16)


@pytest.mark.parametrize(
    "data_type", ["f32", pytest.param("f16", marks=NIGHTLY), pytest.param("bf16", marks=NIGHTLY)]
)
def test_accuracy_over_the_whole_range(rig, data_type):
    x = rig.tensor(values_of(data_type, rig.rng))
    for name, result, expected in all_of(list(ULPS), x):
        steps = ULPS[name] if data_type == "f32" else min(ULPS[name], 1)
        flushed = 3e-36 if name in ("exp", "sigmoid", "silu") else 0
        try:
            validate(result, expected, ULPTolerance(steps), absolute_fallback=flushed)
        except AssertionError as error:
            error.add_note(name)
            raise
        zeros = x.numpy().view(f"u{x.dtype.itemsize}") << 1 == 0
        if name != "silu":
            assert np.array_equal(np.signbit(result[zeros]), np.signbit(expected[zeros])), name


@pytest.mark.parametrize("dtype", ["i1", *(pytest.param(t, marks=NIGHTLY) for t in ("u4", "i4"))])
def test_integers_wrap_as_in_numpy(rig, dtype):
    limits = np.iinfo(dtype)
    x = rig.tensor(np.array([limits.min, limits.min + 1, 0, 5, limits.max], dtype))
    for _, result, expected in all_of(["abs", "neg", "floor"], x):
        rig.assert_same(result, expected)
    with pytest.raises(GCError, match="exp needs a float or quantized tensor"):
        ops.exp(x)


def test_quantized_tensors_operators_and_names(rig):
    q = rig.tensor(np.uint8([0, 100, 128, 255]), gcrun.QuantizationInfo(0.05, 128))
    halves = gcrun.QuantizationInfo(0.5, 10)
    rig.assert_same(ops.neg(q, out_qinfo=halves), reference.neg(q, out_qinfo=halves))
    x = rig.random(9)
    rig.assert_same(-abs(x[::-1]), -abs(x.numpy()[::-1]))
    assert gcrun.Activation("sigmoid") == gcrun.Activation("logistic")
    assert gcrun.Activation("SiLU") == gcrun.Activation("swish")
