import numpy as np
import pytest

import gcrun
from gcrun.bench.workloads.expectation import Expectation
from gcrun.bench.workloads.shaders import ShaderCode, ShaderWorkload

THIRD = """#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) readonly buffer X { float x[]; };
layout(std430, binding = 1) buffer Y { float y[]; };
void main() { y[0] = x[0] / 3.0; }"""


def passes(got, wanted, before=None, **inputs):
    before = np.zeros_like(got) if before is None else before
    return not Expectation({"y": before, **inputs}, {"y": wanted}, None).mismatch({"y": got})


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize("low", [-1, 0])
@pytest.mark.parametrize("shape", [(500, 2000), (16, 65536)])
def test_sums_may_be_reordered_but_not_cut_short_at_any_scale(scale, low, shape):
    x = (scale * np.random.default_rng(0).uniform(low, 1, shape)).astype(np.float32)
    wanted = x.sum(axis=1, dtype=np.float64)
    assert passes(x.cumsum(axis=1)[:, -1], wanted, x=x)
    assert passes(x.sum(axis=1), wanted, x=x)
    assert not passes(x[:, 4:].sum(axis=1), wanted, x=x)
    assert not passes(np.zeros(len(x), np.float32), wanted, x=x)


def test_large_values_hide_no_error():
    x = np.arange(10**6, 10**6 + 100, dtype=np.float32)
    assert passes(x + 1, x + 1, before=x)
    assert not passes(x, x + 1, before=x)
    assert not passes(np.float32([-1e9, 0, 0, 0, 0]), [-1e9, 1e-9, 1e-9, 1e-9, 1e-9])
    assert not passes(np.float32([1, 1, 1, 1, 0]), [1, 1, 1, 1, 1e-9])
    assert not passes(np.uint32([4_000_000_001]), np.uint32([4_000_000_000]))
    assert not passes(np.float64([1 + 1e-9]), [1])


def test_an_expectation_that_holds_already_is_pointed_out():
    code, arguments = ShaderCode(THIRD, None, ()), {"x": np.zeros(1), "y": np.zeros(1)}
    with pytest.raises(gcrun.GCError, match="never writes x"):
        ShaderWorkload(code, arguments, {"x": 0}, None).check_expectation([{}])
    with pytest.warns(gcrun.GCWarning, match="doing nothing passes"):
        ShaderWorkload(code, arguments, {"y": 0}, None).check_expectation([{}])


@pytest.mark.parametrize("scale", np.float32([2**-30, 1, 2**30]))
@pytest.mark.parametrize("width", [0.005, 0.0005])
def test_a_small_term_beside_a_large_one_may_not_be_dropped(scale, width):
    rng = np.random.default_rng(0)
    x = scale * rng.uniform(-width, width, 256).astype(np.float32)
    for large in scale * np.float32(1000), scale * rng.uniform(600, 1000, 256).astype(np.float32):
        for small in x, x * (np.arange(256) % 16 == 0):
            wanted = large + small
            assert passes(large + small / 2 + small / 2, wanted, large=large, small=small)
            assert not passes(large + 0 * small, wanted, large=large, small=small)


@pytest.mark.parametrize(("root", "low", "high"), [(1, 1, 1.01), (1000, 1000, 1001), (1, 0, 1)])
@pytest.mark.parametrize("scale", np.float32([2**-20, 1, 2**20]))
def test_a_difference_may_take_a_more_exact_form(root, low, high, scale):
    v = scale * np.random.default_rng(0).uniform(low, high, 256).astype(np.float32)
    root = scale * np.float32(root)
    plain, exact = abs(v * v - root * root), abs((v - root) * (v + root))
    assert passes(exact, plain, v=v)
    assert passes(plain, exact, v=v)
    assert not passes(abs(2 * root * (v - root)), plain, v=v)


def test_a_factor_near_one_makes_no_room():
    rng = np.random.default_rng(0)
    x, factor = np.float32([rng.uniform(0, 1, 256), rng.uniform(1, 1.0001, 256)])
    assert not passes(3 * x, 3 * x * factor, x=x, factor=factor)


def test_results_that_differ_only_by_their_own_rounding_keep_their_room():
    x = np.random.default_rng(0).uniform(0, 1, (256, 500)).astype(np.float32)
    x /= x.sum(axis=1, keepdims=True)
    assert passes(x.cumsum(axis=1)[:, -1], x.sum(axis=1), x=x)


def test_a_refusal_names_the_tolerance_that_would_pass():
    expectation = Expectation({"y": np.zeros(2, np.float32)}, {"y": [1, 2]}, None)
    headline = expectation.mismatch({"y": np.float32([1, 2.001])}).splitlines()[0]
    assert "--atol 2.0e-03" in headline
