"""F32 as three F16 products."""

import numpy as np
import pytest

import gcrun
from gcrun import ops
from gcrun.testing import gemm_tolerance, validate

pytestmark = pytest.mark.gc_requires("cooperativeMatrix")
M, N, K = 40, 48, 512


def split(a, b):
    return ops.gemm(a, b, precision="split", variant=gcrun.GemmVariant("packed", splits=1)).numpy()


def true_f32(a, b):
    """Each sum in order, as the large tiles do it."""
    return ops.gemm(a, b, variant=gcrun.GemmVariant("cpu", rows=8, splits=1)).numpy()


def scaled_operands(rng, rows, depth, columns):
    """Each argument is the range of the powers of two along that axis."""
    row, inner, column = (
        2.0 ** rng.integers(-e, e + 1, n) for e, n in ((rows, M), (depth, K), (columns, N))
    )
    a = rng.uniform(-1, 1, (M, K)) * row[:, None] * inner
    b = rng.uniform(-1, 1, (K, N)) * column / inner[:, None]
    return a.astype(np.float32), b.astype(np.float32)


@pytest.mark.parametrize("scales", [(0, 0, 0), (90, 0, 0), (0, 0, 90), (45, 0, 45), (30, 11, 30)])
def test_the_error_is_at_most_twice_that_of_f32(gc_device, gc_rng, scales):
    a, b = scaled_operands(gc_rng, *scales)
    exact, size = a.astype(float) @ b, np.abs(a).astype(float) @ np.abs(b)
    errors = [np.linalg.norm((product(a, b) - exact) / size) for product in (split, true_f32)]
    assert errors[0] <= 2 * errors[1]
    validate(split(a, b), exact, gemm_tolerance(a, b))


def test_sums_of_one_sign_do_not_drift(gc_device, gc_rng):
    a, b = (np.abs(x) for x in scaled_operands(gc_rng, 0, 0, 0))
    exact = a.astype(float) @ b
    assert np.linalg.norm(split(a, b) - exact) <= 2 * np.linalg.norm(true_f32(a, b) - exact)


def test_zero_and_non_finite_rows_leave_the_others_alone(gc_device, gc_rng):
    a, b = scaled_operands(gc_rng, 0, 0, 0)
    clean = split(a, b)
    a[0], a[1, 5], a[2, 9] = 0, np.inf, np.nan
    a.view(np.uint32)[3, 2] = 0x7FFFFFFF  # the NaN that NVIDIA's arithmetic makes
    result = split(a, b)
    assert (result[0] == 0).all() and not np.isfinite(result[1:4]).any()
    np.testing.assert_array_equal(result[4:], clean[4:])
