"""Each derived tolerance accepts any right order of summing, and rejects a dropped term."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gcrun
from gcrun import reference, testing
from gcrun.testing import compare, fill, validate

F32 = np.float32


def in_turn(terms):
    return np.cumsum(terms, axis=-1, dtype=F32)[..., -1:]


def in_lanes(terms):
    return in_turn(np.concatenate([in_turn(terms[..., lane::8]) for lane in range(8)], axis=-1))


ORDERS = {
    "forward": in_turn,
    "backward": lambda terms: in_turn(terms[..., ::-1]),
    "rising": lambda terms: in_turn(np.sort(terms)),
    "falling": lambda terms: in_turn(np.sort(terms)[..., ::-1]),
    "pairwise": lambda terms: terms.sum(-1, keepdims=True, dtype=F32),
    "lanes": in_lanes,
}


def softmax(x, total):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / total(powers)


def rms_norm(x, total, eps=1e-6):
    return x / np.sqrt(total(x * x) / F32(x.shape[-1]) + F32(eps))


KERNELS = {
    "sum": lambda x, total: total(x)[..., 0],
    "mean": lambda x, total: total(x)[..., 0] / F32(x.shape[-1]),
    "softmax": softmax,
    "layer_norm": lambda x, total: rms_norm(x - total(x) / F32(x.shape[-1]), total, 1e-5),
    "rms_norm": rms_norm,
}


def judged(name, x, total, **options):
    axis = {} if name.endswith("norm") else {"axis": -1}
    result = KERNELS[name](x.astype(F32), total).astype(x.dtype)
    tolerance = getattr(testing, f"{name}_tolerance")(x, **axis, **options)
    return compare(result, getattr(reference, name)(x, **axis), tolerance)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("dtype", [F32, np.float16, bfloat16])
def test_any_order_is_accepted(name, dtype, gc_rng):
    for length in (9, 300, 3000):
        noise = gc_rng.normal(size=(4, length))
        lopsided = np.where(np.arange(length) == 0, 1, 2.0**-24 * 0.99)  # each addition loses most
        for x in (noise, 20 * noise, noise + 15, np.exp(2 * noise), noise * 0 + 0.1, lopsided):
            for order, total in ORDERS.items():
                report = judged(name, x.astype(dtype), total)
                assert report, f"{order}, {length}: {report}"


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(("dtype", "length"), [(F32, 9), (F32, 1000), (np.float16, 100)])
def test_a_dropped_term_is_rejected(name, dtype, length, gc_rng):
    x = gc_rng.uniform(1, 2, (8, length)).astype(dtype)
    report = judged(name, x, lambda terms: in_turn(terms[..., :-1]))
    assert report.mismatches.reshape(8, -1).any(axis=1).all()


@pytest.mark.parametrize("name", KERNELS)
def test_with_a_depth_a_term_dropped_from_a_long_row_is_rejected(name, gc_rng):
    x = gc_rng.uniform(1, 2, (2, 30_000)).astype(F32)
    assert judged(name, x, ORDERS["pairwise"], depth=32)
    assert not judged(name, x, lambda terms: ORDERS["pairwise"](terms[..., 1:]), depth=32)


def test_small_whole_numbers_must_add_up_exactly(gc_rng):
    x = gc_rng.integers(1, 4, (2, 100_000)).astype(F32)
    assert judged("sum", x, in_turn)
    assert not judged("sum", x, lambda terms: in_turn(terms[..., 1:]))


def test_a_variance_from_raw_squares_is_rejected_far_from_zero(gc_rng):
    x = (1000 + gc_rng.normal(size=(8, 64))).astype(F32)
    mean = in_turn(x) / F32(64)
    careless = (x - mean) / np.sqrt(in_turn(x * x) / F32(64) - mean * mean + F32(1e-5))
    assert judged("layer_norm", x, in_turn)
    assert not compare(careless, reference.layer_norm(x), testing.layer_norm_tolerance(x))


def test_a_masked_element_must_be_zero():
    x = F32([0, 1, -np.inf])
    assert judged("softmax", x, in_turn)
    leaked = softmax(x, in_turn) + F32([0, 0, 1e-20])
    assert not compare(leaked, reference.softmax(x), testing.softmax_tolerance(x))


@pytest.mark.parametrize("dtype", [F32, np.float16])
def test_a_convolution_may_sum_in_any_order_but_drop_no_term(dtype, gc_rng):
    x, w = (gc_rng.uniform(-1, 1, shape).astype(dtype) for shape in ((1, 9, 9, 16), (4, 3, 3, 16)))
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]).astype(F32)
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3, 16), (1, 2, 3))[:, ::2, ::2]
    terms = (patches * w).reshape(1, 5, 5, 4, -1)
    options = {"stride": 2, "padding": 1}
    exact, bound = reference.conv2d(x, w, **options), testing.conv2d_tolerance(x, w, **options)
    for total in ORDERS.values():
        validate(total(terms)[..., 0].astype(dtype), exact, bound)
    short = in_turn(np.delete(terms, 72, axis=-1))[..., 0].astype(dtype)
    assert compare(short, exact, bound).mismatches.mean() > 0.7


def test_bf16_is_compared_in_its_own_steps():
    x = fill((5, 7), low=1, high=1.9).astype(bfloat16)
    next_up = (x.view(np.uint16) + 1).view(bfloat16)
    validate(next_up, x, testing.ULPTolerance(1))
    validate(x, x.astype(np.float64), testing.RelativeTolerance(1e-3))
    report = compare(next_up, x, testing.AbsoluteTolerance(0))
    assert report.largest_errors.ulp == 1 and "35 of 35" in str(report)


def test_bad_arguments_are_named():
    with pytest.raises(gcrun.GCError, match=r"axis 2 .* out of range"):
        testing.sum_tolerance(np.ones((2, 3)), axis=2)
    with pytest.raises(gcrun.GCError, match=r"x has \(2, 3\) and one of them has \(2,\)"):
        testing.layer_norm_tolerance(np.ones((2, 3)), np.ones(2))
