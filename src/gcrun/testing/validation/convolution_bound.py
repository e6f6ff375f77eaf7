"""The per-element bound on the rounding error of a convolution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gcrun import reference
from gcrun.core.dtypes import DataTypeLike
from gcrun.core.options import ActivationLike, as_activation
from gcrun.testing.validation.arrays import numeric
from gcrun.testing.validation.gemm_bound import after_activation, product_error, result_type
from gcrun.testing.validation.tolerances import BoundTolerance


@np.errstate(all="ignore")
def conv2d_tolerance(
    x: object,
    w: object,
    bias: object = None,
    *,
    activation: ActivationLike | None = None,
    out_type: DataTypeLike | None = None,
    variant: object = None,
    out: object = None,
    matrix_units: bool | None = None,
    **geometry: Any,
) -> BoundTolerance:
    """How far `ops.conv2d`, summing in F32 in any order, can be from the truth.

    It is the bound of `gemm_tolerance`, where K is the number of weights of one output channel.
    `geometry` is `stride`, `padding`, `dilation` and `groups`. Compare against a float64 result.
    """
    image, weights = numeric(x, "x"), numeric(w, "w")
    given = (image, weights) if bias is None else (image, weights, numeric(bias, "bias"))
    operands = [each.astype(np.float64) for each in given]
    error = reference.conv2d(*map(np.abs, operands), **geometry)
    error *= product_error(math.prod(weights.shape[1:]), image, matrix_units)
    if activation is not None:
        exact = reference.conv2d(*operands, **geometry)
        stored = result_type(image, out_type)
        error = after_activation(as_activation(activation), exact, error, stored)
    return BoundTolerance(error, ulps=1)
