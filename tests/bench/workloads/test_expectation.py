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
