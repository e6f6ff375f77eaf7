"""`compare` and `validate`: is a result close enough to its reference?"""

from __future__ import annotations

import contextlib
import itertools
import numbers
import os
import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, GCWarning
from gcrun.core.tensor_info import TensorInfo
from gcrun.testing.validation.arrays import Index, numeric
from gcrun.testing.validation.comparison import Comparison
from gcrun.testing.validation.report import ComparisonError, Report, ValidationError
from gcrun.testing.validation.tolerances import (
    AbsoluteTolerance,
    Tolerance,
    WrapTolerance,
    non_negative,
)


def compare(
    target: object,
    reference: object,
    tolerance: Tolerance | None = None,
    *,
    tolerance_number: float = 0.0,
    absolute_fallback: float = 0.0,
    valid_region: tuple[Sequence[int], Sequence[int]] | None = None,
    mask: object = None,
) -> Report:
    """Compare a tensor or array with its reference, element by element.

    `tolerance` defaults to the epsilon of a float type and to equality for integers.
    `tolerance_number` is the fraction of elements that may mismatch. An element within
    `absolute_fallback` of its reference always matches. Only `valid_region`, an (anchor, shape)
    pair that defaults to a tensor's own, is compared, and in it only where `mask` is true.
    """
    __tracebackhide__ = True
    rule = AbsoluteTolerance() if tolerance is None else tolerance
    if not isinstance(rule, Tolerance):
        raise GCError(
            f"{tolerance!r} is not a tolerance; pass AbsoluteTolerance(value), "
            "RelativeTolerance(value), ULPTolerance(value) or gemm_tolerance(a, b)"
        )
    if non_negative(tolerance_number, "tolerance_number") > 1:
        raise GCError(f"tolerance_number is a fraction from 0 to 1, not {tolerance_number}")
    fraction = tolerance_number
    if isinstance(fraction, np.floating):
        fraction = float(str(fraction))  # np.float32(0.02) is a little less than 0.02
    got, rules = np.atleast_1d(numeric(target, "the target")), [rule]
    if non_negative(absolute_fallback, "absolute_fallback"):
        wider = "f32" if got.dtype.type is np.float16 else None  # as in ACL
        rules.append(AbsoluteTolerance(absolute_fallback, data_type=wider))
    expected = numeric(reference, "the reference")
    if got.ndim > 1 and got.shape != expected.shape == got.mT.shape and got.size:
        right = False
        with contextlib.suppress(GCError):  # a bound may have either shape
            flipped = Comparison(got.mT, expected, rules, fraction)
            right = int(flipped.mismatches().sum()) <= flipped.allowed
        raise ComparisonError(
            f"the target has the shape {got.shape} but the reference has {expected.shape}"
            + (": the result is transposed" if right else "")
        )
    is_number = isinstance(reference, numbers.Real)
    expected = _shaped_like(got, reference if is_number else expected, "the reference")
    picked = None if mask is None else _shaped_like(got, mask, "the mask")
    region = _region(target, got.shape, valid_region)
    if got.size and not got[region].size:
        raise ComparisonError("nothing would be compared: the valid region is empty")
    if got.size and picked is not None and not picked[region].any():
        raise ComparisonError("nothing would be compared: the mask leaves out every element")
    if is_number and not got.size:
        raise ComparisonError(f"nothing would be compared: the target has the shape {got.shape}")
    found = Comparison(got, expected, rules, fraction, region, picked)
    counts = found.size, found.allowed, found.block_size
    report = Report(got, expected, found.mismatches(), repr(rule), *counts, found)
    report.internal.is_image = getattr(target, "dim", None) == "2d"
    return report


def validate(
    target: object,
    reference: object,
    tolerance: Tolerance | None = None,
    *,
    tolerance_number: float = 0.0,
    absolute_fallback: float = 0.0,
    valid_region: tuple[Sequence[int], Sequence[int]] | None = None,
    mask: object = None,
    save: str | os.PathLike[str] | None = None,
    inputs: Mapping[str, object] | None = None,
) -> Report:
    """`compare`, but a failure raises ValidationError, which is an AssertionError.

    A pass that proves little, because zeros would have passed too, gives a GCWarning.

    With `save`, a failure also writes both results and `inputs` to that path plus ".npz", and a
    heat map of the errors to that path plus ".png". Pictures are shown there side by side.
    """
    __tracebackhide__ = True
    report = compare(
        target,
        reference,
        tolerance,
        tolerance_number=tolerance_number,
        absolute_fallback=absolute_fallback,
        valid_region=valid_region,
        mask=mask,
    )
    if report.passed:
        if doubt := report.internal.doubt():
            warnings.warn(doubt, GCWarning, stacklevel=2)
        return report
    error = ValidationError(str(report))
    error.report, report.internal.inputs = report, inputs
    if save is not None:
        from gcrun.testing.validation.artifacts import save_and_describe

        error.args = (f"{report}\n{save_and_describe(report, save, inputs)}",)
    raise error


def validate_wrap(
    target: object,
    reference: object,
    tolerance: float | AbsoluteTolerance = 0,
    *,
    tolerance_number: float = 0.0,
) -> Report:
    """`validate` for integers that may have wrapped around: 255 is 1 away from 0."""
    __tracebackhide__ = True
    value = tolerance.value or 0 if isinstance(tolerance, AbsoluteTolerance) else tolerance
    return validate(target, reference, WrapTolerance(value), tolerance_number=tolerance_number)


def _shaped_like(target: Array, value: object, what: str) -> Array:
    """`value` in the target's shape. One number stands for all; leading 1s do not count."""
    __tracebackhide__ = True
    array = numeric(value, what)
    if isinstance(value, numbers.Real):
        return np.broadcast_to(array, target.shape)
    if _trimmed(array.shape) != _trimmed(target.shape):
        raise ComparisonError(
            f"the target has the shape {target.shape} but {what} has {array.shape}"
        )
    return array.reshape(target.shape)


def _trimmed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(itertools.dropwhile(lambda extent: extent == 1, shape))


def _region(
    target: object, shape: tuple[int, ...], region: tuple[Sequence[int], Sequence[int]] | None
) -> Index:
    own = getattr(target, "info", None)
    if region is None and isinstance(own, TensorInfo) and own.shape == shape:
        return own.valid_region.slices
    if region is None:
        return ()
    info = TensorInfo(shape)
    info.valid_region = region
    return info.valid_region.slices
