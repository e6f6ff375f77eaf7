"""Convolutions of small integers, whose results must be exact, with NaN all around the operands."""

import numpy as np
import pytest

import gcrun
from gcrun import ops, reference


@pytest.fixture
def convolve(rig):
    def operand(shape, data_type, border):
        """`border` elements of NaN lie around it on each axis."""
        values = rig.rng.integers(-2, 3, shape).astype(gcrun.DataType(data_type).dtype)
        whole = gcrun.tensor(np.pad(values, border, constant_values=np.nan), device=rig.device)
        return whole[tuple(slice(border, border + extent) for extent in shape)]

    def check(data_type, image, weights, *, border=0, variant=None, **options):
        x, bias = operand(image, data_type, border), operand(weights[:1], data_type, border)
        w = operand(weights, data_type, 0)
        expected = reference.conv2d(x, w, bias, **options).astype(x.dtype)
        out = rig.empty(expected.shape, data_type)
        ops.conv2d(x, w, bias, variant=variant, out=out, **options)
        message = f"{data_type} {image} {weights} {variant} {options}"
        np.testing.assert_array_equal(out.numpy().astype(float), expected.astype(float), message)

    return check
