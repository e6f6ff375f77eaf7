"""Division, roots, powers and activations over the whole range of their inputs."""

import numpy as np
import pytest

import gcrun
from gcrun import ops, reference
from gcrun.testing import ULPTolerance, validate

SMALLEST = np.finfo(np.float32).smallest_normal

# The most units in the last place that an F32 result may be off; docs/operators.md lists them.
ULPS = {"soft_relu": 4, "elu": 3, "logistic": 3, "tanh": 3, "swish": 4, "gelu": 8}
FUNCTIONS = [function.value for function in gcrun.ActivationFunction]


def any_floats(rng, count):
    """Normal F32 numbers of every sign and size."""
    x = rng.integers(0, 2**32, count, np.uint32).view(np.float32)
    return np.where(np.isfinite(x) & (np.abs(x) >= SMALLEST), x, np.float32(1))


def assert_within(result, expected, ulps, floor=2 * SMALLEST):
    """Values below `floor` may come from subnormal ones, which a GPU may flush to zero."""
    validate(result, expected, ULPTolerance(ulps), absolute_fallback=float(floor))


def test_division_is_correctly_rounded(rig):
    a, b = any_floats(rig.rng, (2, 200_000))
    whole = rig.rng.integers(1, 4096, (2, 50_000)).astype(np.float32)
    a[0], b[0] = np.inf, -3e38
    a, b = np.append(a, whole[0] * whole[1]), np.append(b, whole[1])
    assert_within(ops.div(rig.tensor(a), b), reference.div(a, b), 0)


def test_f16_division_is_correctly_rounded(rig):
    significands = np.arange(1024, 2048).astype(np.float16)
    every_pair = np.reshape(np.meshgrid(significands, significands), (2, -1))
    any_size = rig.rng.integers(0, 2**16, (2, 200_000), np.uint16).view(np.float16)
    subnormal_ties = np.float16([np.arange(1, 1000, 2) * 3 * 2.0**-24, np.full(500, 6)])
    a, b = np.concatenate([every_pair, any_size, subnormal_ties], axis=1)
    rig.assert_same(ops.div(rig.tensor(a), b), reference.div(a, b))


def test_square_roots_are_correctly_rounded(rig):
    one_to_four = np.arange(0x3F800000, 0x40800000, 101, np.uint32).view(np.float32)
    squares = np.arange(4096, dtype=np.float32) ** 2
    x = np.concatenate([any_floats(rig.rng, 100_000), one_to_four, squares])
    rig.assert_same(ops.activation(rig.tensor(x), "sqrt"), reference.activation(x, "sqrt"))


def test_pow_is_accurate_up_to_overflow(rig):
    count = 50_000
    near_one = (1 + rig.rng.normal(0, 1e-3, count)).astype(np.float32)
    moderate = rig.rng.uniform(0.1, 5, count).astype(np.float32)
    x = np.concatenate([np.abs(any_floats(rig.rng, count)), near_one, moderate])
    x = x[x != 1]
    y = (rig.rng.uniform(-95, 95, x.size) / np.log(x.astype(np.float64))).astype(np.float32)
    assert_within(ops.pow(rig.tensor(x), y), reference.pow(x, y), 6)


def test_pow_has_the_special_cases_of_c(rig):
    sizes = [0, 0.25, 0.5, 1, 2, 4, 256, 2.0**24, 2.0**100, np.inf]
    x, y = np.meshgrid(*[np.float32([*sizes, *(-size for size in sizes), np.nan])] * 2)
    result, expected = ops.pow(rig.tensor(x), y).numpy(), reference.pow(x, y)
    assert_within(result, expected, 1)
    numbers = ~np.isnan(expected)
    rig.assert_same(np.signbit(result[numbers]), np.signbit(expected[numbers]))


def test_whole_powers_that_fit_are_exact(rig):
    bases = np.append(np.arange(-60, 61) / 4, [100, 255, 4095, 2.0**-3])
    x, y = np.meshgrid(bases.astype(np.float32), np.arange(-130, 131, dtype=np.float32))
    with np.errstate(all="ignore"):
        true = x.astype(np.float64) ** y
        fits = (true == true.astype(np.float32)) & (np.abs(true) >= SMALLEST)
    assert fits.sum() > 1000
    rig.assert_same(ops.pow(rig.tensor(x), y).numpy()[fits], true[fits].astype(np.float32))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in ULPS else pytest.mark.nightly) for name in FUNCTIONS],
)
def test_f32_activation(rig, name):
    top = np.finfo(np.float32).max
    special = np.float32([0, -0.0, np.inf, -np.inf, np.nan, top, -top, 88.7, -88.7, 1, -1, 3, -3])
    near = np.concatenate([rig.rng.uniform(-100, 100, 20_000), rig.rng.normal(0, 2, 40_000)])
    x = np.concatenate([special, any_floats(rig.rng, 20_000), near.astype(np.float32)])
    floor = 2 * SMALLEST * (128 if name == "swish" else 16 if name == "gelu" else 1)
    for activation in (name, gcrun.Activation(name, 0.75, -1.3)):
        result = ops.activation(rig.tensor(x), activation)
        assert_within(result, reference.activation(x, activation), ULPS.get(name, 0), floor)


def every_activation(module, x):
    return [module.activation(x, gcrun.Activation(name, 1.1, -0.3)) for name in FUNCTIONS]


@pytest.mark.parametrize(
    "data_type",
    ["f16", *(pytest.param(name, marks=pytest.mark.nightly) for name in ("qasymm8", "qsymm16"))],
)
def test_activations_of_every_narrow_value(rig, data_type):
    dtype = gcrun.DataType(data_type).dtype
    values = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    x = rig.tensor(values, rig.qinfo(data_type))
    results = gcrun.fuse(every_activation)(ops, x)
    for name, result, expected in zip(
        FUNCTIONS, results, every_activation(reference, x), strict=True
    ):
        validate(result, expected, ULPTolerance(1 if name in ULPS else 0))
        differ = (result.numpy() != expected) & (expected == expected)
        assert differ.mean() < 0.01, name  # only results that all but tie may go the other way
