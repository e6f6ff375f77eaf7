import numpy as np
import pytest

from gcrun import ops, reference
from gcrun.testing import AbsoluteTolerance, compare
from gcrun.testing.validation.reduction_bounds import operator_tolerance


@pytest.fixture
def verify():
    """Runs an operator, and holds it to its model within the bound for a tree of additions."""

    def run(name, x, *others, out=None, **options):
        result = getattr(ops, name)(x, *others, **options, out=out)
        expected = getattr(reference, name)(x, *others, **options)
        assert result.shape == expected.shape
        tolerance = AbsoluteTolerance(1 if result.qinfo and name in ("mean", "softmax") else 0)
        if expected.dtype == np.float64:
            values = reference.dequantize(x, x.qinfo) if getattr(x, "qinfo", None) else x
            tolerance = operator_tolerance(name, values, *others, **options)
        else:
            assert result.dtype == expected.dtype
        report = compare(result, expected, tolerance)
        assert report, f"{name} of {x!r}, {options}: {report}"
        return result

    return run
